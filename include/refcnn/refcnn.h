/* The C interface (C99).
 *
 * A function that can fail returns a status, and refcnn_last_error() then says why. Paths and names
 * are UTF-8. Arrays are row-major, belong to the caller, and come with their exact number of
 * elements. Strings and shapes that a handle gives live until it is closed. Any number of threads
 * may use one handle. */
#ifndef REFCNN_H
#define REFCNN_H

#include <stddef.h>
#include <stdint.h>

#include "refcnn/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum refcnn_status {
  REFCNN_OK = 0,
  /* A bad file, name, size or argument. */
  REFCNN_ERROR = 1,
  REFCNN_OUT_OF_MEMORY = 2
} refcnn_status;

/* The message of this thread's last failure, which lives until its next one. Never NULL. */
REFCNN_API const char* refcnn_last_error(void);

typedef struct refcnn_tensor_info {
  const char* name;
  size_t rank;
  const int64_t* shape;
  /* The number of elements. */
  size_t count;
} refcnn_tensor_info;

/* Checkpoints: tensors by name. */

typedef struct refcnn_checkpoint refcnn_checkpoint;

/* These set `*checkpoint` to NULL when they fail. Content in memory is copied. */
REFCNN_API refcnn_status refcnn_checkpoint_open(const char* path, refcnn_checkpoint** checkpoint);
REFCNN_API refcnn_status refcnn_checkpoint_open_memory(const void* content, size_t size,
                                                       refcnn_checkpoint** checkpoint);
/* Takes NULL too. */
REFCNN_API void refcnn_checkpoint_close(refcnn_checkpoint* checkpoint);

/* The tensors' names in the order in which they were saved; NULL after the last. */
REFCNN_API const char* refcnn_checkpoint_name(const refcnn_checkpoint* checkpoint, size_t index);
REFCNN_API refcnn_status refcnn_checkpoint_info(const refcnn_checkpoint* checkpoint,
                                                const char* name, refcnn_tensor_info* info);
/* These convert from whatever type is stored. */
REFCNN_API refcnn_status refcnn_checkpoint_doubles(const refcnn_checkpoint* checkpoint,
                                                   const char* name, double* values, size_t count);
REFCNN_API refcnn_status refcnn_checkpoint_floats(const refcnn_checkpoint* checkpoint,
                                                  const char* name, float* values, size_t count);

/* Models. A handle runs at one input size. */

typedef struct refcnn_model refcnn_model;

/* `options` is NULL, or keys and values in turn and then NULL: {"graph", "net.json", NULL}. The
 * keys are those of the command line: graph, arch, weights-key, input-shape (once for each input),
 * backend, threads and isa. These set `*model` to NULL when they fail. Content is copied. */
REFCNN_API refcnn_status refcnn_model_open(const char* path, const char* const* options,
                                           refcnn_model** model);
REFCNN_API refcnn_status refcnn_model_open_memory(const void* content, size_t size,
                                                  const char* const* options, refcnn_model** model);
/* Takes NULL too. */
REFCNN_API void refcnn_model_close(refcnn_model* model);

/* Each of these gives NULL after the last. Notes say what was assumed in loading: show them. */
REFCNN_API const refcnn_tensor_info* refcnn_model_input(const refcnn_model* model, size_t index);
REFCNN_API const refcnn_tensor_info* refcnn_model_output(const refcnn_model* model, size_t index);
REFCNN_API const char* refcnn_model_label(const refcnn_model* model, size_t index);
REFCNN_API const char* refcnn_model_note(const refcnn_model* model, size_t index);

/* The order of a pixel's bytes. Alpha is ignored. */
enum { REFCNN_GRAY = 0, REFCNN_RGB = 1, REFCNN_BGR = 2, REFCNN_RGBA = 3, REFCNN_BGRA = 4 };

typedef struct refcnn_image {
  const uint8_t* pixels;
  int64_t width;
  int64_t height;
  /* REFCNN_GRAY and so on. */
  int format;
  /* Bytes from one row to the next; 0 where rows follow each other with no gap. */
  int64_t row_stride;
} refcnn_image;

/* Fill `input` from pixels or from a picture file, prepared as training prepared them. */
REFCNN_API refcnn_status refcnn_model_prepare(const refcnn_model* model, const refcnn_image* image,
                                              float* input, size_t count);
REFCNN_API refcnn_status refcnn_model_prepare_file(const refcnn_model* model, const char* path,
                                                   float* input, size_t count);

typedef struct refcnn_buffer {
  float* values;
  size_t count;
} refcnn_buffer;

/* One buffer for each input, which is only read, and one for each output. */
REFCNN_API refcnn_status refcnn_model_run(const refcnn_model* model, const refcnn_buffer* inputs,
                                          size_t input_count, const refcnn_buffer* outputs,
                                          size_t output_count);

#ifdef __cplusplus
}
#endif

#endif

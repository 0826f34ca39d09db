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

/* What this thread's last save, conversion or evaluation left out or changed; NULL after the last.
 * Show them.
 */
REFCNN_API const char* refcnn_last_note(size_t index);

/* Options are NULL, or keys and values in turn and then NULL: {"graph", "net.json", NULL}. The keys
 * are the command line's flags without their dashes, and a flag with no value takes "true". */

typedef enum refcnn_dtype {
  REFCNN_FLOAT64,
  REFCNN_FLOAT32,
  REFCNN_FLOAT16,
  REFCNN_BFLOAT16,
  REFCNN_FLOAT8_E4M3FN,
  REFCNN_FLOAT8_E5M2,
  REFCNN_INT64,
  REFCNN_INT32,
  REFCNN_INT16,
  REFCNN_INT8,
  REFCNN_UINT64,
  REFCNN_UINT32,
  REFCNN_UINT16,
  REFCNN_UINT8,
  /* One byte, 0 or 1. */
  REFCNN_BOOL
} refcnn_dtype;

/* The caller's elements, of any type. Values are converted to and from that type; one that an
 * integer type cannot hold exactly is an error. For a quantized tensor, an array of integers holds
 * the stored values, and an array of floats holds real ones. */
typedef struct refcnn_array {
  refcnn_dtype dtype;
  void* values;
  size_t count;
} refcnn_array;

typedef struct refcnn_element_type {
  refcnn_dtype dtype;
  /* Where the scale is not 0, a stored q stands for (q - zero_point) * scale. */
  float scale;
  int32_t zero_point;
} refcnn_element_type;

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
/* For a file with no header. The options are raw, layout and format. */
REFCNN_API refcnn_status refcnn_checkpoint_open_with(const char* path, const char* const* options,
                                                     refcnn_checkpoint** checkpoint);
/* An empty one, to be filled by refcnn_checkpoint_add(). */
REFCNN_API refcnn_status refcnn_checkpoint_create(refcnn_checkpoint** checkpoint);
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
REFCNN_API refcnn_status refcnn_checkpoint_read(const refcnn_checkpoint* checkpoint,
                                                const char* name, refcnn_array values);
REFCNN_API refcnn_status refcnn_checkpoint_dtype(const refcnn_checkpoint* checkpoint,
                                                 const char* name, refcnn_dtype* dtype);

/* Copies the values in; flat where `shape` is NULL. No other thread may be using the handle. */
REFCNN_API refcnn_status refcnn_checkpoint_add(refcnn_checkpoint* checkpoint, const char* name,
                                               refcnn_array values, const int64_t* shape,
                                               size_t rank);
/* In the format that the extension names. */
REFCNN_API refcnn_status refcnn_checkpoint_save(const refcnn_checkpoint* checkpoint,
                                                const char* path);

/* As `refcnn convert`. The options are dtype, to, kernel-order, only and fold. */
REFCNN_API refcnn_status refcnn_convert(const char* path, const char* output,
                                        const char* const* options,
                                        const char* const* model_options);

/* Models. A handle runs at one input size. */

typedef struct refcnn_model refcnn_model;

/* The options are graph, arch, weights-key, input-shape (once for each input), labels, layer,
 * backend, threads and isa; the task's detect, confidence, iou and segment; raw, layout and format;
 * and the picture settings resize, crop, interpolation, resizer, letterbox, fill, bgr, scale, mean,
 * mean-file, std and no-exif. These set `*model` to NULL when they fail. Content is copied. */
REFCNN_API refcnn_status refcnn_model_open(const char* path, const char* const* options,
                                           refcnn_model** model);
REFCNN_API refcnn_status refcnn_model_open_memory(const void* content, size_t size,
                                                  const char* const* options, refcnn_model** model);
/* Takes NULL too. */
REFCNN_API void refcnn_model_close(refcnn_model* model);

/* Each of these gives NULL after the last. Notes say what was assumed in loading: show them. */
REFCNN_API const refcnn_tensor_info* refcnn_model_input(const refcnn_model* model, size_t index);
REFCNN_API const refcnn_tensor_info* refcnn_model_output(const refcnn_model* model, size_t index);
REFCNN_API const refcnn_element_type* refcnn_model_input_type(const refcnn_model* model,
                                                              size_t index);
REFCNN_API const refcnn_element_type* refcnn_model_output_type(const refcnn_model* model,
                                                               size_t index);
REFCNN_API const char* refcnn_model_label(const refcnn_model* model, size_t index);
REFCNN_API const char* refcnn_model_note(const refcnn_model* model, size_t index);

typedef struct refcnn_layer {
  /* Its name is the layer's, which a trace uses too. */
  refcnn_tensor_info output;
  refcnn_element_type type;
  const char* op;
  int64_t parameters;
  int64_t flops;
} refcnn_layer;

/* In the order in which they run, the inputs included; NULL after the last. */
REFCNN_API const refcnn_layer* refcnn_model_layer(const refcnn_model* model, size_t index);

/* The order of a pixel's bytes, as PixelFormat in image.hpp describes it. */
enum {
  REFCNN_GRAY = 0,
  REFCNN_RGB = 1,
  REFCNN_BGR = 2,
  REFCNN_RGBA = 3,
  REFCNN_BGRA = 4,
  REFCNN_NV12 = 5,
  REFCNN_YUYV = 6
};

typedef struct refcnn_image {
  const uint8_t* pixels;
  int64_t width;
  int64_t height;
  /* REFCNN_GRAY and so on. */
  int format;
  /* Bytes from one row to the next; 0 where rows follow each other with no gap. */
  int64_t row_stride;
  /* Read only for NV12: the second plane, or NULL where it follows the last row of Y. */
  const uint8_t* chroma;
} refcnn_image;

/* Fill `input` from pixels or from a picture file, prepared as training prepared them. */
REFCNN_API refcnn_status refcnn_model_prepare(const refcnn_model* model, const refcnn_image* image,
                                              float* input, size_t count);
REFCNN_API refcnn_status refcnn_model_prepare_file(const refcnn_model* model, const char* path,
                                                   float* input, size_t count);
/* The same for the model's input of that index, and an array of any type. */
REFCNN_API refcnn_status refcnn_model_prepare_array(const refcnn_model* model, size_t index,
                                                    const refcnn_image* image, refcnn_array input);
REFCNN_API refcnn_status refcnn_model_prepare_file_array(const refcnn_model* model, size_t index,
                                                         const char* path, refcnn_array input);

typedef struct refcnn_buffer {
  float* values;
  size_t count;
} refcnn_buffer;

/* One buffer for each input, which is only read, and one for each output. */
REFCNN_API refcnn_status refcnn_model_run(const refcnn_model* model, const refcnn_buffer* inputs,
                                          size_t input_count, const refcnn_buffer* outputs,
                                          size_t output_count);
REFCNN_API refcnn_status refcnn_model_run_arrays(const refcnn_model* model,
                                                 const refcnn_array* inputs, size_t input_count,
                                                 const refcnn_array* outputs, size_t output_count);
/* Runs, and gives the inputs and each layer's output as a checkpoint, which the caller closes. */
REFCNN_API refcnn_status refcnn_model_trace(const refcnn_model* model, const refcnn_array* inputs,
                                            size_t input_count, refcnn_checkpoint** layers);

typedef struct refcnn_guess {
  int64_t index;
  /* Empty where the model has no names for its classes. */
  const char* label;
  double score;
  double probability;
} refcnn_guess;

/* Fills `guesses` with the best `count` classes of each sample in turn. They come from the first of
 * a run's outputs that has a score for each class. */
REFCNN_API refcnn_status refcnn_model_top(const refcnn_model* model, const refcnn_array* outputs,
                                          size_t output_count, refcnn_guess* guesses, size_t count);

/* Boxes and masks, in pixels of the picture, for a model that has such a task. */

typedef struct refcnn_detection {
  int64_t index;
  /* Empty where the model has no names for its classes. */
  const char* label;
  double score;
  double left, top, right, bottom;
} refcnn_detection;

typedef struct refcnn_detections {
  /* The best comes first. */
  const refcnn_detection* items;
  size_t count;
} refcnn_detections;

typedef struct refcnn_mask {
  /* Each pixel's best class, row by row; -1 where a crop hid the picture from the model. */
  const int32_t* classes;
  int64_t width;
  int64_t height;
} refcnn_mask;

/* These prepare the picture and run the model. A result lives until this thread's next of its type.
 */
REFCNN_API refcnn_status refcnn_model_detect(const refcnn_model* model, const refcnn_image* image,
                                             refcnn_detections* found);
REFCNN_API refcnn_status refcnn_model_detect_file(const refcnn_model* model, const char* path,
                                                  refcnn_detections* found);
REFCNN_API refcnn_status refcnn_model_segment(const refcnn_model* model, const refcnn_image* image,
                                              refcnn_mask* mask);
REFCNN_API refcnn_status refcnn_model_segment_file(const refcnn_model* model, const char* path,
                                                   refcnn_mask* mask);
/* Runs the model, and fills `rgb` with the picture and its boxes or mask: 3 bytes for each pixel.
 */
REFCNN_API refcnn_status refcnn_model_draw(const refcnn_model* model, const refcnn_image* image,
                                           uint8_t* rgb, size_t count);

typedef struct refcnn_evaluation {
  /* Those that were scored, and those that could not be read or run. */
  int64_t samples;
  int64_t failures;
  double top1;
  double top5;
  /* The other model's top-1, and the share of samples on which the two agree; or else NaN. */
  double against_top1;
  double agreement;
  /* What `refcnn eval` prints with --json, and writes with --report. */
  const char* json;
  const char* html;
} refcnn_evaluation;

/* As `refcnn eval`. `truth` and `against` may be NULL. Show the last notes. The result lives until
 * this thread's next. */
REFCNN_API refcnn_status refcnn_model_evaluate(const refcnn_model* model, const char* data,
                                               const char* truth, const refcnn_model* against,
                                               const refcnn_evaluation** result);

/* Writes the model so that it runs alone, as .safetensors or .json. The one option is dtype. */
REFCNN_API refcnn_status refcnn_model_save(const refcnn_model* model, const char* path,
                                           const char* const* options);
/* As `refcnn emit-c`. The options are name, dtype and self-test. */
REFCNN_API refcnn_status refcnn_model_emit_c(const refcnn_model* model, const char* folder,
                                             const char* const* options);

typedef struct refcnn_quantized {
  /* The signal-to-noise ratio of the worst output. */
  double decibels;
  /* 1 where the model has lost too much to be used unchecked; the last notes say what to do. */
  int poor;
  /* The whole report, as `refcnn quantize --json` prints it. */
  const char* json;
} refcnn_quantized;

/* As `refcnn quantize`. It calibrates on `samples`, which has an array of any number of samples for
 * each input, and on each picture, folder or tensor file that the option "input" names. The other
 * options are integer-io and keep-float. The result lives until this thread's next. */
REFCNN_API refcnn_status refcnn_model_quantize(const refcnn_model* model,
                                               const refcnn_array* samples, size_t input_count,
                                               const char* path, const char* const* options,
                                               const refcnn_quantized** result);

typedef struct refcnn_step_time {
  const char* name;
  const char* kernel;
  double ms;
  double gflops;
} refcnn_step_time;

typedef struct refcnn_timing {
  double median_ms;
  double min_ms;
  int64_t runs;
  /* Filled by the profile option. */
  const refcnn_step_time* steps;
  size_t step_count;
} refcnn_timing;

/* As `refcnn bench`. The options are runs and profile. The timing lives until this thread's next.
 */
REFCNN_API refcnn_status refcnn_model_benchmark(const refcnn_model* model,
                                                const char* const* options,
                                                const refcnn_timing** timing);

/* Verifying a port, as `refcnn verify` does. */

typedef struct refcnn_report refcnn_report;

/* What the port ran on is in the trace, or in `inputs`, or in the file that the option "input"
 * names (once for each input). The others are map and partial. A mismatch is in the report, and is
 * no error. These set `*report` to NULL when they fail. */
REFCNN_API refcnn_status refcnn_verify(const refcnn_model* model, const refcnn_checkpoint* trace,
                                       const refcnn_array* inputs, size_t input_count,
                                       const char* const* options, refcnn_report** report);
REFCNN_API refcnn_status refcnn_verify_path(const refcnn_model* model, const char* trace,
                                            const refcnn_array* inputs, size_t input_count,
                                            const char* const* options, refcnn_report** report);
/* Takes NULL too. */
REFCNN_API void refcnn_report_close(refcnn_report* report);

/* 1 where the port has earned a pass, and otherwise 0, as for NULL. */
REFCNN_API int refcnn_report_ok(const refcnn_report* report);
/* 1 where every output of the model was compared. */
REFCNN_API int refcnn_report_complete(const refcnn_report* report);

typedef struct refcnn_finding {
  const char* layer;
  const char* cause;
  const char* message;
} refcnn_finding;

/* These two give NULL after the last. */
REFCNN_API const refcnn_finding* refcnn_report_finding(const refcnn_report* report, size_t index);
REFCNN_API const char* refcnn_report_note(const refcnn_report* report, size_t index);
/* Never NULL. */
REFCNN_API const char* refcnn_report_text(const refcnn_report* report);
REFCNN_API const char* refcnn_report_json(const refcnn_report* report);
REFCNN_API const char* refcnn_report_html(const refcnn_report* report);

#ifdef __cplusplus
}
#endif

#endif

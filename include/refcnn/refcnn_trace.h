/* Dumps a port's layers for `refcnn verify`. C99 or C++; copy this file into the port.
 *
 *     conv(x, y);
 *     REFCNN_TRACE("conv1", y, 16 * 28 * 28);
 *
 * writes trace/conv1.npy. The folder must exist; define REFCNN_TRACE_DIR, as any expression that
 * gives a string, to name another. The values are floats, doubles or integers, channels first
 * or last.
 * Characters that a file's name cannot hold, such as '/', are written as %2F, so that every layer
 * stays in the folder. `refcnn verify` reads them back.
 */
#ifndef REFCNN_TRACE_H
#define REFCNN_TRACE_H

#include <stdio.h>
#include <string.h>

#ifndef REFCNN_TRACE_DIR
#define REFCNN_TRACE_DIR "trace"
#endif

/* Gives 0, or says on standard error why it could not write and gives -1. */
#define REFCNN_TRACE(name, values, count)                                           \
  refcnn_trace_write(REFCNN_TRACE_DIR, (name), (values), REFCNN_TRACE_KIND(values), \
                     sizeof *(values), (size_t)(count))

/* NumPy's letter for a type, from what the type makes of 0.5 and of -1. */
static inline char refcnn_trace_kind(double half, double minus_one) {
  if (half > 0 && half < 1) return 'f';
  return minus_one < 0 ? 'i' : 'u';
}

#if defined(__cplusplus)
extern "C++" template <class T>
char refcnn_trace_kind_of(const T* /*values*/) {
  return refcnn_trace_kind(static_cast<double>(static_cast<T>(0.5)),
                           static_cast<double>(static_cast<T>(-1)));
}
#define REFCNN_TRACE_KIND(values) refcnn_trace_kind_of(values)
#elif defined(__GNUC__) || defined(__clang__)
#define REFCNN_TRACE_KIND(values) \
  refcnn_trace_kind((double)(__typeof__(*(values)))0.5, (double)(__typeof__(*(values)))-1)
#else
/* Standard C99 cannot tell whether a byte is signed, so integers are refused. */
#define REFCNN_TRACE_KIND(values) ((1 ? 1 : *(values)) / 2 > 0 ? 'f' : 0)
#endif

/* Gives 0 where the path does not fit in `size` bytes. */
static inline int refcnn_trace_path(char* path, size_t size, const char* folder, const char* name) {
  int length = snprintf(path, size, "%s/", folder);
  const char* next;
  for (next = name; *next && length >= 0 && (size_t)length < size; ++next) {
    const unsigned char letter = (unsigned char)*next;
    /* A dot at the start would hide the file. */
    const int unsafe =
        letter < ' ' || strchr("/\\:*?\"<>|%", letter) || (letter == '.' && next == name);
    length += snprintf(path + length, size - (size_t)length, unsafe ? "%%%02X" : "%c", letter);
  }
  if (length < 0 || (size_t)length + sizeof ".npy" > size) return 0;
  memcpy(path + length, ".npy", sizeof ".npy");
  return 1;
}

static inline int refcnn_trace_write(const char* folder, const char* name, const void* values,
                                     char kind, size_t value_size, size_t count) {
  const unsigned one = 1;
  const char byte_order = *(const unsigned char*)&one ? '<' : '>';
  char path[1024];
  FILE* file;
  int written;
  if (!kind || (kind == 'f' && value_size != sizeof(float) && value_size != sizeof(double))) {
    fprintf(stderr, "refcnn_trace: %s: convert these values to floats or doubles\n", name);
    return -1;
  }
  if (!refcnn_trace_path(path, sizeof path, folder, name)) {
    fprintf(stderr, "refcnn_trace: %s: the path is too long\n", name);
    return -1;
  }
  file = fopen(path, "wb");
  if (!file) {
    fprintf(stderr, "refcnn_trace: cannot create %s; does its folder exist?\n", path);
    return -1;
  }
  /* NumPy's signature, version 1.0, and a header of 118 bytes that gives the type and the count. */
  written = fwrite("\223NUMPY\1\0\166\0", 1, 10, file) == 10 &&
            fprintf(file, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%20lu,)}%43s\n",
                    byte_order, kind, (int)value_size, (unsigned long)count, "") == 118 &&
            fwrite(values, value_size, count, file) == count;
  if (fclose(file) == 0 && written) return 0;
  fprintf(stderr, "refcnn_trace: cannot write %s\n", path);
  return -1;
}

#endif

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
 *
 * With REFCNN_TRACE_PRINT defined, the values go to printf with all their digits, and no file is
 * opened. Save what the serial line shows, and give that to `refcnn verify` as the trace.
 */
#ifndef REFCNN_TRACE_H
#define REFCNN_TRACE_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifndef REFCNN_TRACE_DIR
#define REFCNN_TRACE_DIR "trace"
#endif

/* Gives 0, or says why it could not write and gives -1. */
#ifdef REFCNN_TRACE_PRINT
#define REFCNN_TRACE(name, values, count) \
  refcnn_trace_print((name), (values), REFCNN_TRACE_KIND(values), sizeof *(values), (size_t)(count))
#else
#define REFCNN_TRACE(name, values, count)                                           \
  refcnn_trace_write(REFCNN_TRACE_DIR, (name), (values), REFCNN_TRACE_KIND(values), \
                     sizeof *(values), (size_t)(count))
#endif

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

#ifdef REFCNN_TRACE_PRINT

static inline void refcnn_trace_print_value(const void* value, char kind, size_t size) {
  if (kind == 'f') {
    printf(size == sizeof(float) ? " %.9g" : " %.17g",
           size == sizeof(float) ? (double)*(const float*)value : *(const double*)value);
  } else if (size == 8) {
    printf(" %lld", (long long)*(const int64_t*)value);
  } else if (kind == 'i') {
    printf(" %ld", size == 1   ? (long)*(const int8_t*)value
                   : size == 2 ? (long)*(const int16_t*)value
                               : (long)*(const int32_t*)value);
  } else {
    printf(" %lu", size == 1   ? (unsigned long)*(const uint8_t*)value
                   : size == 2 ? (unsigned long)*(const uint16_t*)value
                               : (unsigned long)*(const uint32_t*)value);
  }
}

static inline int refcnn_trace_print(const char* name, const void* values, char kind,
                                     size_t value_size, size_t count) {
  size_t i;
  if (!kind || (kind == 'f' && value_size != sizeof(float) && value_size != sizeof(double))) {
    printf("refcnn_trace: %s: convert these values to floats or doubles\n", name);
    return -1;
  }
  for (; *name; ++name) {
    const unsigned char letter = (unsigned char)*name;
    printf(letter <= ' ' || strchr(",:=[](){}\"'%", letter) ? "%%%02X" : "%c", letter);
  }
  printf(":");
  /* Short lines, because monitors cut long ones. */
  for (i = 0; i < count; ++i) {
    if (i % 8 == 0) printf("\n");
    refcnn_trace_print_value((const char*)values + i * value_size, kind, value_size);
  }
  return printf("\n") < 0 ? -1 : 0;
}

#else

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
#endif

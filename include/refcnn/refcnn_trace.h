/* Dumps a port's layers for `refcnn verify`. C99 or C++; copy this file into the port.
 *
 *     conv(x, y);
 *     REFCNN_TRACE("conv1", y, 16 * 28 * 28);
 *
 * writes trace/conv1.npy. The folder must exist; define REFCNN_TRACE_DIR, as any expression that
 * gives a string, to name another. The values are floats or doubles, channels first or last.
 */
#ifndef REFCNN_TRACE_H
#define REFCNN_TRACE_H

#include <stdio.h>

#ifndef REFCNN_TRACE_DIR
#define REFCNN_TRACE_DIR "trace"
#endif

/* Gives 0, or says on standard error why it could not write and gives -1. */
#define REFCNN_TRACE(name, values, count) \
  refcnn_trace_write(REFCNN_TRACE_DIR, (name), (values), sizeof *(values), (size_t)(count))

static inline int refcnn_trace_write(const char* folder, const char* name, const void* values,
                                     size_t value_size, size_t count) {
  const unsigned one = 1;
  const char byte_order = *(const unsigned char*)&one ? '<' : '>';
  char path[1024];
  const int length = snprintf(path, sizeof path, "%s/%s.npy", folder, name);
  FILE* file;
  int written;
  if (value_size != sizeof(float) && value_size != sizeof(double)) {
    fprintf(stderr, "refcnn_trace: %s: the values must be floats or doubles\n", name);
    return -1;
  }
  if (length < 0 || (size_t)length >= sizeof path) {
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
            fprintf(file, "{'descr': '%cf%d', 'fortran_order': False, 'shape': (%20lu,)}%43s\n",
                    byte_order, (int)value_size, (unsigned long)count, "") == 118 &&
            fwrite(values, value_size, count, file) == count;
  if (fclose(file) == 0 && written) return 0;
  fprintf(stderr, "refcnn_trace: cannot write %s\n", path);
  return -1;
}

#endif

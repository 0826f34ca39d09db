/* Where the quantized kernels find their pixels. Channels are innermost, and the rows of a map are
 * counted through its planes and samples. */
#pragma once
#include "dsp.h"

/* slide: how a kernel moves along one axis. Unused axes have a size of 1. */
typedef struct {
  long inputs, outputs, kernel, stride, dilation, padding;
} slide;

/* geometry: a layer's sizes. `reads` gives the place that output `i` reads through tap `k`, or -1.
 * A map that is made in bands holds only its latest rows: row r lies at r % rows_held. */
typedef struct {
  long (*reads)(const slide* s, long i, long k);
  long channels, input_rows_held, output_rows_held;
  int is_unsigned;
  slide depth, height, width;
} geometry;

/* reads_forward: for a convolution or a pool. */
static long reads_forward(const slide* s, long i, long k) {
  const long at = i * s->stride + k * s->dilation - s->padding;
  return at >= 0 && at < s->inputs ? at : -1;
}

/* reads_transposed: for a transposed convolution. */
static long reads_transposed(const slide* s, long i, long k) {
  const long at = i + s->padding - k * s->dilation;
  return at >= 0 && at % s->stride == 0 && at / s->stride < s->inputs ? at / s->stride : -1;
}

/* reads_adaptive: every cell that overlaps this one of the axis's equal parts. */
static long reads_adaptive(const slide* s, long i, long k) {
  const int64_t at = (int64_t)i * s->inputs / s->outputs + k;
  return at * s->outputs < (int64_t)(i + 1) * s->inputs ? (long)at : -1;
}

/* find_lines: the offset of each input row that an output row reads, or -1 in the padding. */
static ONE_COPY void find_lines(int32_t* lines, const geometry* g, long row) {
  const long plane = row / g->height.outputs, sample = plane / g->depth.outputs;
  for (long kd = 0; kd < g->depth.kernel; ++kd) {
    const long d = g->reads(&g->depth, plane % g->depth.outputs, kd);
    for (long kh = 0; kh < g->height.kernel; ++kh) {
      const long h = g->reads(&g->height, row % g->height.outputs, kh);
      const long line = (sample * g->depth.inputs + d) * g->height.inputs + h;
      *lines++ =
          (int32_t)(d < 0 || h < 0 ? -1
                                   : line % g->input_rows_held * g->width.inputs * g->channels);
    }
  }
}

/* output_row: where a row of the output starts. */
static INLINED uint8_t* output_row(void* y, const geometry* g, long row, long channels) {
  return (uint8_t*)y + row % g->output_rows_held * g->width.outputs * channels;
}

/* is_due: whether a layer that makes a row every `period` steps, from step `delay` on, makes one
 * now. */
static int is_due(long* row, long step, long delay, long period, long rows) {
  *row = (step - delay) / period;
  return step >= delay && (step - delay) % period == 0 && *row < rows;
}

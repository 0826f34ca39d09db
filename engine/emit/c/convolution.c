/* Convolutions and linear layers. Outputs have their channels innermost. The innermost loops run
 * over outputs and not over a sum, so compilers vectorise them without reordering any arithmetic.
 */
#include "real.h"

/* VECTOR_LOOP: keeps GCC from unrolling a short loop before it has vectorised it. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define VECTOR_LOOP _Pragma("GCC unroll 4")
#else
#define VECTOR_LOOP
#endif

/* dense_tile: up to 4 rows by 32 outputs. Called with constant sizes, its sums stay in registers.
 */
static inline void dense_tile(real* restrict y, const real* restrict x, const real* restrict weight,
                              const real* restrict bias, long inputs, long outputs, int rows,
                              int width) {
  real sums[4][32];
  for (int r = 0; r < rows; ++r) {
    for (int o = 0; o < width; ++o) sums[r][o] = bias[o];
  }
  for (long c = 0; c < inputs; ++c) {
    for (int r = 0; r < rows; ++r) {
      const real value = x[r * inputs + c];
      VECTOR_LOOP
      for (int o = 0; o < width; ++o) sums[r][o] += value * weight[c * outputs + o];
    }
  }
  for (int r = 0; r < rows; ++r) {
    for (int o = 0; o < width; ++o) y[r * outputs + o] = sums[r][o];
  }
}

/* dense_row: one row, which reads the weights once and in order. */
static void dense_row(real* restrict y, const real* restrict x, const real* restrict weight,
                      const real* restrict bias, long inputs, long outputs) {
  for (long o = 0; o < outputs; ++o) y[o] = bias[o];
  for (long c = 0; c < inputs; ++c) {
    for (long o = 0; o < outputs; ++o) y[o] += x[c] * weight[c * outputs + o];
  }
}

/* dense: a linear layer or a 1x1 convolution. x is [rows][inputs] and weight [inputs][outputs]. */
static void dense(real* y, const real* x, const real* weight, const real* bias, long rows,
                  long inputs, long outputs) {
  for (; rows >= 4; rows -= 4, x += 4 * inputs, y += 4 * outputs) {
    long o = 0;
    for (; o + 32 <= outputs; o += 32)
      dense_tile(y + o, x, weight + o, bias + o, inputs, outputs, 4, 32);
    for (; o + 8 <= outputs; o += 8)
      dense_tile(y + o, x, weight + o, bias + o, inputs, outputs, 4, 8);
    for (; o < outputs; ++o) dense_tile(y + o, x, weight + o, bias + o, inputs, outputs, 4, 1);
  }
  for (; rows > 0; --rows, x += inputs, y += outputs)
    dense_row(y, x, weight, bias, inputs, outputs);
}

/* window: how a kernel moves along one spatial axis. `step` is the input's stride in memory. */
typedef struct {
  long inputs, outputs, kernel, stride, dilation, padding, step;
} window;

/* convolution: a layer's sizes, with the channels of one group. Unused axes have a size of 1. */
typedef struct {
  long batch, groups, inputs, outputs, sample_step, channel_step;
  int transposed;
  window depth, height, width;
} convolution;

/* source: the input's offset that output `i` reads through tap `k`, or -1 in the padding. */
static inline long source(const window* w, int transposed, long i, long k) {
  long at = i * w->stride + k * w->dilation - w->padding;
  if (transposed) {
    at = i + w->padding - k * w->dilation;
    at = at % w->stride == 0 ? at / w->stride : -1;
  }
  return at >= 0 && at < w->inputs ? at * w->step : -1;
}

/* add_block: adds what `count` inputs give to `width` outputs, which is a constant up to 16. */
static inline void add_block(real* restrict y, const real* restrict x, long step, long count,
                             const real* restrict weight, long outputs, int width) {
  real sums[16];
  for (int o = 0; o < width; ++o) sums[o] = y[o];
  for (long i = 0; i < count; ++i) {
    VECTOR_LOOP
    for (int o = 0; o < width; ++o) sums[o] += x[i * step] * weight[i * outputs + o];
  }
  for (int o = 0; o < width; ++o) y[o] = sums[o];
}

/* add_tap: adds what one input pixel gives to all the outputs. */
static inline void add_tap(real* restrict y, const real* restrict x, const real* restrict weight,
                           const convolution* c) {
  const long step = c->channel_step, inputs = c->inputs, outputs = c->outputs;
  if (inputs == 1 && outputs == 1 && step == 1) { /* Depthwise. */
    long g = 0;
    for (; g + 8 <= c->groups; g += 8) {
      for (int o = 0; o < 8; ++o) y[g + o] += x[g + o] * weight[g + o];
    }
    for (; g < c->groups; ++g) y[g] += x[g] * weight[g];
    return;
  }
  for (long g = 0; g < c->groups; ++g, y += outputs, weight += inputs * outputs) {
    const real* group = x + g * inputs * step;
    long o = 0;
    for (; o + 16 <= outputs; o += 16)
      add_block(y + o, group, step, inputs, weight + o, outputs, 16);
    for (; o + 4 <= outputs; o += 4) add_block(y + o, group, step, inputs, weight + o, outputs, 4);
    for (; o < outputs; ++o) add_block(y + o, group, step, inputs, weight + o, outputs, 1);
  }
}

/* conv: weight is [depth][height][width][groups][inputs][outputs]. */
static void conv(real* y, const real* x, const real* weight, const real* bias,
                 const convolution* sizes) {
  const convolution c = *sizes;
  const long channels = c.groups * c.outputs, tap_size = channels * c.inputs;
  for (long line = 0; line < c.batch * c.depth.outputs * c.height.outputs; ++line) {
    const long plane = line / c.height.outputs;
    const real* sample = x + plane / c.depth.outputs * c.sample_step;
    for (long j = 0; j < c.width.outputs; ++j) {
      for (long o = 0; o < channels; ++o) y[j * channels + o] = bias[o];
    }
    for (long row = 0; row < c.depth.kernel * c.height.kernel; ++row) {
      const long d = source(&c.depth, c.transposed, plane % c.depth.outputs, row / c.height.kernel);
      const long h =
          source(&c.height, c.transposed, line % c.height.outputs, row % c.height.kernel);
      for (long k = 0; d >= 0 && h >= 0 && k < c.width.kernel; ++k) {
        const real* tap = weight + (row * c.width.kernel + k) * tap_size;
        for (long j = 0; j < c.width.outputs; ++j) {
          const long w = source(&c.width, c.transposed, j, k);
          if (w >= 0) add_tap(y + j * channels, sample + d + h + w, tap, &c);
        }
      }
    }
    y += c.width.outputs * channels;
  }
}

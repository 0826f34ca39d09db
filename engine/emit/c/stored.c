/* Pools, bilinear resizing and softmax on stored integers. */
#include "geometry.h"
#include "rescale.h"

/* stored_at: a byte as its type has it. */
static INLINED int32_t stored_at(const uint8_t* x, int is_unsigned) {
  return is_unsigned ? (int32_t)*x : (int32_t) * (const int8_t*)x;
}

/* keep_larger: y = max(y, x), for `count` bytes. */
static INLINED void keep_larger(uint8_t* y, const uint8_t* x, long count, int is_unsigned) {
  const uint8_t* const end = x + count;
#if USE_DSP
  for (; end - x >= 4; x += 4, y += 4) {
    /* A sum that saturates adds x's lead over y, if it has one. Unsigned bytes keep the order of
     * signed ones whose top bit is flipped. */
    const uint32_t flip = is_unsigned ? 0 : 0x80808080U, own = (uint32_t)word_at(y);
    const uint32_t larger = __uadd8(own, __uqsub8((uint32_t)word_at(x) ^ flip, own ^ flip));
    memcpy(y, &larger, sizeof larger);
  }
#endif
  for (; x != end; ++x, ++y) {
    if (stored_at(x, is_unsigned) > stored_at(y, is_unsigned)) *y = *x;
  }
}

/* find_cells: the offsets within a line that output pixel `i` reads, and how many there are. */
static long find_cells(int32_t* cells, const geometry* g, long i) {
  long count = 0;
  for (long k = 0; k < g->width.kernel; ++k) {
    const long at = g->reads(&g->width, i, k);
    if (at >= 0) cells[count++] = (int32_t)(at * g->channels);
  }
  return count;
}

/* pool_largest: `rows` rows from `first_row` on. The scratch holds the lines and then the cells. */
static ONE_COPY void pool_largest(void* y, const void* x, const geometry* g, int32_t* scratch,
                                  long first_row, long rows) {
  const long line_count = g->depth.kernel * g->height.kernel, channels = g->channels;
  int32_t* const cells = scratch + line_count;
  uint8_t* out = output_row(y, g, first_row, channels);
  for (long row = first_row; row < first_row + rows; ++row) {
    find_lines(scratch, g, row);
    for (long i = 0; i < g->width.outputs; ++i, out += channels) {
      const long count = find_cells(cells, g, i);
      memset(out, g->is_unsigned ? 0 : 128, (size_t)channels);
      for (long line = 0; line < line_count; ++line) {
        for (long k = 0; k < count && scratch[line] >= 0; ++k)
          keep_larger(out, (const uint8_t*)x + scratch[line] + cells[k], channels, g->is_unsigned);
      }
    }
  }
}

/* pool_average: as pool_largest. It counts the cells inside the input, and ties go away from 0. */
static ONE_COPY void pool_average(void* y, const void* x, const geometry* g, int32_t* scratch,
                                  long first_row, long rows) {
  const long line_count = g->depth.kernel * g->height.kernel, channels = g->channels;
  const int32_t flip = g->is_unsigned ? 0 : 128;
  int32_t* const cells = scratch + line_count;
  uint8_t* out = output_row(y, g, first_row, channels);
  for (long row = first_row; row < first_row + rows; ++row) {
    find_lines(scratch, g, row);
    for (long i = 0; i < g->width.outputs; ++i) {
      const long count = find_cells(cells, g, i);
      for (long c = 0; c < channels; ++c) {
        int32_t sum = 0, n = 0;
        for (long line = 0; line < line_count; ++line) {
          if (scratch[line] < 0) continue;
          const uint8_t* const in = (const uint8_t*)x + scratch[line] + c;
          for (long k = 0; k < count; ++k) sum += in[cells[k]] ^ flip;
          n += (int32_t)count;
        }
        sum -= n * flip;
        *out++ = (uint8_t)(n == 0 ? 0 : (sum + (sum < 0 ? -n : n) / 2) / n);
      }
    }
  }
}

/* bilinear_axis: output i lies at start + i * step in the input, in 1024ths of a pixel. */
typedef struct {
  long inputs, outputs, start, step;
} bilinear_axis;

/* bilinear_axes: the height and the width. */
typedef bilinear_axis bilinear_axes[2];

/* bilinear_place: that place, held inside the input. */
static long bilinear_place(const bilinear_axis* a, long i) {
  const long at = a->start + i * a->step, last = 1024 * (a->inputs - 1);
  return at < 0 ? 0 : at > last ? last : at;
}

/* resize_bilinear: x is [planes][height][width][channels], and `axes` are the middle two. */
static ONE_COPY void resize_bilinear(void* y, const void* x, const bilinear_axes axes, long planes,
                                     long channels, int is_unsigned) {
  const long line = axes[1].inputs * channels;
  uint8_t* out = (uint8_t*)y;
  for (long row = 0; row < planes * axes[0].outputs; ++row) {
    const long v = bilinear_place(&axes[0], row % axes[0].outputs);
    const uint8_t* top =
        (const uint8_t*)x + (row / axes[0].outputs * axes[0].inputs + v / 1024) * line;
    const uint8_t* bottom = v % 1024 == 0 ? top : top + line;
    for (long i = 0; i < axes[1].outputs; ++i) {
      const long u = bilinear_place(&axes[1], i), right = u % 1024 == 0 ? 0 : channels;
      for (long c = u / 1024 * channels, end = c + channels; c < end; ++c) {
        const long upper = stored_at(top + c, is_unsigned) * (1024 - u % 1024) +
                           stored_at(top + c + right, is_unsigned) * (u % 1024);
        const long lower = stored_at(bottom + c, is_unsigned) * (1024 - u % 1024) +
                           stored_at(bottom + c + right, is_unsigned) * (u % 1024);
        const int32_t sum = (int32_t)(upper * (1024 - v % 1024) + lower * (v % 1024));
        *out++ = (uint8_t)shifted_up(sum + (sum >> 31), 20);
      }
    }
  }
}

/* softmax_layer: its input is [outer][size][inner]. exponentials[d] is e^-d in Q0.31, for d steps
 * below the largest input, and is 0 from `reach` on. */
typedef struct {
  long outer, size, inner, reach;
  const int32_t* exponentials;
  int is_unsigned;
  int32_t zero_point, low, high;
} softmax_layer;

/* high_product: a * b / 2^31, with ties upward. */
static INLINED int32_t high_product(int32_t a, int32_t b) {
  return (int32_t)(((int64_t)a * b + 0x40000000) >> 31);
}

/* fixed_reciprocal: 1 / total = result * 2^-(31 + bits), for a total in Q12.19. */
static int32_t fixed_reciprocal(int64_t total, int* bits) {
  for (*bits = -19; total >> (*bits + 20) != 0;) ++*bits;
  const int32_t half = (int32_t)(*bits <= 11 ? total << (11 - *bits) : total >> (*bits - 11));
  /* Newton's method in Q2.29, from 48/17 - 32/17 half. */
  int32_t inverse = 1515870810 + high_product(half, -1010580540);
  for (int step = 0; step < 3; ++step)
    inverse += 4 * high_product(inverse, 0x20000000 - high_product(half, inverse));
  return inverse >= 0x40000000 ? INT32_MAX : 2 * inverse;
}

/* softmax_stored: in 256ths. y may be x. */
static ONE_COPY void softmax_stored(void* y, const void* x, const softmax_layer* l) {
  for (long line = 0; line < l->outer * l->inner; ++line) {
    const long first = line / l->inner * l->size * l->inner + line % l->inner;
    const long end = first + l->size * l->inner;
    const uint8_t* const in = (const uint8_t*)x;
    int32_t largest = -128;
    int64_t total = 0;
    int bits;
    for (long i = first; i < end; i += l->inner)
      largest = bounded(stored_at(in + i, l->is_unsigned), largest, 255);
    for (long i = first; i < end; i += l->inner) {
      const int32_t d = largest - stored_at(in + i, l->is_unsigned);
      if (d < l->reach) total += shifted_up(l->exponentials[d], 12);
    }
    const int32_t inverse = fixed_reciprocal(total, &bits);
    for (long i = first; i < end; i += l->inner) {
      const int32_t d = largest - stored_at(in + i, l->is_unsigned);
      const int32_t share = d < l->reach ? high_product(inverse, l->exponentials[d]) : 0;
      const int32_t steps = bits + 23 > 31 ? 0 : shifted_up(share, bits + 23);
      ((uint8_t*)y)[i] = (uint8_t)to_stored(steps, l->zero_point, l->low, l->high);
    }
  }
}

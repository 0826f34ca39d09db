/* Quantized convolutions and dense layers. Sums wrap around, as the reference's do. */
#include "geometry.h"
#include "rescale.h"

/* product_layer: `inputs` and `outputs` are those of one group. A column is the `terms` inputs of
 * one output pixel, as int8, and is read in quads. Weights are int8 too, as
 * [group][pair of outputs][quad][8]: for outputs a and b, a0 b0 a2 b2 a1 b1 a3 b3, which is the
 * order in which SXTB16 takes bytes apart. The biases have the input's zero point folded in. */
typedef struct {
  geometry g;
  long groups, inputs, outputs, terms;
  int32_t input_zero_point;
  /* Whether the input already holds each column, and whether it holds each line of one. */
  int has_columns, has_lines;
  const int8_t* weight;
  const int32_t* bias;
  const int8_t* weight_zero_points; /* Null where all are 0. */
  requantizer output;
} product_layer;

/* gather_column: copies what output pixel `i` of a row reads. Padding holds the zero point,
 * and unsigned bytes lose 128. */
static ONE_COPY void gather_column(int32_t* room, const int8_t* x, const product_layer* l,
                                   const int32_t* lines, long i) {
  const slide* s = &l->g.width;
  const long inputs = l->inputs, run = s->kernel * inputs;
  int8_t *const column = (int8_t*)room, *const end = column + l->terms;
  if (l->has_lines) {
    const long start = (i * s->stride - s->padding) * inputs, row = s->inputs * inputs;
    const long skipped = start < 0 ? -start : 0;
    const long inside = (start + run > row ? row - start : run) - skipped;
    if (inside < run) memset(column, (int)l->input_zero_point, (size_t)l->terms);
    for (int8_t* to = column; inside > 0 && to != end; to += run, ++lines) {
      if (*lines < 0) memset(to, (int)l->input_zero_point, (size_t)run);
      if (*lines >= 0) memcpy(to + skipped, x + (*lines + start + skipped), (size_t)inside);
    }
  } else {
    for (int8_t* to = column; to != end; ++lines) {
      for (long k = 0; k < s->kernel; ++k, to += inputs) {
        const long at = *lines < 0 ? -1 : l->g.reads(s, i, k);
        if (at < 0) memset(to, (int)l->input_zero_point, (size_t)inputs);
        if (at >= 0) memcpy(to, x + *lines + at * l->g.channels, (size_t)inputs);
      }
    }
  }
  if (!l->g.is_unsigned) return;
  for (long q = 0; 4 * q < l->terms; ++q) room[q] = (int32_t)((uint32_t)room[q] ^ 0x80808080U);
}

/* add_to_tile: makes a column one of the tile's pixels. With DSP, each quad of the tile is the
 * even pairs of its pixels and then their odd pairs. Without, it is each pixel's four bytes. */
static INLINED void add_to_tile(int32_t* pixel, const int8_t* column, long quads) {
  for (const int8_t* const end = column + 4 * quads; column != end; column += 4) {
#if USE_DSP
    const int32_t word = word_at(column);
    pixel[0] = __sxtb16(word);
    pixel[TILE] = odd_bytes(word);
    pixel += 2 * TILE;
#else
    memcpy(pixel, column, 4);
    pixel += TILE;
#endif
  }
}

/* quad_product: four inputs times the weights of one output of a pair. */
#if !USE_DSP
static INLINED uint32_t quad_product(const int8_t* x, const int8_t* w) {
  return (uint32_t)((int32_t)x[0] * w[0] + (int32_t)x[2] * w[2] + (int32_t)x[1] * w[4] +
                    (int32_t)x[3] * w[6]);
}
#endif

/* sum_tile: the sums of TILE pixels for some pairs of outputs, as [output][pixel]. */
#if USE_DSP
#define TILE_STEP(i)                                              \
  {                                                               \
    const int32_t word = word_at(WORD_ALIGNED(weight + 4 * (i))); \
    const int32_t a = __sxtb16(word), b = odd_bytes(word);        \
    const int32_t x0 = x[4 * (i)], x1 = x[4 * (i) + 1];           \
    a0 = __smlad(x0, a, a0), b0 = __smlad(x0, b, b0);             \
    a1 = __smlad(x1, a, a1), b1 = __smlad(x1, b, b1);             \
    IN_ORDER();                                                   \
    const int32_t x2 = x[4 * (i) + 2], x3 = x[4 * (i) + 3];       \
    a2 = __smlad(x2, a, a2), b2 = __smlad(x2, b, b2);             \
    a3 = __smlad(x3, a, a3), b3 = __smlad(x3, b, b3);             \
    IN_ORDER();                                                   \
  }
static INLINED void sum_tile_by(int32_t* sums, const int32_t* tile, const int8_t* weight,
                                const int32_t* bias, long quads, long pairs, int unrolled) {
  const int32_t* const end = tile + 2 * TILE * quads;
  for (; pairs > 0; --pairs, bias += 2, sums += 2 * TILE) {
    int32_t a0 = bias[0], a1 = a0, a2 = a0, a3 = a0, b0 = bias[1], b1 = b0, b2 = b0, b3 = b0;
    const int32_t* x = tile;
    do {
      TILE_STEP(0);
      TILE_STEP(1);
      if (unrolled == 2) TILE_STEP(2);
      if (unrolled == 2) TILE_STEP(3);
      x += 2 * TILE * unrolled, weight += 8 * unrolled;
    } while (x != end);
    sums[0] = a0, sums[1] = a1, sums[2] = a2, sums[3] = a3;
    sums[4] = b0, sums[5] = b1, sums[6] = b2, sums[7] = b3;
  }
}
static ONE_COPY void sum_tile_by_1(int32_t* sums, const int32_t* tile, const int8_t* weight,
                                   const int32_t* bias, long quads, long pairs) {
  sum_tile_by(sums, tile, weight, bias, quads, pairs, 1);
}
static ONE_COPY void sum_tile_by_2(int32_t* sums, const int32_t* tile, const int8_t* weight,
                                   const int32_t* bias, long quads, long pairs) {
  sum_tile_by(sums, tile, weight, bias, quads, pairs, 2);
}
static INLINED void sum_tile(int32_t* sums, const int32_t* tile, const int8_t* weight,
                             const int32_t* bias, long quads, long pairs) {
  (quads % 2 == 0 ? sum_tile_by_2 : sum_tile_by_1)(sums, tile, weight, bias, quads, pairs);
}
#else
static ONE_COPY void sum_tile(int32_t* sums, const int32_t* tile, const int8_t* weight,
                              const int32_t* bias, long quads, long pairs) {
  for (long o = 0; o < 2 * pairs; ++o) {
    const int8_t* w = weight + o / 2 * 8 * quads + o % 2;
    uint32_t sum[TILE];
    for (int p = 0; p < TILE; ++p) sum[p] = (uint32_t)bias[o];
    for (long q = 0; q < quads; ++q, w += 8) {
      for (int p = 0; p < TILE; ++p) sum[p] += quad_product((const int8_t*)&tile[q * TILE + p], w);
    }
    for (int p = 0; p < TILE; ++p) *sums++ = (int32_t)sum[p];
  }
}
#endif

/* sum_pixel: the sums of one column for some pairs of outputs. With DSP it takes two pairs at a
 * time, and a last one twice. */
#if USE_DSP
#define PIXEL_STEP(a, b, weight)                                                 \
  {                                                                              \
    const int32_t w0 = word_at(WORD_ALIGNED(weight));                            \
    const int32_t w1 = word_at(WORD_ALIGNED((weight) + 4));                      \
    (a) = __smlad(even, __sxtb16(w0), a), (b) = __smlad(even, odd_bytes(w0), b); \
    (a) = __smlad(odd, __sxtb16(w1), a), (b) = __smlad(odd, odd_bytes(w1), b);   \
    IN_ORDER();                                                                  \
  }
#define PIXEL_QUAD(i)                                           \
  {                                                             \
    const int32_t word = word_at(x + 4 * (i));                  \
    const int32_t even = __sxtb16(word), odd = odd_bytes(word); \
    PIXEL_STEP(s0, s1, first + 8 * (i));                        \
    PIXEL_STEP(s2, s3, second + 8 * (i));                       \
  }
static ONE_COPY void sum_pixel(int32_t* sums, const int8_t* column, const int8_t* weight,
                               const int32_t* bias, long quads, long pairs) {
  const int8_t *const end = column + 4 * quads, *const rest = column + 4 * (quads % 4);
  for (; pairs > 0; pairs -= 2, bias += 4, sums += 4) {
    const int8_t *x = column, *first = weight, *second = pairs > 1 ? weight + 8 * quads : weight;
    int32_t s0 = bias[0], s1 = bias[1], s2 = bias[2], s3 = bias[3];
    for (; x != rest; x += 4, first += 8, second += 8) PIXEL_QUAD(0);
    for (; x != end; x += 16, first += 32, second += 32) {
      PIXEL_QUAD(0);
      PIXEL_QUAD(1);
      PIXEL_QUAD(2);
      PIXEL_QUAD(3);
    }
    sums[0] = s0, sums[1] = s1, sums[2] = s2, sums[3] = s3;
    weight = second;
  }
}
#else
static ONE_COPY void sum_pixel(int32_t* sums, const int8_t* column, const int8_t* weight,
                               const int32_t* bias, long quads, long pairs) {
  for (; pairs > 0; --pairs, bias += 2) {
    uint32_t a = (uint32_t)bias[0], b = (uint32_t)bias[1];
    for (long q = 0; q < quads; ++q, weight += 8) {
      a += quad_product(column + 4 * q, weight);
      b += quad_product(column + 4 * q, weight + 1);
    }
    *sums++ = (int32_t)a;
    *sums++ = (int32_t)b;
  }
}
#endif

/* column_total: the sum of a column, which the weights' zero points multiply. */
static ONE_COPY uint32_t column_total(const int8_t* column, long terms) {
  uint32_t total = 0;
  long i = 0;
#if USE_DSP
  for (; i + 4 <= terms; i += 4)
    total = __usada8((uint32_t)word_at(column + i) ^ 0x80808080U, 0, total);
  total -= 128 * (uint32_t)i;
#endif
  for (; i < terms; ++i) total += (uint32_t)(int32_t)column[i];
  return total;
}

/* SUMS: how many sums wait on the stack to be rescaled. */
enum { SUMS = 64 };

/* multiply_columns: one group's outputs, from a tile or, where that is null, from one column. */
static INLINED void multiply_columns(uint8_t* y, const int32_t* tile, const int8_t* column,
                                     const uint32_t* totals, const product_layer* l, long group) {
  const long quads = (l->terms + 3) / 4, most = tile ? SUMS / TILE : SUMS;
  const int pixels = tile ? TILE : 1;
  const int8_t* weight = l->weight + group * ((l->outputs + 1) / 2) * 8 * quads;
  int32_t sums[SUMS];
  for (long first = group * l->outputs, end = first + l->outputs; first < end;) {
    const long count = end - first < most ? end - first : most, pairs = (count + 1) / 2;
    if (tile) sum_tile(sums, tile, weight, l->bias + first, quads, pairs);
    if (!tile) sum_pixel(sums, column, weight, l->bias + first, quads, pairs);
    for (long o = 0; l->weight_zero_points && o < count; ++o) {
      const uint32_t zero_point = (uint32_t)(int32_t)l->weight_zero_points[first + o];
      for (int p = 0; p < pixels; ++p)
        sums[o * pixels + p] = (int32_t)((uint32_t)sums[o * pixels + p] - zero_point * totals[p]);
    }
    l->output.finish(y, sums, &l->output, first, first + count, pixels);
    weight += 8 * quads * pairs;
    first += count;
  }
}

/* convolve: `rows` rows of the output from `first_row` on, TILE pixels at a time and then the rest.
 * The scratch holds the lines' offsets, a column unless the input has them, and then the tile. The
 * biases are followed by three spare ones. */
static ONE_COPY void convolve(void* y, const void* x, const product_layer* l, int32_t* scratch,
                              long first_row, long rows) {
  const long width = l->g.width.outputs, pixels = rows * width, quads = (l->terms + 3) / 4;
  int32_t* const room = scratch + l->g.depth.kernel * l->g.height.kernel;
  int32_t* const tile = room + (l->has_columns ? 0 : quads);
  uint32_t totals[TILE] = {0};
  if (!l->has_columns) room[quads - 1] = 0;
  for (long group = 0; group < l->groups; ++group) {
    const int8_t* const in = (const int8_t*)x + group * l->inputs;
    uint8_t* out = output_row(y, &l->g, first_row, l->output.channels);
    for (long pixel = 0, row = first_row, i = 0; pixel < pixels; ++pixel) {
      const int is_in_tile = pixel < pixels - pixels % TILE;
      const long place = is_in_tile ? pixel % TILE : 0;
      const int8_t* column = (const int8_t*)room;
      if (i == 0) find_lines(scratch, &l->g, row++);
      if (l->has_columns) column = in + scratch[0] + i * l->g.width.stride * l->inputs;
      if (!l->has_columns) gather_column(room, in, l, scratch, i);
      if (++i == width) i = 0;
      if (l->weight_zero_points) totals[place] = column_total(column, l->terms);
      if (is_in_tile) add_to_tile(tile + place, column, quads);
      if (is_in_tile && place < TILE - 1) continue;
      multiply_columns(out, is_in_tile ? tile : 0, column, totals, l, group);
      out += (place + 1) * l->output.channels;
    }
  }
}

/* Quantized convolutions in which each output channel reads one input channel. */
#include "geometry.h"
#include "rescale.h"

/* depthwise_layer: weights are int16 less their zero points, as [quad of channels][tap][4], with
 * the channels in the order 0 2 1 3 in which SXTB16 takes them apart. The biases have the input's
 * zero point folded in. The last quad is filled up with zeros. */
typedef struct {
  geometry g;
  int32_t input_zero_point;
  const int16_t* weight;
  const int32_t* bias;
  requantizer output;
} depthwise_layer;

/* MOST_TAPS: of a depthwise kernel, and how many of its sums wait on the stack. */
enum { MOST_TAPS = 49, DEPTHWISE_SUMS = 64 };

/* add_channel_taps: adds one tap of four channels to their sums. */
#if USE_DSP
static INLINED void add_channel_taps(int32_t* sums, const uint8_t* x, const int16_t* weight,
                                     int is_unsigned) {
  const int32_t word = word_at(x);
  const int32_t even = is_unsigned ? (int32_t)__uxtb16((uint32_t)word) : __sxtb16(word);
  const int32_t odd = is_unsigned ? (int32_t)((uint32_t)word >> 8 & 0xFF00FF) : odd_bytes(word);
  const int32_t w02 = word_at(WORD_ALIGNED(weight)), w13 = word_at(WORD_ALIGNED(weight + 2));
  sums[0] = __smlabb(even, w02, sums[0]), sums[2] = __smlatt(even, w02, sums[2]);
  sums[1] = __smlabb(odd, w13, sums[1]), sums[3] = __smlatt(odd, w13, sums[3]);
  IN_ORDER();
}
#endif

/* sum_channels: the sums of the channels from `first` up to `end`. Tap t of channel c is
 * cells[t][shift + c]. */
static INLINED void sum_channels(int32_t* sums, const uint8_t* const* cells, long shift,
                                 const depthwise_layer* l, long first, long end, int is_3x3,
                                 int is_unsigned) {
  const long count = is_3x3 ? 9 : l->g.depth.kernel * l->g.height.kernel * l->g.width.kernel;
  long c = first;
#if USE_DSP
  const int16_t* next = l->weight + first * count;
  const int32_t* bias = l->bias + first;
  c = end - end % 4;
  for (long at = shift + first; at != shift + c; at += 4, bias += 4, sums += 4) {
    int32_t own[4] = {bias[0], bias[1], bias[2], bias[3]};
    if (is_3x3) {
      UNROLLED
      for (int t = 0; t < 9; ++t) add_channel_taps(own, cells[t] + at, next + 4 * t, is_unsigned);
    } else {
      for (long t = 0; t < count; ++t)
        add_channel_taps(own, cells[t] + at, next + 4 * t, is_unsigned);
    }
    next += 4 * count;
    sums[0] = own[0], sums[1] = own[1], sums[2] = own[2], sums[3] = own[3];
  }
#endif
  for (; c < end; ++c) {
    const int16_t* weight = l->weight + (c - c % 4) * count + (c % 2 * 2 + c % 4 / 2);
    uint32_t sum = (uint32_t)l->bias[c];
    for (long t = 0; t < count; ++t) {
      const uint8_t* x = cells[t] + shift + c;
      sum += (uint32_t)((is_unsigned ? (int32_t)*x : (int32_t) * (const int8_t*)x) * weight[4 * t]);
    }
    *sums++ = (int32_t)sum;
  }
}

/* depthwise_rows: `rows` rows of the output from `first_row` on. The scratch holds the lines'
 * offsets, and then a pixel of padding. */
static INLINED void depthwise_rows(void* y, const void* x, const depthwise_layer* l,
                                   int32_t* scratch, long first_row, long rows, int is_3x3,
                                   int is_unsigned) {
  const slide* s = &l->g.width;
  const long line_count = is_3x3 ? 3 : l->g.depth.kernel * l->g.height.kernel;
  const long kernel = is_3x3 ? 3 : s->kernel;
  const long channels = l->g.channels;
  uint8_t* const padding = (uint8_t*)(scratch + line_count);
  uint8_t* out = output_row(y, &l->g, first_row, channels);
  const uint8_t* cells[MOST_TAPS];
  int32_t sums[DEPTHWISE_SUMS];
  memset(padding, (int)l->input_zero_point, (size_t)channels);
  for (long row = first_row; row < first_row + rows; ++row) {
    long shift = 0;
    int was_inside = 0;
    find_lines(scratch, &l->g, row);
    for (long i = 0; i < s->outputs; ++i, out += channels) {
      const long start = i * s->stride - s->padding;
      /* Away from the padding, every tap has only moved on by the stride. */
      if (was_inside && start + (kernel - 1) * s->dilation < s->inputs) {
        shift += s->stride * channels;
      } else {
        shift = 0, was_inside = 1;
        for (long k = 0; k < kernel; ++k) {
          const long at = start + k * s->dilation;
          for (long line = 0; line < line_count; ++line) {
            const int is_inside = at >= 0 && at < s->inputs && scratch[line] >= 0;
            cells[line * kernel + k] =
                is_inside ? (const uint8_t*)x + scratch[line] + at * channels : padding;
            was_inside &= is_inside;
          }
        }
      }
      for (long first = 0; first < channels; first += DEPTHWISE_SUMS) {
        const long end = channels - first < DEPTHWISE_SUMS ? channels : first + DEPTHWISE_SUMS;
        sum_channels(sums, cells, shift, l, first, end, is_3x3, is_unsigned);
        l->output.finish(out, sums, &l->output, first, end, 1);
      }
    }
  }
}

/* depthwise_3x3_int8: the usual case, with its taps unrolled. */
static ONE_COPY void depthwise_3x3_int8(void* y, const void* x, const depthwise_layer* l,
                                        int32_t* scratch, long first_row, long rows) {
  depthwise_rows(y, x, l, scratch, first_row, rows, 1, 0);
}

/* depthwise_3x3_uint8: the same for an unsigned input. */
static ONE_COPY void depthwise_3x3_uint8(void* y, const void* x, const depthwise_layer* l,
                                         int32_t* scratch, long first_row, long rows) {
  depthwise_rows(y, x, l, scratch, first_row, rows, 1, 1);
}

/* depthwise_int8: any kernel. */
static ONE_COPY void depthwise_int8(void* y, const void* x, const depthwise_layer* l,
                                    int32_t* scratch, long first_row, long rows) {
  depthwise_rows(y, x, l, scratch, first_row, rows, 0, 0);
}

/* depthwise_uint8: any kernel, for an unsigned input. */
static ONE_COPY void depthwise_uint8(void* y, const void* x, const depthwise_layer* l,
                                     int32_t* scratch, long first_row, long rows) {
  depthwise_rows(y, x, l, scratch, first_row, rows, 0, 1);
}

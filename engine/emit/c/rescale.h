/* From int32 sums to stored bytes, in each of the roundings. A fixed-point factor is
 * fraction * 2^(exponent - 31). Negative numbers are taken to shift arithmetically. */
#pragma once
#include "dsp.h"

/* add_upper_word: sum + a * b / 2^32, with ties upward. The sum wraps around. */
static INLINED int32_t add_upper_word(uint32_t sum, int32_t a, int32_t b) {
#if USE_DSP && defined(__GNUC__) && defined(__arm__) /* The ACLE has no name for this. */
  int32_t total;
  __asm__("smmlar %0, %1, %2, %3" : "=r"(total) : "r"(a), "r"(b), "r"(sum));
  return total;
#else
  return (int32_t)(sum + (uint32_t)(((int64_t)a * b + 0x80000000) >> 32));
#endif
}

/* times_fraction: x * fraction / 2^31, with ties upward. Where twice the fraction wraps
 * around, the product lacks x. */
static INLINED int32_t times_fraction(int32_t x, int32_t fraction) {
  return add_upper_word(fraction >= 0x40000000 ? (uint32_t)x : 0, x,
                        (int32_t)(2 * (uint32_t)fraction));
}

/* shifted_up: x / 2^bits with ties upward, for 1 to 31 bits. */
static INLINED int32_t shifted_up(int32_t x, int bits) { return ((x >> (bits - 1)) + 1) >> 1; }

/* rescale_double: rounds the product, and then the shift with ties away from 0. */
static INLINED int32_t rescale_double(int32_t x, int32_t fraction, int exponent) {
  if (exponent >= 0) return times_fraction((int32_t)((uint32_t)x << exponent), fraction);
  x = times_fraction(x, fraction);
  return shifted_up(x + (x >> 31), -exponent);
}

/* rescale_double_up: rounds the product, and then the shift with ties upward. */
static INLINED int32_t rescale_double_up(int32_t x, int32_t fraction, int exponent) {
  if (exponent >= 0) return times_fraction((int32_t)((uint32_t)x << exponent), fraction);
  return shifted_up(times_fraction(x, fraction), -exponent);
}

/* FAR_OUTSIDE: beyond any stored value, and exact as a float. */
#define FAR_OUTSIDE 0x40000000

/* rescale_single: rounds once, with ties upward. */
static INLINED int32_t rescale_single(int32_t x, int32_t fraction, int exponent) {
  const int64_t y = ((int64_t)x * fraction + ((int64_t)1 << (30 - exponent))) >> (31 - exponent);
  return (int32_t)(y < -FAR_OUTSIDE ? -FAR_OUTSIDE : y > FAR_OUTSIDE ? FAR_OUTSIDE : y);
}

/* nearest_integer: with ties to even or away from 0. NaN gives the least. */
static int32_t nearest_integer(float x, int ties_to_even) {
  if (!(x > -FAR_OUTSIDE && x < FAR_OUTSIDE)) return x > 0 ? FAR_OUTSIDE : -FAR_OUTSIDE;
  const int32_t whole = (int32_t)x;
  const float rest = x - (float)whole;
  if (ties_to_even && whole % 2 == 0) return whole + (rest > 0.5F) - (rest < -0.5F);
  return whole + (rest >= 0.5F) - (rest <= -0.5F);
}

/* rescale_float32: with ties to even. */
static INLINED int32_t rescale_float32(int32_t x, float factor) {
  return nearest_integer((float)x * factor, 1);
}

/* rescale_float64: with ties away from 0. */
static int32_t rescale_float64(int32_t x, double factor) {
  const double y = x * factor;
  if (!(y > -FAR_OUTSIDE && y < FAR_OUTSIDE)) return y > 0 ? FAR_OUTSIDE : -FAR_OUTSIDE;
  const int32_t whole = (int32_t)y;
  return whole + (y >= whole + 0.5) - (y <= whole - 0.5);
}

/* bounded: x held between two bounds. */
static INLINED int32_t bounded(int32_t x, int32_t low, int32_t high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

/* to_stored: the stored integer that lies so many steps from the zero point. */
static INLINED int32_t to_stored(int32_t steps, int32_t zero_point, int32_t low, int32_t high) {
  return bounded(steps, low - zero_point, high - zero_point) + zero_point;
}

/* TILE: how many pixels share one reading of the weights. */
enum { TILE = 4 };

/* requantizer: how a layer's sums become its output. `finish` takes the sums of the channels from
 * `first` up to `end`, as [channel][pixel], for 1 or TILE pixels. `y` is the first of those pixels.
 * `factor_step` is 0 where the channels share a factor. */
typedef struct requantizer {
  void (*finish)(uint8_t* y, const int32_t* sums, const struct requantizer* r, long first, long end,
                 int pixels);
  const void* factors;
  long factor_step, channels;
  int32_t zero_point, low, high;
  int32_t (*rescale)(int32_t x, int32_t fraction, int exponent);
} requantizer;

/* finish_fixed: for any factors, each a fraction and an exponent. */
static void finish_fixed(uint8_t* y, const int32_t* sums, const requantizer* r, long first,
                         long end, int pixels) {
  for (long c = first; c < end; ++c) {
    const int32_t* factor = (const int32_t*)r->factors + c * r->factor_step;
    for (int p = 0; p < pixels; ++p) {
      const int32_t steps = r->rescale(*sums++, factor[0], (int)factor[1]);
      y[p * r->channels + c] = (uint8_t)to_stored(steps, r->zero_point, r->low, r->high);
    }
  }
}

/* finish_float32: adding 1.5 * 2^23 rounds to even, and leaves the integer in the low bits. */
static void finish_float32(uint8_t* y, const int32_t* sums, const requantizer* r, long first,
                           long end, int pixels) {
  const requantizer own = *r;
  const float low = (float)(own.low - own.zero_point), high = (float)(own.high - own.zero_point);
  for (long c = first; c < end; ++c) {
    const float factor = ((const float*)own.factors)[c * own.factor_step];
    for (int p = 0; p < pixels; ++p) {
      const float steps = (float)*sums++ * factor;
      const float rounded = (steps < low ? low : steps > high ? high : steps) + 12582912.0F;
      uint32_t bits;
      memcpy(&bits, &rounded, sizeof bits);
      y[p * own.channels + c] = (uint8_t)(bits + (uint32_t)own.zero_point);
    }
  }
}

/* finish_float64: for factors that are doubles. */
static void finish_float64(uint8_t* y, const int32_t* sums, const requantizer* r, long first,
                           long end, int pixels) {
  for (long c = first; c < end; ++c) {
    const double factor = ((const double*)r->factors)[c * r->factor_step];
    for (int p = 0; p < pixels; ++p) {
      const int32_t steps = rescale_float64(*sums++, factor);
      y[p * r->channels + c] = (uint8_t)to_stored(steps, r->zero_point, r->low, r->high);
    }
  }
}

/* tie_rule: how finish_folded rounds. After a ReLU, ties upward are as good as ties away from 0. */
typedef enum { TIES_UP, TIES_AWAY, ROUND_ONCE } tie_rule;

/* output_range: what finish_folded clamps to. A whole type takes one instruction. */
typedef enum { TO_INT8, TO_UINT8, TO_BOUNDS } output_range;

/* finish_folded: a fixed-point rounding as one multiply-add and a shift, where the weights prove
 * that nothing overflows. A factor is 2 * fraction - 2^32, an addend that holds the zero point and
 * the shift's half, and the shift. */
static INLINED void finish_folded(uint8_t* y, const int32_t* sums, const requantizer* r, long first,
                                  long end, int pixels, tie_rule ties, output_range range) {
  const int32_t low = range == TO_INT8 ? -128 : range == TO_UINT8 ? 0 : r->low;
  const int32_t high = range == TO_INT8 ? 127 : range == TO_UINT8 ? 255 : r->high;
  const long step = r->factor_step, channels = r->channels;
  const int32_t* factor = (const int32_t*)r->factors + first * step;
  uint8_t* const last = y + end;
  y += first;
  do {
    const int32_t fraction = factor[0], addend = factor[1], shift = factor[2];
    UNROLLED
    for (int p = 0; p < pixels; ++p) {
      const int32_t x = *sums++;
      const uint32_t sum =
          (uint32_t)x + (uint32_t)addend - (ties == TIES_AWAY ? (uint32_t)x >> 31 : 0);
      const int32_t total = ties == ROUND_ONCE
                                ? (int32_t)(sum + (uint32_t)((int64_t)x * fraction >> 32))
                                : add_upper_word(sum, x, fraction);
#if USE_DSP
      y[p * channels] = (uint8_t)(range == TO_INT8    ? (int32_t)__ssat(total >> shift, 8)
                                  : range == TO_UINT8 ? (int32_t)__usat(total >> shift, 8)
                                                      : bounded(total >> shift, low, high));
#else
      y[p * channels] = (uint8_t)bounded(total >> shift, low, high);
#endif
    }
    factor += step;
  } while (++y != last);
}

/* FOLDED_FINISH: defines finish_folded for one rounding and one range. */
#define FOLDED_FINISH(name, ties, range)                                                        \
  static void name(uint8_t* y, const int32_t* sums, const requantizer* r, long first, long end, \
                   int pixels) {                                                                \
    if (pixels == 1) finish_folded(y, sums, r, first, end, 1, ties, range);                     \
    if (pixels != 1) finish_folded(y, sums, r, first, end, TILE, ties, range);                  \
  }

/* finish_int8_up: to all of int8, with ties upward. */
FOLDED_FINISH(finish_int8_up, TIES_UP, TO_INT8)

/* finish_int8_away: to all of int8, with ties away from 0. */
FOLDED_FINISH(finish_int8_away, TIES_AWAY, TO_INT8)

/* finish_int8_once: to all of int8, rounded once. */
FOLDED_FINISH(finish_int8_once, ROUND_ONCE, TO_INT8)

/* finish_uint8_up: to all of uint8, with ties upward. */
FOLDED_FINISH(finish_uint8_up, TIES_UP, TO_UINT8)

/* finish_uint8_away: to all of uint8, with ties away from 0. */
FOLDED_FINISH(finish_uint8_away, TIES_AWAY, TO_UINT8)

/* finish_uint8_once: to all of uint8, rounded once. */
FOLDED_FINISH(finish_uint8_once, ROUND_ONCE, TO_UINT8)

/* finish_bounded_up: to any range, with ties upward. */
FOLDED_FINISH(finish_bounded_up, TIES_UP, TO_BOUNDS)

/* finish_bounded_away: to any range, with ties away from 0. */
FOLDED_FINISH(finish_bounded_away, TIES_AWAY, TO_BOUNDS)

/* finish_bounded_once: to any range, rounded once. */
FOLDED_FINISH(finish_bounded_once, ROUND_ONCE, TO_BOUNDS)

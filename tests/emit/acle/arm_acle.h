/* The ACLE's DSP intrinsics that emitted C uses, in plain C, so that any host can test that form.
 */
#pragma once
#include <stdint.h>

static inline int32_t acle_low(int32_t x) { return (int16_t)x; }
static inline int32_t acle_high(int32_t x) { return x >> 16; }
static inline int32_t acle_add(int32_t a, int32_t b) {
  return (int32_t)((uint32_t)a + (uint32_t)b);
}

static inline int32_t __sxtb16(int32_t x) {
  return (int32_t)((uint16_t)(int8_t)x | (uint32_t)(uint16_t)(int8_t)(x >> 16) << 16);
}
static inline uint32_t __uxtb16(uint32_t x) { return x & 0xFF00FF; }

static inline int32_t __smlabb(int32_t a, int32_t b, int32_t sum) {
  return acle_add(sum, acle_low(a) * acle_low(b));
}
static inline int32_t __smlatt(int32_t a, int32_t b, int32_t sum) {
  return acle_add(sum, acle_high(a) * acle_high(b));
}
static inline int32_t __smlad(int32_t a, int32_t b, int32_t sum) {
  return __smlatt(a, b, __smlabb(a, b, sum));
}

static inline int32_t __ssat(int32_t x, unsigned bits) {
  const int32_t most = (1 << (bits - 1)) - 1;
  return x > most ? most : x < -most - 1 ? -most - 1 : x;
}

static inline uint32_t __usat(int32_t x, unsigned bits) {
  const int32_t most = (1 << bits) - 1;
  return (uint32_t)(x > most ? most : x < 0 ? 0 : x);
}

static inline uint32_t __uadd8(uint32_t a, uint32_t b) {
  uint32_t sums = 0;
  for (int bit = 0; bit < 32; bit += 8) sums |= (((a >> bit) + (b >> bit)) & 255) << bit;
  return sums;
}
static inline uint32_t __usada8(uint32_t a, uint32_t b, uint32_t sum) {
  for (int bit = 0; bit < 32; bit += 8) {
    const uint32_t x = a >> bit & 255, y = b >> bit & 255;
    sum += x > y ? x - y : y - x;
  }
  return sum;
}
static inline uint32_t __uqsub8(uint32_t a, uint32_t b) {
  uint32_t leads = 0;
  for (int bit = 0; bit < 32; bit += 8) {
    const uint32_t x = a >> bit & 255, y = b >> bit & 255;
    leads |= (x > y ? x - y : 0) << bit;
  }
  return leads;
}

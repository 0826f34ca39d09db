/* Arithmetic on one integer at a time. The caller narrows the result to its own type. */
#include "real.h"

/* integer_add: wraps around, as signed arithmetic need not. */
static int64_t integer_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }

/* integer_sub: wraps around. */
static int64_t integer_sub(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }

/* integer_mul: wraps around. */
static int64_t integer_mul(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

/* integer_abs: the least integer stays as it is. */
static int64_t integer_abs(int64_t a) { return a < 0 ? integer_sub(0, a) : a; }

/* integer_minimum: the smaller. */
static int64_t integer_minimum(int64_t a, int64_t b) { return a < b ? a : b; }

/* integer_maximum: the larger. */
static int64_t integer_maximum(int64_t a, int64_t b) { return a > b ? a : b; }

/* integer_clamp: a held between two bounds. */
static int64_t integer_clamp(int64_t a, int64_t low, int64_t high) {
  return integer_minimum(integer_maximum(a, low), high);
}

/* integer_div: rounded towards 0; 0 where b is. */
static int64_t integer_div(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? integer_mul(a, b) : a / b;
}

/* integer_fmod: with the sign of a. */
static int64_t integer_fmod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

/* integer_remainder: with the sign of b. */
static int64_t integer_remainder(int64_t a, int64_t b) {
  const int64_t rest = integer_fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* integer_floor_divide: rounded down. */
static int64_t integer_floor_divide(int64_t a, int64_t b) {
  return integer_div(a, b) - (integer_remainder(a, b) != integer_fmod(a, b));
}

/* integer_pow: a negative power is rounded towards 0. */
static int64_t integer_pow(int64_t a, int64_t b) {
  int64_t result = b >= 0 || a == 1 || a == -1;
  for (; b != 0; b /= 2, a = integer_mul(a, a)) {
    if (b % 2 != 0) result = integer_mul(result, a);
  }
  return result;
}

/* whole_part: x rounded towards 0, or `least` where that is out of range or x is NaN. */
static int64_t whole_part(real x, int64_t least) {
  return MATH(fabs)(x) < -(real)least ? (int64_t)x : least;
}

/* narrowed: the nearest value of a floating-point type with fewer bits. */
static real narrowed(real x, int fraction_bits, int least_exponent, real greatest, real overflow) {
  if (x != 0 && isfinite(x)) {
    const int exponent = MATH(ilogb)(x);
    const int step = (exponent < least_exponent ? least_exponent : exponent) - fraction_bits;
    x = MATH(ldexp)(MATH(nearbyint)(MATH(ldexp)(x, -step)), step);
  }
  return MATH(fabs)(x) > greatest ? MATH(copysign)(overflow, x) : x;
}

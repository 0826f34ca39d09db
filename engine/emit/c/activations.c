/* One function for each Unary op, with its attributes in order. `y` may be `x`. */
#include "real.h"

/* clamped: NaN stays NaN. */
static real clamped(real x, real low, real high) {
  const real raised = x < low ? low : x;
  return raised > high ? high : raised;
}

/* logistic: 1 / (1 + e^-x). */
static real logistic(real x) { return 1 / (1 + MATH(exp)(-x)); }

/* log_one_plus_exp: log(1 + e^x), without overflow. */
static real log_one_plus_exp(real x) {
  return (x < 0 ? 0 : x) + MATH(log1p)(MATH(exp)(-MATH(fabs)(x)));
}

/* apply_relu: max(x, 0). */
static void apply_relu(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] < 0 ? 0 : x[i];
}

/* apply_relu6: x held between 0 and 6. */
static void apply_relu6(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = clamped(x[i], 0, 6);
}

/* apply_clamp: x held between two bounds. */
static void apply_clamp(real* y, const real* x, long n, real low, real high) {
  for (long i = 0; i < n; ++i) y[i] = clamped(x[i], low, high);
}

/* apply_leaky_relu: x, times `slope` where it is negative. */
static void apply_leaky_relu(real* y, const real* x, long n, real slope) {
  for (long i = 0; i < n; ++i) y[i] = x[i] * (x[i] < 0 ? slope : 1);
}

/* apply_elu: x, or alpha (e^x - 1) where it is negative. */
static void apply_elu(real* y, const real* x, long n, real alpha) {
  for (long i = 0; i < n; ++i) y[i] = x[i] > 0 ? x[i] : alpha * MATH(expm1)(x[i]);
}

/* apply_selu: a scaled ELU. */
static void apply_selu(real* y, const real* x, long n, real alpha, real scale) {
  for (long i = 0; i < n; ++i) y[i] = scale * (x[i] > 0 ? x[i] : alpha * MATH(expm1)(x[i]));
}

/* apply_sigmoid: the logistic function. */
static void apply_sigmoid(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = logistic(x[i]);
}

/* apply_hardsigmoid: a line held between 0 and 1. */
static void apply_hardsigmoid(real* y, const real* x, long n, real slope, real offset) {
  for (long i = 0; i < n; ++i) y[i] = clamped(x[i] * slope + offset, 0, 1);
}

/* apply_hardswish: x times its hard sigmoid. */
static void apply_hardswish(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] * ((real)1 / 6) * clamped(x[i] + 3, 0, 6);
}

/* apply_silu: x times its sigmoid. */
static void apply_silu(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] * logistic(x[i]);
}

/* apply_gelu: x times the normal distribution function. */
static void apply_gelu(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] / 2 * MATH(erfc)(x[i] * (real)-0.70710678118654752);
}

/* apply_gelu_tanh: GELU's tanh approximation, where 1 + tanh(u) is 2 sigmoid(2 u). */
static void apply_gelu_tanh(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i)
    y[i] = x[i] * logistic((real)1.5957691216057308 * x[i] * (1 + (real)0.044715 * x[i] * x[i]));
}

/* apply_mish: x times the tanh of its softplus. */
static void apply_mish(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = x[i] * MATH(tanh)(log_one_plus_exp(x[i]));
}

/* apply_softplus: a smooth ReLU, which is x itself past the threshold. */
static void apply_softplus(real* y, const real* x, long n, real beta, real threshold) {
  for (long i = 0; i < n; ++i)
    y[i] = beta * x[i] > threshold ? x[i] : log_one_plus_exp(beta * x[i]) / beta;
}

/* apply_rsqrt: 1 / sqrt(x). */
static void apply_rsqrt(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = 1 / MATH(sqrt)(x[i]);
}

/* apply_neg: -x. */
static void apply_neg(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = -x[i];
}

/* apply_abs: |x|. */
static void apply_abs(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(fabs)(x[i]);
}

/* apply_reciprocal: 1 / x. */
static void apply_reciprocal(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = 1 / x[i];
}

/* apply_tanh: libm's tanh of each element. */
static void apply_tanh(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(tanh)(x[i]);
}

/* apply_sqrt: libm's sqrt of each element. */
static void apply_sqrt(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(sqrt)(x[i]);
}

/* apply_exp: libm's exp of each element. */
static void apply_exp(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(exp)(x[i]);
}

/* apply_log: libm's log of each element. */
static void apply_log(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(log)(x[i]);
}

/* apply_erf: libm's erf of each element. */
static void apply_erf(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(erf)(x[i]);
}

/* apply_floor: libm's floor of each element. */
static void apply_floor(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(floor)(x[i]);
}

/* apply_ceil: libm's ceil of each element. */
static void apply_ceil(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(ceil)(x[i]);
}

/* apply_round: libm's nearbyint of each element. */
static void apply_round(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(nearbyint)(x[i]);
}

/* apply_trunc: libm's trunc of each element. */
static void apply_trunc(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(trunc)(x[i]);
}

/* apply_log1p: libm's log1p of each element. */
static void apply_log1p(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(log1p)(x[i]);
}

/* apply_expm1: libm's expm1 of each element. */
static void apply_expm1(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(expm1)(x[i]);
}

/* apply_log2: libm's log2 of each element. */
static void apply_log2(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(log2)(x[i]);
}

/* apply_log10: libm's log10 of each element. */
static void apply_log10(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(log10)(x[i]);
}

/* apply_sin: libm's sin of each element. */
static void apply_sin(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(sin)(x[i]);
}

/* apply_cos: libm's cos of each element. */
static void apply_cos(real* y, const real* x, long n) {
  for (long i = 0; i < n; ++i) y[i] = MATH(cos)(x[i]);
}

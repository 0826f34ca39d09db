// The functions of one element other than clamps. Each is within a few roundings of the exact one.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "activation.cpp"
#include <hwy/foreach_target.h>

#include "fast/float_mode.hpp"
#include "fast/kernels/group-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

/// 2^f for |f| <= 1/2, by a fit of (2^f - 1) / f.
HWY_INLINE Group small_power(const Group& f) {
  return polynomial(f, 0.00132647271F, 0.00967151265F, 0.0555073374F, 0.240222421F, 0.693146978F,
                    1.0F);
}

/// values * sigmoid(x).
HWY_INLINE Group gated(const Group& values, const Group& x) {
  constexpr float kSlope = -1.44269504F;
  // At -88.5 the power becomes infinite, and the gate exactly 0.
  const Group bounded = clamped(x, -88.5F, 87.0F);
  const Group shifted = mul_add(bounded, kSlope, kShifter);
  const Group f = mul_add(bounded, kSlope, minus(kShifter, shifted));
  return over(values, mul_add(small_power(f), power_of_two(shifted), 1.0F));
}

/// e^x - 1 for an x of at most 87.
HWY_INLINE Group exponential_less_one(const Group& x) {
  const Exponential e(at_least(x, -88.0F));
  const Group power = power_of_two(e.shifted);
  return mul_add(power, e.fraction, minus(power, 1.0F));
}

HWY_INLINE Group hyperbolic_tangent(const Group& x) {
  const Group less_one = exponential_less_one(times(magnitude(x), -2.0F));
  return with_sign(over(less_one, plus(less_one, 2.0F)), x);
}

HWY_INLINE Group gelu(const Group& x) {
  // A fit of the logarithm of the normal distribution's tail, which is then off by at most 1.2e-7.
  const Group exponent =
      at_least(polynomial(at_most(magnitude(x), 13.0F), 1.77552446e-5F, -6.47758135e-4F,
                          7.7240441e-3F, -0.0529267384F, -0.459082737F, -1.15111686F, -1.0F),
               -127.0F);
  const Group shifted = plus(exponent, kShifter);
  const Group tail =
      times(small_power(minus(exponent, minus(shifted, kShifter))), power_of_two(shifted));
  return times(x, where_less(x, 0.0F, tail, minus(1.0F, tail)));
}

HWY_INLINE Group mish(const Group& x) {
  const Exponential parts(clamped(x, -88.0F, 20.0F));
  const Group power = power_of_two(parts.shifted), e = mul_add(power, parts.fraction, power);
  const Group n = times(e, plus(e, 2.0F));
  return times(x, over(n, plus(n, 2.0F)));
}

HWY_INLINE Group elu(const Group& x, float alpha) {
  return where_less(0.0F, x, x, times(exponential_less_one(at_most(x, 0.0F)), alpha));
}

/// log(1 + x) for an x from -0.3 to 1, by the series of 2 atanh.
HWY_INLINE Group log_one_plus(const Group& x) {
  const Group s = over(x, mul_add(x, 0.5F, 1.0F));
  return times(s, polynomial(times(s, s), 1.0F / 53248, 1.0F / 11264, 1.0F / 2304, 1.0F / 448,
                             1.0F / 80, 1.0F / 12, 1.0F));
}

HWY_INLINE Group softplus(const Group& x, float beta, float threshold) {
  const Group z = times(x, beta);
  const Group smooth =
      plus(at_least(z, 0.0F), log_one_plus(exponential(minus(0.0F, magnitude(z)))));
  return where_less(threshold, z, x, over(smooth, beta));
}

/// The n that leaves x / 2^n between the roots of 1/2 and 2.
HWY_INLINE Vec nearest_exponent(Vec x) {
  const hn::RebindToSigned<Tag> integers;
  constexpr std::int32_t kRootOfHalf = 0x3F3504F3;
  return hn::ConvertTo(
      Tag(), hn::ShiftRight<23>(hn::BitCast(integers, x) - hn::Set(integers, kRootOfHalf)));
}
REFCNN_FOR_GROUPS(nearest_exponent, nearest_exponent)

HWY_INLINE Group logarithm(const Group& x) {
  // Scaled towards 1, the smallest numbers have an exponent, and the largest an inverse.
  const Group scaled = times(x, where_less(x, 0x1p-64F, 0x1p32F, 0x1p-32F));
  const Group n = nearest_exponent(scaled);
  const Group rest = log_one_plus(mul_add(scaled, power_of_two(minus(kShifter, n)), -1.0F));
  const Group whole = plus(n, where_less(x, 0x1p-64F, -32.0F, 32.0F));
  const Group finite = mul_add(whole, 0.693359375F, mul_add(whole, -2.12194440e-4F, rest));
  const Group positive = where_less(x, HUGE_VALF, finite, x);
  return where_less(x, 0.0F, NAN, where_less(x, 0x1p-149F, -HUGE_VALF, positive));
}

REFCNN_FOR_GROUPS(negated, hn::Neg)
REFCNN_FOR_GROUPS(rounded_down, hn::Floor)
REFCNN_FOR_GROUPS(rounded_up, hn::Ceil)
REFCNN_FOR_GROUPS(rounded, hn::Round)
REFCNN_FOR_GROUPS(truncated, hn::Trunc)

struct Rows {
  const float* in;
  float* out;
  const std::int32_t* offsets;
  int64_t count, length;
};

/// For rows of whole vectors. A group takes its vectors from four rows, or from the quarters of
/// one.
template <class Function>
HWY_NOINLINE void each_group(const Rows& given, Function function) {
  // Field by field: a copy of the whole would wait for the caller's narrower stores.
  const Rows rows{opaque(given.in), opaque(given.out), opaque(given.offsets), given.count,
                  given.length};
  const bool across = rows.count > 1;
  const int64_t length = across ? rows.length : rows.length / Group::kVectors;
  for (int64_t r = 0; r < rows.count; r += Group::kVectors) {
    GroupPlaces at;
    // A last row that comes twice is read twice before it is written.
    REFCNN_UNROLL for (int j = 0; j < Group::kVectors; ++j) at[j] =
        across ? rows.offsets[std::min(r + j, rows.count - 1)] : rows.offsets[0] + j * length;
    for (int64_t i = 0; i < length; i += kLanes)
      store(function(load(rows.in + i, at)), rows.out + i, at);
  }
}

void activate_groups(const Activation& activation, const Rows& rows) {
  const float alpha = activation.alpha, beta = activation.beta;
  // 2 sqrt(2 / pi), as 1 + tanh u = 2 sigmoid(2 u).
  constexpr float kSlope = 1.59576912F;
#define REFCNN_ROWS(expression) \
  each_group(rows, [=](const Group& x) REFCNN_LAMBDA { return expression; })
  switch (activation.then) {
    case Unary::kLeakyRelu: return REFCNN_ROWS(where_less(0.0F, x, x, times(x, alpha)));
    case Unary::kElu: return REFCNN_ROWS(elu(x, alpha));
    case Unary::kSelu: return REFCNN_ROWS(times(elu(x, alpha), beta));
    case Unary::kSigmoid: return REFCNN_ROWS(gated(group_of(1.0F), x));
    case Unary::kHardSigmoid: return REFCNN_ROWS(clamped(mul_add(x, alpha, beta), 0.0F, 1.0F));
    case Unary::kHardSwish:
      return REFCNN_ROWS(times(x, clamped(mul_add(x, 1.0F / 6, 0.5F), 0.0F, 1.0F)));
    case Unary::kSilu: return REFCNN_ROWS(gated(x, x));
    case Unary::kTanh: return REFCNN_ROWS(hyperbolic_tangent(x));
    case Unary::kGelu: return REFCNN_ROWS(gelu(x));
    case Unary::kGeluTanh:
      return REFCNN_ROWS(gated(x, times(x, mul_add(times(x, x), kSlope * 0.044715F, kSlope))));
    case Unary::kMish: return REFCNN_ROWS(mish(x));
    default: break;
  }
  const FloatMode mode(FloatMode::kKept);
  switch (activation.then) {
    case Unary::kSoftplus: return REFCNN_ROWS(softplus(x, alpha, beta));
    case Unary::kExp: return REFCNN_ROWS(exponential(x));
    case Unary::kLog: return REFCNN_ROWS(logarithm(x));
    case Unary::kSqrt: return REFCNN_ROWS(root(x));
    case Unary::kRsqrt: return REFCNN_ROWS(over(1.0F, root(x)));
    case Unary::kReciprocal: return REFCNN_ROWS(over(1.0F, x));
    case Unary::kNeg: return REFCNN_ROWS(negated(x));
    case Unary::kAbs: return REFCNN_ROWS(magnitude(x));
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
    case Unary::kFloor: return REFCNN_ROWS(rounded_down(x));
    case Unary::kCeil: return REFCNN_ROWS(rounded_up(x));
    case Unary::kRound: return REFCNN_ROWS(rounded(x));
    case Unary::kTrunc: return REFCNN_ROWS(truncated(x));
#endif
    default:
      for (int64_t r = 0; r < rows.count; ++r)
        activate_scalars(activation, rows.in + rows.offsets[r], rows.out + rows.offsets[r],
                         rows.length);
  }
#undef REFCNN_ROWS
}

void apply_slopes(const float* slopes, const Rows rows) {
  for (int64_t i = 0; i < rows.length; i += kLanes) {
    const Vec slope = load(slopes + i);
    const auto sloped = [&](Vec x) REFCNN_LAMBDA {
      return hn::IfThenElse(hn::Gt(x, splat(0)), x, x * slope);
    };
    const int64_t count = rows.length - i;
    for (int64_t r = 0; count >= kLanes && r < rows.count; ++r)
      store(sloped(load(rows.in + i + rows.offsets[r])), rows.out + i + rows.offsets[r]);
    for (int64_t r = 0; count < kLanes && r < rows.count; ++r)
      store_first(sloped(load_first(rows.in + i + rows.offsets[r], count)),
                  rows.out + i + rows.offsets[r], count);
  }
}

}  // namespace

void activate(const Activation& activation, const float* in, float* out,
              const std::int32_t* offsets, int64_t count, int64_t length) {
  if (activation.slopes != nullptr)
    return apply_slopes(activation.slopes, {in, out, offsets, count, length});
  constexpr int64_t kGroupFloats = Group::kVectors * kLanes;
  const int64_t rest = count > 1 ? length % kLanes : length % kGroupFloats, whole = length - rest;
  if (whole > 0) activate_groups(activation, {in, out, offsets, count, whole});
  if (rest == 0) return;
  // The ends of as many rows as fit go through one group.
  constexpr std::int32_t kStart = 0;
  float ends[kGroupFloats] = {};
  for (int64_t first = 0; first < count; first += kGroupFloats / rest) {
    const int64_t rows = std::min(kGroupFloats / rest, count - first);
    for (int64_t r = 0; r < rows; ++r)
      std::copy_n(in + offsets[first + r] + whole, rest, ends + r * rest);
    activate_groups(activation, {ends, ends, &kStart, 1, kGroupFloats});
    for (int64_t r = 0; r < rows; ++r)
      std::copy_n(ends + r * rest, rest, out + offsets[first + r] + whole);
  }
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

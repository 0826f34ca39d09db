// Four vectors that go through a formula together. Highway includes it once for each target.
//
// One sigmoid is a chain of 50 cycles, too long for the processor to find the next one by itself.
#if defined(REFCNN_GROUP_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_GROUP_INL
#undef REFCNN_GROUP_INL
#else
#define REFCNN_GROUP_INL
#endif

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {

/// Always make one from values: on NEON, g++ cannot compile the default constructor.
struct Group {
  static constexpr int kVectors = 4;
  Vec a, b, c, d;
};

/// Where each vector of a group lies.
using GroupPlaces = int64_t[Group::kVectors];

HWY_INLINE Group group_of(Vec x) { return {x, x, x, x}; }
HWY_INLINE Group group_of(float x) { return group_of(splat(x)); }
HWY_INLINE const Group& group_of(const Group& x) { return x; }

HWY_INLINE Group load(const float* from, const GroupPlaces& at) {
  return {load(from + at[0]), load(from + at[1]), load(from + at[2]), load(from + at[3])};
}

HWY_INLINE void store(const Group& x, float* to, const GroupPlaces& at) {
  store(x.a, to + at[0]), store(x.b, to + at[1]), store(x.c, to + at[2]), store(x.d, to + at[3]);
}

/// The next four vectors of a row of at least one. The last ones step back to end with the row.
HWY_INLINE void place_along(GroupPlaces& at, int64_t first, int64_t length) {
  REFCNN_UNROLL for (int j = 0; j < Group::kVectors; ++j) at[j] =
      std::min(first + j * kLanes, length - kLanes);
}

HWY_INLINE Vec where_less(Vec x, Vec y, Vec yes, Vec no) {
  return hn::IfThenElse(hn::Lt(x, y), yes, no);
}

/// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with float's bias.
constexpr float kShifter = 0x1.8p23F + 127;

/// 2^n from n + kShifter. It is 0 for -127, and infinite for 128.
HWY_INLINE Vec power_of_two(Vec shifted) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

// Defines a function of groups, or of groups and constants, from one of vectors.
#undef REFCNN_FOR_GROUPS
#define REFCNN_FOR_GROUPS(name, function)                                                       \
  template <class... T>                                                                         \
  requires(std::is_same_v<T, Group> || ...) HWY_INLINE Group name(const T&... x) {              \
    return {function(group_of(x).a...), function(group_of(x).b...), function(group_of(x).c...), \
            function(group_of(x).d...)};                                                        \
  }
REFCNN_FOR_GROUPS(plus, hn::Add)
REFCNN_FOR_GROUPS(minus, hn::Sub)
REFCNN_FOR_GROUPS(times, hn::Mul)
REFCNN_FOR_GROUPS(over, hn::Div)
REFCNN_FOR_GROUPS(mul_add, hn::MulAdd)
REFCNN_FOR_GROUPS(magnitude, hn::Abs)
REFCNN_FOR_GROUPS(with_sign, hn::CopySign)
REFCNN_FOR_GROUPS(root, hn::Sqrt)
REFCNN_FOR_GROUPS(at_least, at_least)
REFCNN_FOR_GROUPS(at_most, at_most)
REFCNN_FOR_GROUPS(clamped, clamped)
REFCNN_FOR_GROUPS(larger, larger)
REFCNN_FOR_GROUPS(smaller, smaller)
REFCNN_FOR_GROUPS(where_less, where_less)
REFCNN_FOR_GROUPS(power_of_two, power_of_two)

/// The highest power comes first.
template <class... Terms>
HWY_INLINE Group polynomial(const Group& x, float highest, Terms... terms) {
  Group sum = group_of(highest);
  ((sum = mul_add(x, sum, terms)), ...);
  return sum;
}

/// e^x as 2^n * (1 + fraction).
struct Exponential {
  /// n + kShifter.
  Group shifted;
  Group fraction;

  HWY_INLINE explicit Exponential(const Group& x)
      : shifted(mul_add(x, 1.44269504F, kShifter)),
        fraction(fraction_of(x, minus(shifted, kShifter))) {}

  static HWY_INLINE Group fraction_of(const Group& x, const Group& n) {
    // ln 2 in two parts, the first so short that its product with n is exact.
    const Group r = mul_add(n, 2.12194440e-4F, mul_add(n, -0.693359375F, x));
    // A fit of (e^r - 1 - r) / r^2 at the Chebyshev points of |r| <= ln 2 / 2.
    return mul_add(times(r, r),
                   polynomial(r, 0.00139263749F, 0.00836317307F, 0.0416665517F, 0.16666577F, 0.5F),
                   r);
  }
};

/// Over all of float's range, with its smallest numbers.
HWY_INLINE Group exponential(const Group& x) {
  const Exponential e(clamped(x, -105.0F, 89.0F));
  // 2^n may be beyond float where the result is not, so it comes as two factors.
  const Group half = mul_add(minus(e.shifted, kShifter), 0.5F, kShifter);
  const Group first = power_of_two(half);
  return times(mul_add(first, e.fraction, first),
               power_of_two(plus(minus(e.shifted, half), kShifter)));
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

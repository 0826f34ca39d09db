// The activations other than clamps. Each is within a few roundings of the exact function.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "activation.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

/// Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with float's bias.
constexpr float kShifter = 0x1.8p23F + 127;

/// 2^n from n + kShifter.
HWY_INLINE Vec power_of_two(Vec shifted) {
  return hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
}

/// e^x as power * (1 + fraction), where power is a power of two.
struct Exponential {
  Vec power, fraction;

  HWY_INLINE explicit Exponential(Vec x) {
    // At -88 the power becomes exactly 0, so that a large factor cannot bring the tail back.
    x = clamped(x, splat(-88), splat(87));
    const Vec shifted = hn::MulAdd(x, splat(1.44269504F), splat(kShifter));
    const Vec n = shifted - splat(kShifter);
    power = power_of_two(shifted);
    // ln 2 in two parts, the first so short that its product with n is exact.
    const Vec r =
        hn::NegMulAdd(n, splat(-2.12194440e-4F), hn::NegMulAdd(n, splat(0.693359375F), x));
    // A fit of (e^r - 1 - r) / r^2 at the Chebyshev points of |r| <= ln 2 / 2.
    Vec series = hn::MulAdd(r, splat(0.00139263749F), splat(0.00836317307F));
    series = hn::MulAdd(r, series, splat(0.0416665517F));
    series = hn::MulAdd(r, series, splat(0.16666577F));
    series = hn::MulAdd(r, series, splat(0.5F));
    fraction = hn::MulAdd(r * r, series, r);
  }

  HWY_INLINE Vec plus(float addend) const {
    return hn::MulAdd(power, fraction, power + splat(addend));
  }
  HWY_INLINE Vec value() const { return hn::MulAdd(power, fraction, power); }
};

/// Vectors that are worked on together. One sigmoid is a chain of 50 cycles, too long for the
/// processor to find the next one by itself.
constexpr int kGroup = 4;
using Group = Vec[kGroup];
#define REFCNN_EACH_J REFCNN_UNROLL for (int j = 0; j < kGroup; ++j)

/// values *= sigmoid(x).
HWY_INLINE void gate(Group& values, const Group& x) {
  // A fit of (2^f - 1) / f for |f| <= 1/2, highest power first.
  constexpr float kSeries[] = {0.00132647271F, 0.00967151265F, 0.0555073374F, 0.240222421F,
                               0.693146978F};
  const Vec slope = splat(-1.44269504F);
  Group power, f, series;
  // At -88.5 the power becomes infinite, and the gate exactly 0.
  REFCNN_EACH_J f[j] = clamped(x[j], splat(-88.5F), splat(87));
  REFCNN_EACH_J power[j] = hn::MulAdd(f[j], slope, splat(kShifter));
  REFCNN_EACH_J f[j] = hn::MulAdd(f[j], slope, splat(kShifter) - power[j]);
  REFCNN_EACH_J series[j] = hn::MulAdd(f[j], splat(kSeries[0]), splat(kSeries[1]));
  REFCNN_UNROLL for (const float term : {kSeries[2], kSeries[3], kSeries[4], 1.0F}) {
    REFCNN_EACH_J series[j] = hn::MulAdd(f[j], series[j], splat(term));
  }
  REFCNN_EACH_J series[j] = hn::MulAdd(series[j], power_of_two(power[j]), splat(1));
  REFCNN_EACH_J values[j] /= series[j];
}

HWY_INLINE Vec hyperbolic_tangent(Vec x) {
  const Vec less_one = Exponential(hn::Abs(x) * splat(-2)).plus(-1);
  return hn::CopySign(less_one / (less_one + splat(2)), x);
}

HWY_INLINE Vec gelu(Vec x) {
  // Half of erfc(|x| / sqrt 2), by formula 7.1.26 of Abramowitz and Stegun.
  const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F * 0.70710678F), splat(1));
  Vec series = hn::MulAdd(t, splat(1.061405429F / 2), splat(-1.453152027F / 2));
  series = hn::MulAdd(t, series, splat(1.421413741F / 2));
  series = hn::MulAdd(t, series, splat(-0.284496736F / 2));
  series = hn::MulAdd(t, series, splat(0.254829592F / 2));
  const Vec tail = t * series * Exponential(x * x * splat(-0.5F)).value();
  return x * hn::IfThenElse(hn::Lt(x, splat(0)), tail, splat(1) - tail);
}

HWY_INLINE Vec mish(Vec x) {
  const Vec e = Exponential(at_most(x, splat(20))).value();
  const Vec n = e * (e + splat(2));
  return x * (n / (n + splat(2)));
}

HWY_INLINE Vec elu(Vec x, Vec alpha) {
  return hn::IfThenElse(hn::Gt(x, splat(0)), x, alpha * Exponential(x).plus(-1));
}

struct Rows {
  const float* in;
  float* out;
  const std::int32_t* offsets;
  int64_t count, length;
};

template <class Function>
HWY_INLINE void each_vector(const Rows& rows, Function function) {
  const int64_t whole = rows.length / kLanes * kLanes;
  for (int64_t r = 0; r < rows.count; ++r) {
    const float* in = rows.in + rows.offsets[r];
    float* out = rows.out + rows.offsets[r];
    for (int64_t i = 0; i < whole; i += kLanes) store(function(load(in + i)), out + i);
    if (const int64_t rest = rows.length - whole; rest > 0) {
      store_first(function(load_first(in + whole, rest)), out + whole, rest);
    }
  }
}

/// A group takes its vectors from several rows, or else from the quarters of one.
template <class Function>
HWY_INLINE void each_group(const Rows& rows, Function function) {
  const bool across = rows.count > 1 && rows.length % kLanes == 0;
  const int64_t length = across ? rows.length : rows.length / (kGroup * kLanes) * kLanes;
  Group x;
  for (int64_t r = 0; r < rows.count; r += across ? kGroup : 1) {
    int64_t at[kGroup];
    // A last row that comes twice is read twice before it is written.
    REFCNN_EACH_J {
      at[j] = across ? rows.offsets[std::min(r + j, rows.count - 1)] : rows.offsets[r] + j * length;
    }
    for (int64_t i = 0; i < length; i += kLanes) {
      REFCNN_EACH_J x[j] = load(rows.in + i + at[j]);
      function(x);
      REFCNN_EACH_J store(x[j], rows.out + i + at[j]);
    }
    if (const int64_t done = kGroup * length; !across && done < rows.length) {
      float rest[kGroup * kLanes] = {};
      std::copy_n(rows.in + at[0] + done, rows.length - done, rest);
      REFCNN_EACH_J x[j] = load(rest + j * kLanes);
      function(x);
      REFCNN_EACH_J store(x[j], rest + j * kLanes);
      std::copy_n(rest, rows.length - done, rows.out + at[0] + done);
    }
  }
}

}  // namespace

void activate(const Activation& activation, const float* in, float* out,
              const std::int32_t* offsets, int64_t count, int64_t length) {
  const Rows rows{in, out, offsets, count, length};
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.then) {
    case Unary::kLeakyRelu:
      return each_vector(rows, [=](Vec x) REFCNN_LAMBDA {
        return hn::IfThenElse(hn::Gt(x, splat(0)), x, x * splat(alpha));
      });
    case Unary::kElu:
      return each_vector(rows, [=](Vec x) REFCNN_LAMBDA { return elu(x, splat(alpha)); });
    case Unary::kSelu:
      return each_vector(rows,
                         [=](Vec x) REFCNN_LAMBDA { return splat(beta) * elu(x, splat(alpha)); });
    case Unary::kSigmoid:
      return each_group(rows, [](Group& x) REFCNN_LAMBDA {
        Group gates;
        REFCNN_EACH_J gates[j] = x[j];
        REFCNN_EACH_J x[j] = splat(1);
        gate(x, gates);
      });
    case Unary::kHardSigmoid:
      return each_vector(rows, [=](Vec x) REFCNN_LAMBDA {
        return clamped(hn::MulAdd(x, splat(alpha), splat(beta)), splat(0), splat(1));
      });
    case Unary::kHardSwish:
      return each_group(rows, [](Group& x) REFCNN_LAMBDA {
        REFCNN_EACH_J {
          x[j] *= clamped(hn::MulAdd(x[j], splat(1.0F / 6), splat(0.5F)), splat(0), splat(1));
        }
      });
    case Unary::kSilu: return each_group(rows, [](Group& x) REFCNN_LAMBDA { gate(x, x); });
    case Unary::kTanh:
      return each_vector(rows, [](Vec x) REFCNN_LAMBDA { return hyperbolic_tangent(x); });
    case Unary::kGelu: return each_vector(rows, [](Vec x) REFCNN_LAMBDA { return gelu(x); });
    case Unary::kGeluTanh:
      return each_group(rows, [](Group& x) REFCNN_LAMBDA {
        constexpr float kSlope = 1.59576912F;  // 2 sqrt(2 / pi), as 1 + tanh u = 2 sigmoid(2 u).
        Group gates;
        REFCNN_EACH_J {
          gates[j] = x[j] * hn::MulAdd(x[j] * x[j], splat(kSlope * 0.044715F), splat(kSlope));
        }
        gate(x, gates);
      });
    case Unary::kMish: return each_vector(rows, [](Vec x) REFCNN_LAMBDA { return mish(x); });
    default:
      for (int64_t r = 0; r < count; ++r) {
        activate_scalars(activation, in + offsets[r], out + offsets[r], length);
      }
  }
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

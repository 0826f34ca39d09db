#include "graph/fixed_point.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace refcnn {
namespace {

constexpr std::int32_t kGreatest = std::numeric_limits<std::int32_t>::max();

/// Far beyond any stored value, and exact in float32.
constexpr double kLargestResult = 0x1p30;

std::int32_t bounded(double value) {
  return static_cast<std::int32_t>(std::clamp(value, -kLargestResult, kLargestResult));
}

double to_even(double value) { return value - std::remainder(value, 1.0); }

}  // namespace

Multiplier::Multiplier(double factor) : real(std::min(factor, kLargestResult)) {
  int64_t digits = std::llround(std::frexp(real, &exponent) * 0x1p31);
  if (digits > kGreatest) digits /= 2, ++exponent;
  if (exponent < -31) digits = exponent = 0;
  if (exponent > 30) digits = kGreatest, exponent = 30;
  fraction = static_cast<std::int32_t>(digits);
}

std::int32_t rescaled(std::int32_t x, const Multiplier& factor, Rescaling rounding) {
  const int left = std::max(factor.exponent, 0), right = std::max(-factor.exponent, 0);
  const auto high = [&] {
    return high_product(static_cast<std::int32_t>(std::uint32_t(x) << left), factor.fraction);
  };
  switch (rounding) {
    case Rescaling::kDouble: break;
    case Rescaling::kDoubleUp:
      return static_cast<std::int32_t>((high() + (int64_t{1} << right) / 2) >> right);
    case Rescaling::kSingle: {
      const int bits = 31 - factor.exponent;
      return bounded(double((int64_t{x} * factor.fraction + (int64_t{1} << (bits - 1))) >> bits));
    }
    case Rescaling::kFloat32: return bounded(to_even(float(x) * float(factor.real)));
    case Rescaling::kFloat64: return bounded(std::round(x * factor.real));
  }
  return shifted_away(high(), right);
}

std::int32_t quantized(float real, const Requantization& output) {
  if (std::isnan(real)) return output.low();
  const double steps =
      std::clamp<double>(real / output.quantization.scale, -kLargestResult, kLargestResult);
  const auto whole =
      std::int32_t(output.rounding == Rescaling::kFloat32 ? to_even(steps) : std::round(steps));
  return std::clamp(whole + output.quantization.zero_point, output.low(), output.high());
}

std::int32_t fixed_exp(std::int32_t x, int integer_bits) {
  const std::int32_t quarter = 1 << (29 - integer_bits);
  constexpr std::int32_t kThird = 715827883, kExpOfMinusAnEighth = 1895147668;
  // e^-1/4, e^-1/2, e^-1 and so on up to e^-16.
  constexpr std::int32_t kPowers[] = {1672461947, 1302514674, 790015084, 290630308,
                                      39332535,   720401,     242};
  if (x == 0) return kGreatest;
  const std::int32_t rest = (x & (quarter - 1)) - quarter, quarters = (rest - x) / quarter;
  // Taylor's series around -1/8, which is the middle of the rest's range.
  const std::int32_t u = rest * (1 << integer_bits) + (1 << 28), u2 = high_product(u, u);
  const std::int32_t u3 = high_product(u2, u), u4 = high_product(u2, u2);
  const std::int32_t tail = shifted_away(high_product(shifted_away(u4, 2) + u3, kThird) + u2, 1);
  std::int32_t result = kExpOfMinusAnEighth + high_product(kExpOfMinusAnEighth, u + tail);
  for (int bit = 0; bit < std::ssize(kPowers); ++bit) {
    if ((quarters >> bit & 1) != 0) result = high_product(result, kPowers[bit]);
  }
  return result;
}

Reciprocal::Reciprocal(int64_t x) : bits(int(std::bit_width(std::uint64_t(x))) - 20) {
  // Half of x's leading digits, from 1/2 to 1 in Q0.31.
  const auto half = static_cast<std::int32_t>(bits <= 11 ? x << (11 - bits) : x >> (bits - 11));
  // Newton's method in Q2.29, from 48/17 - 32/17 half.
  std::int32_t inverse = 1515870810 + high_product(half, -1010580540);
  for (int step = 0; step < 3; ++step) {
    inverse += 4 * high_product(inverse, (1 << 29) - high_product(half, inverse));
  }
  fraction = static_cast<std::int32_t>(std::min<int64_t>(int64_t{inverse} * 2, kGreatest));
}

}  // namespace refcnn

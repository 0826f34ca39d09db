// Arithmetic on int32 as TFLite's kernels do it. Someone who ports a quantized layer needs these.
#pragma once

#include "graph/types.hpp"

namespace refcnn {

/// A positive factor, which is also fraction * 2^(exponent - 31).
struct Multiplier {
  explicit Multiplier(double factor);

  double real;
  std::int32_t fraction = 0;
  /// From -31 to 30.
  int exponent = 0;
};

/// a * b / 2^31, to nearest with ties upward.
inline std::int32_t high_product(std::int32_t a, std::int32_t b) {
  return static_cast<std::int32_t>((int64_t{a} * b + (1 << 30)) >> 31);
}

/// x / 2^bits, to nearest with ties away from 0.
inline std::int32_t shifted_away(int64_t x, int bits) {
  const int64_t half = bits > 0 ? int64_t{1} << (bits - 1) : 0;
  return static_cast<std::int32_t>(x < 0 ? -((half - x) >> bits) : (x + half) >> bits);
}

/// x times the factor. Only the two double roundings wrap around where that is too large.
std::int32_t rescaled(std::int32_t x, const Multiplier& factor, Rescaling rounding);

/// The stored integer for a real number. Ties go to even with the rounding float32, as in ONNX, and
/// otherwise away from 0. NaN gives the least.
std::int32_t quantized(float real, const Requantization& output);

/// e^x in Q0.31, for an x of 0 or less in Q5.26, or with fewer bits before the point.
std::int32_t fixed_exp(std::int32_t x, int integer_bits = 5);

/// 1 / x = fraction * 2^-(31 + bits), for an x of about 1 or more in Q12.19.
struct Reciprocal {
  explicit Reciprocal(int64_t x);

  std::int32_t fraction;
  int bits;
};

}  // namespace refcnn

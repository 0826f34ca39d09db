// TensorFlow Lite's functions of one quantized value. Each becomes a table, which is filled with
// the very arithmetic of its kernel, since that is not always the nearest to the real function.
#include <algorithm>
#include <cmath>

#include "graph/fixed_point.hpp"
#include "models/tflite/call.hpp"

namespace refcnn::tflite {
namespace {

/// `steps` takes and gives values without their zero points.
Value centred_table(const Call& call, const Requantization& output,
                    const std::function<int64_t(std::int32_t)>& steps) {
  const std::int32_t zero_point = required_quantization(call[0]).zero_point;
  return call.math.tabulated(call[0], output, [&](std::int32_t q) {
    return steps(q - zero_point) + output.quantization.zero_point;
  });
}

/// For a function that is x from 0 on, and `slope` times x below.
Value two_slopes(const Call& call, float slope, const Requantization& output) {
  if (!std::isfinite(slope)) fail("its slope is {}", slope);
  const float from = required_quantization(call[0]).scale, to = output.quantization.scale;
  const Multiplier above(from / to), below(from * std::abs(slope) / to);
  return centred_table(call, output, [&](std::int32_t x) {
    return rescaled(x < 0 && slope < 0 ? -x : x, x < 0 ? below : above, Rescaling::kDouble);
  });
}

Value clamped(const Call& call, double low, double high) {
  return two_slopes(call, 1, call.requantization(clamp_between(low, high)));
}

/// The kernel multiplies by the inverse of the output's scale, where others divide.
Value float32_table(const Call& call, float (*function)(float)) {
  const Requantization output = call.requantization();
  const float from = required_quantization(call[0]).scale, inverse = 1 / output.quantization.scale;
  return centred_table(call, output, [&](std::int32_t x) {
    constexpr float kFar = 1024;
    const float steps = function(from * float(x)) * inverse;
    return std::lround(steps > -kFar ? std::min(steps, kFar) : -kFar);
  });
}

float exact_gelu(float x) { return 0.5F * x * std::erfc(x * -0.70710678F); }

float approximate_gelu(float x) {
  return 0.5F * x * (1 + std::tanh(0.79788456F * (x + 0.044715F * x * x * x)));
}

/// 1 / (1 + e^-x) in Q0.31, for an x of 0 or more with this many bits before the point.
std::int32_t fixed_logistic(std::int32_t x, int integer_bits) {
  return Reciprocal((int64_t{1} << 31) + fixed_exp(-x, integer_bits)).fraction;
}

/// On int8, TFLite Micro works in fixed point, and differs from LiteRT in a few values per million.
/// `result` takes |x| in Q4.27, and gives the stored output.
Value fixed_point_table(const Call& call, std::int32_t (*result)(std::int32_t, bool negative)) {
  const Multiplier to_q4(double{required_quantization(call[0]).scale} * 0x1p27);
  const double radius = std::floor(std::ldexp(15, 27 - to_q4.exponent));
  return call.math.tabulated(call[0], call.requantization(), [&](std::int32_t q) -> int64_t {
    const std::int32_t x = q - call[0].quantization->zero_point;
    if (std::abs(x) >= radius) return x <= 0 ? INT8_MIN : INT8_MAX;
    return x == 0 ? 0 : result(std::abs(rescaled(x, to_q4, Rescaling::kDouble)), x < 0);
  });
}

Value logistic(Call& call) {
  if (call[0].dtype != DType::kInt8)
    return float32_table(call, [](float x) { return 1 / (1 + std::exp(-x)); });
  return fixed_point_table(call, [](std::int32_t x, bool negative) {
    const std::int32_t share = fixed_logistic(x, 4);
    return shifted_away(negative ? INT32_MAX - share : share, 31 - 8) + INT8_MIN;
  });
}

/// It is 2 logistic(2x) - 1.
Value hyperbolic_tangent(Call& call) {
  if (call[0].dtype != DType::kInt8)
    return float32_table(call, [](float x) { return std::tanh(x); });
  return fixed_point_table(call, [](std::int32_t x, bool negative) {
    const int64_t size = 2 * int64_t{fixed_logistic(x, 5)} - (int64_t{1} << 31);
    return shifted_away(negative ? -size : size, 31 - 7);
  });
}

/// 2^bits / sqrt(x) for a positive x below 2^27, by five of Newton's steps in Q3.28.
std::int32_t fixed_reciprocal_root(std::int32_t x, int bits) {
  if (x == 1) return 1 << bits;
  int exponent = bits - 11;
  for (; x < 1 << 27; x *= 4) ++exponent;
  const std::int32_t half = shifted_away(x / 2, 1);
  constexpr std::int32_t kOne = 1 << 28, kRootOfAHalf = 1518500250;
  std::int32_t y = kOne;
  for (int step = 0; step < 5; ++step) {
    const std::int32_t cube = high_product(high_product(y, y), y) * 64;
    y = (high_product(kOne + kOne / 2, y) - high_product(half, cube)) * 8;
  }
  Multiplier root(1);
  root.fraction = high_product(y, kRootOfAHalf);
  root.exponent = exponent;
  return rescaled(1, root, Rescaling::kDouble);
}

Value reciprocal_root(Call& call) {
  constexpr int kBits = 20;
  const Requantization output = call.requantization();
  const Multiplier factor(std::ldexp(
      1 / (std::sqrt(required_quantization(call[0]).scale) * output.quantization.scale), -kBits));
  return centred_table(call, output, [&](std::int32_t x) -> int64_t {
    return x <= 0 ? INT16_MAX
                  : rescaled(fixed_reciprocal_root(x, kBits), factor, Rescaling::kDouble);
  });
}

std::int32_t saturated_to_int16(int64_t x) {
  return static_cast<std::int32_t>(std::clamp<int64_t>(x, INT16_MIN, INT16_MAX));
}

/// x times the factor's fraction, which is first rounded to 16 bits.
std::int32_t short_product(std::int32_t x, const Multiplier& factor) {
  const std::int32_t fraction = saturated_to_int16(shifted_away(factor.fraction, 16));
  return (x * fraction + (1 << 14)) >> 15;
}

/// All in int16: x with seven more bits, times a gate that goes from 0 at -3 to 1 at 3.
Value hard_swish(Call& call) {
  const Requantization output = call.requantization();
  const float fine_scale = required_quantization(call[0]).scale / 128;
  const auto factor_to = [&](float scale) {
    return Multiplier(output.float32_scales ? fine_scale / scale : double{fine_scale} / scale);
  };
  const Multiplier to_output = factor_to(output.quantization.scale),
                   to_gate = factor_to(3.0F / 32768);
  if (to_output.exponent > 0) fail("its output's scale is too small for its input's");
  return centred_table(call, output, [&](std::int32_t x) {
    const std::int32_t fine = x * 128;
    const int bits = to_gate.exponent;
    std::int32_t gate =
        short_product(saturated_to_int16(fine * (int64_t{1} << std::max(bits - 1, 0))), to_gate);
    gate = bits > 0 ? saturated_to_int16(int64_t{gate} * 2) : shifted_away(gate, -bits);
    gate = (gate + (1 << 15)) / 2;
    return shifted_away(gate * short_product(fine, to_output) / (1 << 15), -to_output.exponent);
  });
}

}  // namespace

Operators table_operators() {
  return {
      {"RELU", [](Call& call) { return clamped(call, 0, HUGE_VAL); }},
      {"RELU6", [](Call& call) { return clamped(call, 0, 6); }},
      {"RELU_N1_TO_1", [](Call& call) { return clamped(call, -1, 1); }},
      {"RELU_0_TO_1", [](Call& call) { return clamped(call, 0, 1); }},
      {"LEAKY_RELU",
       [](Call& call) {
         return two_slopes(call,
                           call.options<LeakyReluOptions>().scalar<float>(LeakyReluOptions::kAlpha),
                           call.requantization());
       }},
      {"ABS", [](Call& call) { return two_slopes(call, -1, call.requantization()); }},
      {"HARD_SWISH", hard_swish},
      {"RSQRT", reciprocal_root},
      {"LOGISTIC", logistic},
      {"TANH", hyperbolic_tangent},
      {"ELU",
       [](Call& call) {
         return float32_table(call, [](float x) { return x < 0 ? std::expm1(x) : x; });
       }},
      {"EXP", [](Call& call) { return float32_table(call, [](float x) { return std::exp(x); }); }},
      {"LOG", [](Call& call) { return float32_table(call, [](float x) { return std::log(x); }); }},
      {"GELU",
       [](Call& call) {
         return float32_table(call, call.options<GeluOptions>().flag(GeluOptions::kApproximate)
                                        ? approximate_gelu
                                        : exact_gelu);
       }},
  };
}

}  // namespace refcnn::tflite

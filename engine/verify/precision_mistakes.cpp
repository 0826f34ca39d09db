// The catalogue's entries for rounding to a type narrower than float32.
#include <cmath>
#include "core/fail.hpp"
#include "verify/mistakes.hpp"

namespace refcnn::verify {
namespace {

enum Rounded { kWeights = 1, kInputs = 2, kOutputs = 4 };

bool is_product(const Op& op) {
  return std::holds_alternative<Conv>(op) || std::holds_alternative<ConvTranspose>(op) ||
         std::holds_alternative<Linear>(op) || std::holds_alternative<MatMul>(op);
}

void round_weights(Op& op, const std::function<double(double)>& rounded, bool all) {
  const auto round = [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (std::is_same_v<Field, Weight>) {
      if (!field || (!all && name != "weight")) return;
      field = derived(field, [rounded](Array& values) {
        for (double& value : values.values) value = rounded(value);
      });
    }
  };
  std::visit([&]<class T>(T& known) { T::fields(known, round); }, op);
}

/// With six digits, as %f and %g print by default.
Mistake printed_with(const char* conversion, bool after_the_point) {
  const auto rounded = [=](double value) {
    const double unit = std::pow(
        10.0, after_the_point || value == 0 ? -6 : std::floor(std::log10(std::abs(value))) - 5);
    return std::round(value / unit) * unit;
  };
  return {.make = [=](PortLayer& layer, const Constants& /*constants*/) -> std::string {
    if (!layer.node->element.is_real()) return {};
    round_weights(layer.op, rounded, true);
    return conversion;
  }};
}

/// `everywhere` is a whole network in the narrow type, biases and statistics included. Otherwise
/// only convolutions and matrix products are, and their biases stay as they are.
Mistake narrowed(const FloatFormat& format, int rounded, bool everywhere, bool rare) {
  const auto make = [=](PortLayer& layer, const Constants& /*constants*/) -> std::string {
    if (!layer.node->element.is_real() || (!everywhere && !is_product(layer.op))) return {};
    if (rounded == kWeights && weights_of(layer.op).empty()) return {};
    if (rounded & kWeights)
      round_weights(
          layer.op, [format](double value) { return format.rounded(value); }, everywhere);
    if (rounded & kInputs) layer.input_format = format;
    if (rounded & kOutputs) layer.output_format = format;
    const bool weights = (rounded & kWeights) != 0 && !weights_of(layer.op).empty();
    return fmt::format("{} are {} to {}; keep them in float32 to match the model.",
                       !weights              ? "activations"
                       : rounded == kWeights ? "weights"
                                             : "weights and activations",
                       format.mode == FloatFormat::kTruncate ? "truncated" : "rounded",
                       format.name);
  };
  return {.cause = Cause::kReducedPrecision,
          .make = make,
          .rare = rare,
          .largest_effect = 50 * format.epsilon,
          .mixes = false,
          .spans_kinds = everywhere};
}

FloatFormat with_mode(FloatFormat format, FloatFormat::Mode mode) {
  format.mode = mode;
  return format;
}

}  // namespace

const std::vector<Mistake>& printed_weights() {
  static const std::vector<Mistake> ways = {printed_with("%f", true), printed_with("%g", false)};
  return ways;
}

void add_precision_mistakes(std::vector<Mistake>& mistakes) {
  for (const FloatFormat& format :
       {kFloat16, kBFloat16, kTf32, with_mode(kTf32, FloatFormat::kTiesAway),
        with_mode(kTf32, FloatFormat::kTruncate), with_mode(kBFloat16, FloatFormat::kTruncate)}) {
    const bool rare = format.mode != FloatFormat::kTiesToEven;
    mistakes.push_back(narrowed(format, kWeights, false, rare));
    mistakes.push_back(narrowed(format, kWeights | kInputs, false, rare));
    mistakes.push_back(narrowed(format, kWeights, true, rare));
    mistakes.push_back(narrowed(format, kInputs, false, true));
    for (const int rounded : std::initializer_list<int>{
             kOutputs, kInputs | kOutputs, kWeights | kOutputs, kWeights | kInputs | kOutputs}) {
      mistakes.push_back(narrowed(format, rounded, true, rare));
      mistakes.push_back(narrowed(format, rounded, false, true));
    }
    mistakes.push_back(narrowed(format, kWeights | kInputs, true, true));
  }
}

}  // namespace refcnn::verify

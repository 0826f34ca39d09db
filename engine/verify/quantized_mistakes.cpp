// The catalogue's entries for the layers of a quantized model.
#include <algorithm>
#include <cmath>
#include <utility>
#include "core/fail.hpp"
#include "core/options.hpp"
#include "graph/geometry.hpp"
#include "verify/mistakes.hpp"

namespace refcnn::verify {
namespace {

using Text = std::string;

/// `change` takes the layer and its requantization.
template <class Change>
Mistake in_quantized(Cause cause, Change change) {
  const auto make = [change](PortLayer& layer, const Constants& /*constants*/) -> Text {
    std::optional<Requantization>* field = requantize_field(layer.op);
    return field != nullptr && *field ? change(layer, **field) : Text();
  };
  return {.cause = cause, .make = make, .mixes = false};
}

QuantizedWeights* weights_in(Op& op) {
  const auto field = [](auto& known) -> QuantizedWeights* {
    if constexpr (requires { known.quantized; }) return &known.quantized;
    return nullptr;
  };
  return std::visit(field, op);
}

Mistake other_rounding(Rescaling rounding) {
  const auto change = [rounding](PortLayer& /*layer*/, Requantization& output) -> Text {
    if (output.rounding == rounding) return {};
    const auto names = names_of(rounding);
    const char* own = names[size_t(std::exchange(output.rounding, rounding))];
    return fmt::format(
        "it rescales with the rounding '{}', where the model is run with '{}'. If that is "
        "intended, verify it with {}.",
        names[size_t(rounding)], own, option::kRounding);
  };
  return in_quantized(Cause::kRoundingMode, change);
}

Mistake no_output_zero_point(bool moves_activation) {
  return in_quantized(Cause::kZeroPoint, [=](PortLayer& /*layer*/, Requantization& output) -> Text {
    const std::int32_t own = std::exchange(output.quantization.zero_point, 0);
    if (own == 0) return {};
    // The model's ReLU is lost in the type's range where the zero point is the least value.
    if (moves_activation) output.min = output.low() == own ? 0 : output.min;
    return fmt::format("the output's zero point is not added; add {} after rescaling.", own);
  });
}

Mistake other_input_zero_point(int factor) {
  return in_quantized(Cause::kZeroPoint, [=](PortLayer& layer, Requantization& /*output*/) -> Text {
    const std::optional<Quantization>& input = layer.input_type.quantization;
    if (!input || input->zero_point == 0 || layer.node->inputs.size() != 1) return {};
    const Requantization seen{layer.input_type.dtype, {input->scale, factor * input->zero_point}};
    layer.before = {Cast{seen.dtype}, Cast{.requantize = seen}};
    return fmt::format("the input's zero point is {}; subtract {} from each input.",
                       factor == 0 ? "ignored" : "added", input->zero_point);
  });
}

Text pad_with_stored_zero(PortLayer& layer, Requantization& /*output*/) {
  auto* conv = std::get_if<Conv>(&layer.op);
  const std::int32_t zero_point = layer.input_type.quantization.value_or(Quantization()).zero_point;
  if (conv == nullptr || zero_point == 0 || std::ranges::max(conv->padding) == 0) return {};
  layer.before = {pad_of(std::exchange(conv->padding, {0}), PadMode::kConstant)};
  return fmt::format("the padding holds the integer 0; fill it with the input's zero point, {}.",
                     zero_point);
}

Text first_multiplier_only(PortLayer& layer, Requantization& /*output*/) {
  QuantizedWeights* weights = weights_in(layer.op);
  if (weights == nullptr || weights->scale.tensor.size() == 1) return {};
  weights->scale = {Tensor({1}, std::vector{weights->scale.tensor.to_vector<float>()[0]})};
  return "every channel is rescaled by the first one's multiplier; each has its own.";
}

Mistake other_shift(int bits) {
  return in_quantized(Cause::kFixedScale,
                      [=](PortLayer& /*layer*/, Requantization& output) -> Text {
                        output.quantization.scale = std::ldexp(output.quantization.scale, bits);
                        return fmt::format("the result is shifted right by one bit too {}.",
                                           bits > 0 ? "many" : "few");
                      });
}

Text no_fused_activation(PortLayer& /*layer*/, Requantization& output) {
  const Requantization whole{output.dtype};
  if (output.low() == whole.low() && output.high() == whole.high()) return {};
  const Text message =
      fmt::format("the fused activation is skipped; clamp the result to {} and {}.", output.low(),
                  output.high());
  output.min = whole.min;
  output.max = whole.max;
  return message;
}

}  // namespace

void add_quantized_mistakes(std::vector<Mistake>& mistakes) {
  for (size_t i = 0; i < names_of(Rescaling()).size(); ++i)
    mistakes.push_back(other_rounding(static_cast<Rescaling>(i)));
  mistakes.insert(
      mistakes.end(),
      {no_output_zero_point(true), no_output_zero_point(false), other_input_zero_point(0),
       other_input_zero_point(-1), in_quantized(Cause::kZeroPoint, pad_with_stored_zero),
       in_quantized(Cause::kFixedScale, first_multiplier_only), other_shift(1), other_shift(-1),
       in_quantized(Cause::kActivationMissing, no_fused_activation)});
}

}  // namespace refcnn::verify

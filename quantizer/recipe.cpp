#include "quantizer/recipe.hpp"

#include <algorithm>
#include <cmath>

#include "quantizer/layers.hpp"

namespace refcnn::quantizer {
namespace {

/// Half of int32's range is left for the sum of products.
constexpr double kLargestBias = 0x1p30;

IntegerWeights integer_weights(Op op, double input_scale, double output_scale) {
  const Tensor real = weight_fields(op).weight->tensor;
  const std::vector<double> bias = weight_fields(op).bias->tensor.to_vector<double>();
  std::vector<float> weight = real.to_vector<float>(), scales;
  // A dead channel's weights are tiny. At their own scale its bias would not fit, and nor would a
  // correction by a few hundred of the output's steps.
  for (const double offset : bias) {
    const double room = 4 * (std::abs(offset) + 256 * output_scale);
    scales.push_back(
        std::max(float(room / kLargestBias / input_scale), std::numeric_limits<float>::min()));
  }
  for_each_filter(op, weight, [&](int64_t channel, std::span<float> filter) {
    for (const float value : filter)
      scales[channel] = std::max(scales[channel], std::abs(value) / 127);
  });
  for_each_filter(op, weight, [&](int64_t channel, std::span<float> filter) {
    for (float& value : filter) value = std::round(value / scales[channel]);
  });
  return {Tensor(real.shape(), std::vector<std::int8_t>(weight.begin(), weight.end())),
          Tensor({std::ssize(bias)}, std::move(scales)), bias};
}

}  // namespace

Tensor IntegerWeights::stored_bias(const Quantization& input) const {
  const std::span<const float> scales = scale.values<float>();
  std::vector<std::int32_t> stored(bias.size());
  for (size_t c = 0; c < bias.size(); ++c) {
    const double steps = std::round(bias[c] / input.scale / scales[c]);
    stored[c] = std::int32_t(std::clamp(steps, -kLargestBias, kLargestBias));
  }
  return {scale.shape(), std::move(stored)};
}

std::map<std::string, IntegerWeights> quantize_weights(const Graph& graph,
                                                       const std::map<std::string, Range>& ranges) {
  std::map<std::string, IntegerWeights> weights;
  for (const Node& node : graph.nodes) {
    if (!is_weighted(node.op)) continue;
    const auto input = ranges.find(graph.nodes[node.inputs[0]].name);
    const auto output = ranges.find(node.name);
    if (input == ranges.end() || output == ranges.end()) continue;
    weights[node.name] = integer_weights(node.op, int8_quantization(input->second).scale,
                                         int8_quantization(output->second).scale);
  }
  return weights;
}

}  // namespace refcnn::quantizer

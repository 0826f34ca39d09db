// What the steps need of a quantized layer's weights and scales.
#pragma once

#include <algorithm>

#include "fast/quantized/steps.hpp"

namespace refcnn::fast {

struct LayerWeights {
  template <class WeightedOp>
  LayerWeights(const WeightedOp& op, const Quantization& input, int64_t channels)
      : bytes(op.weight.tensor.bytes()),
        flip(op.weight.tensor.dtype() == DType::kInt8 ? 128 : 0),
        zero_points(weight_zero_points(op.quantized, channels)),
        bias(op.bias ? op.bias.tensor.template to_vector<int64_t>() : Shape(channels)),
        multipliers(product_multipliers(input, op.quantized, *op.requantize, channels),
                    *op.requantize),
        output(byte_output(*op.requantize)) {}

  /// Less the zero point of its output channel.
  int at(int64_t index, int64_t channel) const {
    return (std::to_integer<int>(bytes[index]) ^ flip) - flip - int(zero_points[channel]);
  }

  bool fit_int8() const {
    return std::ranges::all_of(zero_points, [&](int64_t zero) { return zero + flip == 128; });
  }

  std::span<const std::byte> bytes;
  int flip;
  Shape zero_points, bias;
  Multipliers multipliers;
  ByteOutput output;
};

/// Adds the step if the layer is a depthwise one whose sums are exact in float32.
bool add_quantized_depthwise(ProgramBuilder& builder, const FusedLayer& layer,
                             const LayerWeights& weights);

}  // namespace refcnn::fast

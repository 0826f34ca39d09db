// What a quantized layer requires, and the constants that it derives from its scales.
#pragma once

#include "graph/fixed_point.hpp"
#include "graph/graph.hpp"

namespace refcnn {

/// Returns the type; throws where its scale or its zero point is not a valid one.
const ElementType& checked(const ElementType& type);

/// For an op with a requantization.
void require_quantized_layer(const Op& op, const std::vector<ElementType>& inputs);

/// Whether an op without a requantization means the same on stored integers as on what they stand
/// for, so that its result keeps its input's quantization.
bool takes_stored_integers(const Op& op);

bool has_quantized_values(const Graph& graph);

/// With this rounding in every layer.
Graph with_rounding(Graph graph, Rescaling rounding);

/// For each of `channels` outputs: from a sum of products to the output's steps.
std::vector<Multiplier> product_multipliers(const Quantization& input,
                                            const QuantizedWeights& weights,
                                            const Requantization& output, int64_t channels);
Shape weight_zero_points(const QuantizedWeights& weights, int64_t channels);

/// An addition brings its inputs to a common scale, with this many bits to spare.
constexpr int kAdditionBits = 20;

/// A multiplication uses only `result`.
struct BinaryMultipliers {
  BinaryMultipliers(const Binary& op, const Quantization& a, const Quantization& b);

  Multiplier first, second, result;
};

/// From a sum of `count` inputs to their mean in the output's steps. A count of 1 only rescales.
Multiplier mean_multiplier(const Quantization& input, const Requantization& output, int64_t count);

/// e^(-d * scale) in Q0.31, for each difference d from 0 to 255 to a softmax's largest input.
std::array<std::int32_t, 256> softmax_exponentials(const Quantization& input);

}  // namespace refcnn

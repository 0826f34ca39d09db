// What the quantizer's steps need to know about a layer.
#pragma once

#include <span>

#include "graph/graph.hpp"

namespace refcnn::quantizer {

/// The fields that convolutions and dense layers share. All are null for any other op.
struct WeightFields {
  Weight *weight = nullptr, *bias = nullptr;
  QuantizedWeights* quantized = nullptr;
};
WeightFields weight_fields(Op& op);
bool is_weighted(const Op& op);

bool is_clamp(const Op& op);
/// The bounds of an op for which is_clamp() holds.
std::pair<double, double> clamp_bounds(const Op& op);

/// The function at each of `points`.
std::vector<double> values_at(const Unary& function, std::vector<double> points);

/// For each node, the layers that read it. An output of the graph counts as the reader kOutside.
constexpr NodeId kOutside = -1;
std::vector<std::vector<NodeId>> readers_of(const Graph& graph);

/// Calls `visit(channel, values)` for each run of values that belong to one output channel: of the
/// weight of a weighted op, or of a weighted layer's output.
using ChannelVisitor = std::function<void(int64_t, std::span<float>)>;
void for_each_filter(const Op& op, std::span<float> weight, const ChannelVisitor& visit);
void for_each_channel(const Op& op, const Tensor& output,
                      const std::function<void(int64_t, std::span<const float>)>& visit);

}  // namespace refcnn::quantizer

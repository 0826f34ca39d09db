#include "quantizer/layers.hpp"

#include <cmath>

#include "reference/reference.hpp"

namespace refcnn::quantizer {

WeightFields weight_fields(Op& op) {
  return std::visit(
      [](auto& typed) -> WeightFields {
        if constexpr (requires { typed.quantized; }) {
          return {&typed.weight, &typed.bias, &typed.quantized};
        } else {
          return {};
        }
      },
      op);
}

bool is_weighted(const Op& op) {
  return std::visit(
      [](const auto& typed) {
        return requires { typed.quantized; };
      },
      op);
}

bool is_clamp(const Op& op) {
  const auto* unary = std::get_if<Unary>(&op);
  return unary != nullptr && unary->is_clamp();
}

std::pair<double, double> clamp_bounds(const Op& op) {
  const auto& unary = std::get<Unary>(op);
  if (unary.kind == Unary::kClamp) return {unary.alpha, unary.beta};
  return {0, unary.kind == Unary::kRelu6 ? 6 : HUGE_VAL};
}

std::vector<double> values_at(const Unary& function, std::vector<double> points) {
  Array x({std::ssize(points)});
  x.values = std::move(points);
  return evaluate(function, {&x}, x.shape).values;
}

std::vector<std::vector<NodeId>> readers_of(const Graph& graph) {
  std::vector<std::vector<NodeId>> readers(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    for (const NodeId input : graph.nodes[id].inputs) readers[input].push_back(id);
  }
  for (const GraphOutput& output : graph.outputs) readers[output.node].push_back(kOutside);
  return readers;
}

void for_each_filter(const Op& op, std::span<float> weight, const ChannelVisitor& visit) {
  const Shape& shape = weights_of(op).front().second->tensor.shape();
  const auto* transposed = std::get_if<ConvTranspose>(&op);
  const int64_t runs = transposed != nullptr ? shape[0] * shape[1] : shape[0];
  const int64_t length = std::ssize(weight) / runs;
  for (int64_t run = 0; run < runs; ++run) {
    const int64_t channel =
        transposed != nullptr ? run / (runs / transposed->groups) * shape[1] + run % shape[1] : run;
    visit(channel, weight.subspan(run * length, length));
  }
}

void for_each_channel(const Op& op, const Tensor& output,
                      const std::function<void(int64_t, std::span<const float>)>& visit) {
  const AxisView view(output.shape(), std::holds_alternative<Linear>(op) ? output.rank() - 1 : 1);
  const std::span<const float> values = output.values<float>();
  for (int64_t run = 0; run < view.outer * view.size; ++run) {
    visit(run % view.size, values.subspan(run * view.inner, view.inner));
  }
}

}  // namespace refcnn::quantizer

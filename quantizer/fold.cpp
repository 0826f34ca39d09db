#include "quantizer/fold.hpp"

#include "core/fail.hpp"
#include "passes/fuse.hpp"
#include "passes/simplify.hpp"
#include "quantizer/layers.hpp"

namespace refcnn::quantizer {
namespace {

/// The fused layers that can have weights, each cut short before its residual and its activation.
std::vector<FusedLayer> affine_layers(const Graph& graph) {
  constexpr size_t kMostConvAxes = 5;
  std::vector<FusedLayer> layers;
  for (FusedLayer& layer : fuse(graph)) {
    const Node& head = graph.nodes[layer.head];
    const bool is_norm_of_map = std::holds_alternative<BatchNorm>(head.op) &&
                                head.shape.size() > 2 && head.shape.size() <= kMostConvAxes;
    if (!is_weighted(head.op) && !is_norm_of_map) continue;
    if (layer.activation.kind != Unary::kIdentity) layer.last = graph.nodes[layer.last].inputs[0];
    if (layer.residual) {
      const std::vector<NodeId>& terms = graph.nodes[layer.last].inputs;
      layer.last = terms[terms[0] == *layer.residual ? 1 : 0];
    }
    layers.push_back(std::move(layer));
  }
  return layers;
}

Op weighted_op(const Node& head) {
  if (is_weighted(head.op)) return head.op;
  Shape shape(head.shape.size(), 1);
  shape[0] = head.shape[1];
  return Conv{.weight = {Tensor(shape, std::vector<float>(shape[0], 1))}, .groups = shape[0]};
}

}  // namespace

Folding fold_weights(const Graph& source) {
  const Graph graph = simplify(source);
  Folding folding;
  for (const FusedLayer& layer : affine_layers(graph)) {
    Op op = weighted_op(graph.nodes[layer.head]);
    const Tensor& own = weight_fields(op).weight->tensor;
    std::vector<float> weight = own.to_vector<float>();
    for_each_filter(op, weight, [&](int64_t channel, std::span<float> filter) {
      for (float& value : filter) value = float(value * layer.scale[channel]);
    });
    folding[graph.nodes[layer.last].name] = {
        graph.nodes[layer.head].name, layer.scale, layer.shift,
        Tensor(own.shape(), std::move(weight)),
        Tensor({std::ssize(layer.shift)}, layer.shift).cast(DType::kFloat32)};
  }
  return folding;
}

Graph folded_graph(const Graph& source, const Folding& folding, const Limits& limits) {
  Graph graph = simplify(source);
  for (const FusedLayer& layer : affine_layers(graph)) {
    Node& last = graph.nodes[layer.last];
    const auto found = folding.find(last.name);
    if (found == folding.end() || found->second.scale != layer.scale ||
        found->second.shift != layer.shift) {
      fail("layer '{}' changes with the input's size", last.name);
    }
    const FoldedLayer& folded = found->second;
    last.op = weighted_op(graph.nodes[layer.head]);
    last.inputs = graph.nodes[layer.head].inputs;
    *weight_fields(last.op).weight = {folded.weight, folded.head + ".weight"};
    *weight_fields(last.op).bias = {folded.bias, folded.head + ".bias"};
  }
  // Simplifying drops the layers that were folded, and building completes the new ops.
  graph = simplify(std::move(graph));
  GraphBuilder builder(limits);
  for (const Node& node : graph.nodes) {
    builder.set_source_order(builder.add(node.name, node.op, node.inputs), node.source_order);
  }
  for (const GraphOutput& output : graph.outputs) builder.add_output(output.name, output.node);
  return builder.finish();
}

}  // namespace refcnn::quantizer

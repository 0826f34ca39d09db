#include "passes/fuse.hpp"

#include <algorithm>
#include <cmath>

namespace refcnn {
namespace {

std::vector<double> values_or(const Weight& weight, size_t count, double fallback) {
  return weight ? weight.tensor.to_vector<double>() : std::vector(count, fallback);
}

const Weight* bias_of(const Op& op) {
  if (const auto* conv = std::get_if<Conv>(&op)) return &conv->bias;
  if (const auto* conv = std::get_if<ConvTranspose>(&op)) return &conv->bias;
  if (const auto* linear = std::get_if<Linear>(&op)) return &linear->bias;
  return nullptr;
}

void fold_batch_norm(const BatchNorm& norm, FusedLayer& layer) {
  const size_t channels = layer.scale.size();
  const std::vector<double> weight = values_or(norm.weight, channels, 1);
  const std::vector<double> bias = values_or(norm.bias, channels, 0);
  const std::vector<double> mean = norm.running_mean.tensor.to_vector<double>();
  const std::vector<double> variance = norm.running_var.tensor.to_vector<double>();
  for (size_t c = 0; c < channels; ++c) {
    const double factor = weight[c] / std::sqrt(variance[c] + norm.eps);
    layer.scale[c] *= factor;
    layer.shift[c] = (layer.shift[c] - mean[c]) * factor + bias[c];
  }
}

/// Folds `x op constant`, where the constant is finite and varies along the channels at most.
bool fold_constant(const Graph& graph, const Node& node, int64_t axis, FusedLayer& layer) {
  const Binary::Kind kind = std::get<Binary>(node.op).kind;
  const bool comes_first = node.inputs[0] == layer.last;
  const auto* constant = std::get_if<Constant>(&graph.nodes[node.inputs[comes_first ? 1 : 0]].op);
  const bool commutes = kind == Binary::kAdd || kind == Binary::kMul;
  if (constant == nullptr ||
      !(commutes || (comes_first && (kind == Binary::kSub || kind == Binary::kDiv)))) {
    return false;
  }
  const Tensor& tensor = constant->value.tensor;
  const int64_t step = broadcast_strides(tensor.shape(), node.shape)[axis];
  if (tensor.size() != (step == 0 ? 1 : node.shape[axis])) return false;
  const std::vector<double> values = tensor.to_vector<double>();
  for (const double value : values) {
    if (!std::isfinite(value) || (value == 0 && kind == Binary::kDiv)) return false;
  }
  for (size_t c = 0; c < layer.scale.size(); ++c) {
    const double value = values[c * step];
    if (kind == Binary::kAdd || kind == Binary::kSub) {
      layer.shift[c] += kind == Binary::kAdd ? value : -value;
    } else {
      layer.scale[c] *= kind == Binary::kMul ? value : 1 / value;
      layer.shift[c] *= kind == Binary::kMul ? value : 1 / value;
    }
  }
  return true;
}

/// Takes in `node`, the only reader of the layer's value, if the layer's formula has room for it.
bool absorb(const Graph& graph, const Node& node, FusedLayer& layer,
            const std::set<NodeId>& sloped) {
  const Node& head = graph.nodes[layer.head];
  if (!head.element.is_real() || !node.element.is_real()) return false;
  if (layer.activation.kind != Unary::kIdentity || node.shape != head.shape) return false;
  if (const auto* unary = std::get_if<Unary>(&node.op)) {
    if (layer.scale.empty() && !std::holds_alternative<Binary>(head.op)) return false;
    layer.activation = *unary;
    return true;
  }
  if (const auto* prelu = std::get_if<PRelu>(&node.op); prelu && sloped.contains(layer.head)) {
    const std::vector<double> slopes = prelu->weight.tensor.to_vector<double>();
    layer.activation = Unary{Unary::kLeakyRelu};
    layer.slopes = slopes.size() == 1 ? std::vector(layer.scale.size(), slopes[0]) : slopes;
    return true;
  }
  if (layer.scale.empty() || layer.residual) return false;
  if (const auto* norm = std::get_if<BatchNorm>(&node.op); norm && channel_axis(head) == 1) {
    fold_batch_norm(*norm, layer);
    return true;
  }
  if (!std::holds_alternative<Binary>(node.op)) return false;
  if (fold_constant(graph, node, channel_axis(head), layer)) return true;
  const NodeId other = node.inputs[node.inputs[0] == layer.last ? 1 : 0];
  if (!is_kind<Binary>(node.op, Binary::kAdd) || !bias_of(head.op) ||
      graph.nodes[other].shape != head.shape) {
    return false;
  }
  layer.residual = other;
  return true;
}

FusedLayer start_layer(const Node& node, NodeId id) {
  FusedLayer layer{id, id};
  const auto* norm = std::get_if<BatchNorm>(&node.op);
  const Weight* bias = bias_of(node.op);
  if (norm == nullptr && bias == nullptr) return layer;
  const size_t channels = node.shape[channel_axis(node)];
  layer.scale.assign(channels, 1);
  layer.shift = values_or(bias != nullptr ? *bias : Weight(), channels, 0);
  if (norm != nullptr) fold_batch_norm(*norm, layer);
  return layer;
}

}  // namespace

std::vector<FusedLayer> fuse(const Graph& graph, const std::set<NodeId>& sloped) {
  const std::vector<int> readers = graph.reader_counts();
  // Each layer is kept under its last node, which is where it must run.
  std::vector<std::optional<FusedLayer>> ending_at(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const auto host = std::find_if(node.inputs.begin(), node.inputs.end(), [&](NodeId input) {
      return readers[input] == 1 && absorb(graph, node, *ending_at[input], sloped);
    });
    if (host == node.inputs.end()) {
      ending_at[id] = start_layer(node, id);
    } else {
      ending_at[id].swap(ending_at[*host]);
      ending_at[id]->last = id;
    }
  }
  // A constant that was folded in everywhere is no longer needed.
  std::vector<bool> needed(graph.nodes.size());
  for (const GraphOutput& output : graph.outputs) needed[output.node] = true;
  for (const std::optional<FusedLayer>& layer : ending_at) {
    if (!layer) continue;
    for (const NodeId input : graph.nodes[layer->head].inputs) needed[input] = true;
    if (layer->residual) needed[*layer->residual] = true;
  }
  std::vector<FusedLayer> layers;
  for (std::optional<FusedLayer>& layer : ending_at) {
    if (layer &&
        (needed[layer->last] || !std::holds_alternative<Constant>(graph.nodes[layer->head].op))) {
      layers.push_back(std::move(*layer));
    }
  }
  return layers;
}

int64_t channel_axis(const Node& head) {
  return std::holds_alternative<Linear>(head.op) ? std::ssize(head.shape) - 1 : 1;
}

}  // namespace refcnn

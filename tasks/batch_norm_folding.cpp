#include "tasks/batch_norm_folding.hpp"

#include <cmath>
#include <set>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "passes/fuse.hpp"
#include "quantizer/layers.hpp"

namespace refcnn {
namespace {

/// Beside the weight's key, in the same framework's style.
std::string bias_key(const std::string& weight_key) {
  for (const std::string_view word : {"weight", "kernel"}) {
    if (weight_key.ends_with(word))
      return weight_key.substr(0, weight_key.size() - word.size()) + "bias";
  }
  return weight_key + ".bias";
}

std::vector<double> each_channel(const Weight& weight, int64_t channels, double absent) {
  return weight ? weight.tensor.to_vector<double>() : std::vector(channels, absent);
}

/// Computes in float64, and rounds once.
void fold_into(Node& layer, const BatchNorm& norm) {
  const quantizer::WeightFields own = quantizer::weight_fields(layer.op);
  const int64_t channels = layer.shape[1];
  std::vector<double> factors = each_channel(norm.weight, channels, 1);
  std::vector<double> bias = each_channel(*own.bias, channels, 0);
  const std::vector<double> shift = each_channel(norm.bias, channels, 0);
  const std::vector<double> mean = norm.running_mean.tensor.to_vector<double>();
  const std::vector<double> variance = norm.running_var.tensor.to_vector<double>();
  for (int64_t c = 0; c < channels; ++c) {
    factors[c] /= std::sqrt(variance[c] + norm.eps);
    bias[c] = (bias[c] - mean[c]) * factors[c] + shift[c];
  }

  // A transposed convolution's weight is [groups, inputs, outputs, taps]; any other is one group.
  const Tensor& old = own.weight->tensor;
  const auto* transposed = std::get_if<ConvTranspose>(&layer.op);
  const int64_t groups = transposed != nullptr ? transposed->groups : 1,
                outputs = channels / groups;
  const int64_t run = element_count(old.shape(), transposed != nullptr ? 2 : 1, old.rank());
  std::vector<double> weight = old.to_vector<double>();
  for (int64_t i = 0; i < old.size(); ++i)
    weight[i] *= factors[i / (old.size() / groups) * outputs + i / run % outputs];

  const DType dtype = old.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const std::string key = own.weight->key.empty() ? layer.name + ".weight" : own.weight->key;
  *own.bias = {Tensor({channels}, std::move(bias)).cast(dtype),
               own.bias->key.empty() ? bias_key(key) : own.bias->key};
  *own.weight = {Tensor(old.shape(), std::move(weight)).cast(dtype), key};
}

Graph with_norms_folded(Graph graph, const Limits& limits) {
  const std::vector<int> readers = graph.reader_counts();
  std::vector<bool> is_folded(graph.nodes.size());
  for (Node& node : graph.nodes) {
    const auto* norm = std::get_if<BatchNorm>(&node.op);
    if (norm == nullptr) continue;
    const NodeId before = node.inputs[0];
    Node& layer = graph.nodes[before];
    if (!quantizer::is_weighted(layer.op) || readers[before] != 1 || channel_axis(layer) != 1)
      continue;
    fold_into(layer, *norm);
    node.op = layer.op;
    node.inputs = layer.inputs;
    is_folded[before] = true;
  }
  GraphBuilder builder(limits);
  std::vector<NodeId> ids(graph.nodes.size());
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    if (is_folded[id]) continue;
    Node& node = graph.nodes[id];
    for (NodeId& input : node.inputs) input = ids[input];
    ids[id] = builder.add(node.name, node.op, node.inputs);
    builder.set_source_order(ids[id], node.source_order);
  }
  for (const GraphOutput& output : graph.outputs) builder.add_output(output.name, ids[output.node]);
  return builder.finish();
}

}  // namespace

Network with_batch_norm_folded(const Network& network) {
  Network folded = network;
  folded.build = [build = network.build,
                  limits = network.limits](const std::vector<Shape>& shapes) {
    return with_norms_folded(build(shapes), limits);
  };
  // The new weights take the old ones' keys, and the norms' own are no longer part of the model.
  const Graph graph = sample_graph(network);
  std::set<std::string> replaced;
  for (const Node& node : graph.nodes) {
    for (const auto& [field, weight] : weights_of(node.op)) replaced.insert(weight->key);
  }
  folded.checkpoint = {};
  folded.checkpoint.format = network.checkpoint.format;
  folded.checkpoint.metadata = network.checkpoint.metadata;
  for (const auto& [key, tensor] : network.checkpoint) {
    if (!replaced.contains(key)) folded.checkpoint.add(key, tensor);
  }
  std::vector<std::string> kept;
  for (const Node& node : with_norms_folded(graph, network.limits).nodes) {
    if (std::holds_alternative<BatchNorm>(node.op)) kept.push_back(node.name);
  }
  if (!kept.empty()) {
    folded.notes.push_back(fmt::format(
        "Not folded, because no convolution or dense layer feeds them alone: {}.", listed(kept)));
  }
  return folded;
}

}  // namespace refcnn

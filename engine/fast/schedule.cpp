#include "fast/schedule.hpp"

#include <algorithm>

namespace refcnn::fast {
namespace {

bool is_pointwise(const Node& node) {
  const auto* conv = std::get_if<Conv>(&node.op);
  return conv != nullptr && conv->groups == 1 && conv->stride == Shape{1, 1} &&
         conv->padding == Shape{0, 0, 0, 0} &&
         element_count(conv->weight.tensor.shape(), 2, 4) == 1;
}

/// Whether the layer can run over a tile that is padded with one value.
bool takes_tiles(const Node& node) {
  if (is_depthwise(node)) return std::get<Conv>(node.op).padding_mode == PadMode::kConstant;
  return is_kind<Pool>(node.op, Pool::kMax) && node.shape.size() <= 4;
}

std::optional<Task::Gate> gate_of(const Graph& graph, const FusedLayer& layer) {
  const Node& node = graph.nodes[layer.head];
  if (!is_kind<Binary>(node.op, Binary::kMul) || layer.last != layer.head) return std::nullopt;
  for (size_t i = 0; i < 2; ++i) {
    if (graph.nodes[node.inputs[i]].shape == Shape{1, node.shape[1], 1, 1} &&
        graph.nodes[node.inputs[1 - i]].shape == node.shape && node.shape[0] == 1) {
      return Task::Gate{node.inputs[1 - i], node.inputs[i]};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Task> schedule(const Graph& graph, const std::vector<FusedLayer>& layers,
                           const std::map<NodeId, ConvAlgorithm>& algorithms) {
  const std::vector<int> readers = graph.reader_counts();
  std::vector<bool> feeds_tiles(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (takes_tiles(node) && readers[node.inputs[0]] == 1) feeds_tiles[node.inputs[0]] = true;
  }
  std::vector<std::optional<Task>> ending_at(graph.nodes.size());
  for (const FusedLayer& layer : layers) {
    const Node& node = graph.nodes[layer.head];
    Task& task = ending_at[layer.last].emplace(Task{&layer});
    if (!node.element.is_real()) continue;
    if (is_depthwise(node)) task.chain = Chain{nullptr, &layer, nullptr};
    if (node.inputs.size() != 1 || readers[node.inputs[0]] != 1) continue;

    // This layer is the only reader of the one before it, which it may therefore take in.
    std::optional<Task>& before = ending_at[node.inputs[0]];
    if (std::holds_alternative<GroupNorm>(graph.nodes[before->layer->head].op) &&
        (std::holds_alternative<Unary>(node.op) || std::holds_alternative<PRelu>(node.op))) {
      task.norm = before->layer->head;
      before.reset();
      continue;
    }
    const auto algorithm = algorithms.find(before->layer->head);
    const bool after_direct_conv = algorithm != algorithms.end() &&
                                   algorithm->second == ConvAlgorithm::kDirect && !before->chain &&
                                   !before->gate && !before->layer->residual;
    // Between two windows, one side of a 1x1 convolution must be stored. It should be the narrower.
    const bool starts_next_chain = is_pointwise(node) && feeds_tiles[layer.last] &&
                                   !layer.residual &&
                                   node.shape[1] >= graph.nodes[node.inputs[0]].shape[1];
    if (takes_tiles(node) && after_direct_conv) {
      task.chain = Chain{before->layer, &layer, nullptr};
    } else if (!is_pointwise(node) || (before->chain && starts_next_chain)) {
      continue;
    } else if (before->chain && before->chain->projection == nullptr &&
               has_bands(graph.nodes[before->layer->head])) {
      task.chain = Chain{before->chain->producer, before->layer, &layer};
    } else if (node.shape[1] < node.shape[2] * node.shape[3]) {
      task.gate = gate_of(graph, *before->layer);
    }
    if (task.gate || (task.chain && (task.chain->producer || task.chain->projection)))
      before.reset();
  }
  std::vector<Task> tasks;
  for (const std::optional<Task>& task : ending_at) {
    if (task) tasks.push_back(*task);
  }
  return tasks;
}

}  // namespace refcnn::fast

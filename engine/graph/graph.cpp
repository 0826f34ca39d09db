#include "graph/graph.hpp"

#include "core/fail.hpp"
#include "graph/channels.hpp"
#include "graph/shapes.hpp"

namespace refcnn {

std::vector<Shape> Graph::input_shapes(const Node& node) const {
  std::vector<Shape> shapes;
  shapes.reserve(node.inputs.size());
  for (const NodeId input : node.inputs) shapes.push_back(nodes.at(input).shape);
  return shapes;
}

std::vector<ElementType> Graph::input_types(const Node& node) const {
  std::vector<ElementType> types;
  types.reserve(node.inputs.size());
  for (const NodeId input : node.inputs) types.push_back(nodes.at(input).element);
  return types;
}

std::vector<int> Graph::reader_counts() const {
  std::vector<int> counts(nodes.size());
  for (const Node& node : nodes) {
    for (const NodeId input : node.inputs) ++counts[input];
  }
  for (const GraphOutput& output : outputs) ++counts[output.node];
  return counts;
}

void Graph::require_inputs(const std::vector<Tensor>& tensors) const {
  if (tensors.size() != inputs.size()) {
    fail("the model has {} inputs, but {} were given", inputs.size(), tensors.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = nodes[inputs[i]];
    if (tensors[i].shape() != input.shape) {
      fail("input '{}' is {}, but the model takes {}", input.name, shape_text(tensors[i].shape()),
           shape_text(input.shape));
    }
  }
}

NodeId GraphBuilder::add(std::string name, Op op, std::vector<NodeId> inputs) {
  if (std::ssize(graph_.nodes) >= limits_.max_keys) {
    fail("the model has more than the limit of {} layers", limits_.max_keys);
  }
  Node node{std::move(name), std::move(op), std::move(inputs)};
  within(fmt::format("layer '{}' ({})", node.name, op_name(node.op)), [&] {
    node.shape = resolve(node.op, graph_.input_shapes(node));
    node.element = result_type(node.op, graph_.input_types(node));
    if (std::ssize(node.shape) > limits_.max_rank) {
      fail("its output has rank {}, over the limit of {}", node.shape.size(), limits_.max_rank);
    }
    const int64_t count = element_count(node.shape);
    if (count == 0) fail("its output, {}, would be empty", shape_text(node.shape));
    if (count > limits_.max_layer_elements) {
      fail("its output, {}, is over the limit of {} elements", shape_text(node.shape),
           limits_.max_layer_elements);
    }
  });
  const auto id = static_cast<NodeId>(graph_.nodes.size());
  if (!ids_.emplace(node.name, id).second) fail("two layers are named '{}'", node.name);
  if (std::holds_alternative<Input>(node.op)) graph_.inputs.push_back(id);
  graph_.nodes.push_back(std::move(node));
  return id;
}

void GraphBuilder::add_output(std::string name, NodeId node) {
  for (const GraphOutput& output : graph_.outputs) {
    if (output.name == name) fail("two outputs are named '{}'", name);
  }
  graph_.outputs.push_back({std::move(name), node});
}

void GraphBuilder::rename(NodeId node, std::string name) {
  std::string& current = graph_.nodes.at(node).name;
  if (name == current) return;
  if (!ids_.emplace(name, node).second) fail("two layers are named '{}'", name);
  ids_.erase(current);
  current = std::move(name);
}

void GraphBuilder::set_source_order(NodeId id, Shape order) {
  if (order.empty()) return;
  Node& node = graph_.nodes.at(id);
  Op permutation = Permute{std::move(order)};
  within(fmt::format("layer '{}': source_order", node.name),
         [&] { resolve(permutation, {node.shape}); });
  node.source_order = std::get<Permute>(permutation).dims;
}

std::optional<NodeId> GraphBuilder::find(std::string_view name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::string GraphBuilder::unused_name(const std::string& name) const {
  std::string candidate = name;
  for (int call = 1; ids_.contains(candidate); ++call) candidate = fmt::format("{}@{}", name, call);
  return candidate;
}

Graph GraphBuilder::finish() {
  if (graph_.outputs.empty()) fail("the model has no output");
  find_channel_axes(graph_);
  return std::move(graph_);
}

int64_t flops_of(const Graph& graph, const Node& node) {
  if (!traits_of(node.op).multiplies) return 0;
  const Shape& input = graph.nodes[node.inputs[0]].shape;
  // A transposed convolution meets each weight once for each pixel of its input, not its output.
  const bool transposed = std::holds_alternative<ConvTranspose>(node.op);
  return transposed ? 2 * element_count(input) * terms_of(node.op, node.shape, input)
                    : 2 * element_count(node.shape) * terms_of(node.op, input, node.shape);
}

int64_t parameters_of(const Node& node) {
  int64_t count = 0;
  for (const auto& [name, weight] : weights_of(node.op)) {
    if (!name.starts_with("running_") && !name.starts_with("weight_") && name != "table")
      count += weight->tensor.size();
  }
  return count;
}

}  // namespace refcnn

#include "models/chosen_layers.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn {
namespace {

NodeId chosen_node(const Graph& graph, const std::string& name) {
  std::vector<std::string> known;
  for (const GraphOutput& output : graph.outputs) {
    if (output.name == name) return output.node;
    known.push_back(output.name);
  }
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].name == name) return id;
    known.push_back(graph.nodes[id].name);
  }
  if (const auto alias = graph.aliases.find(name); alias != graph.aliases.end()) {
    const auto node = std::ranges::find(graph.nodes, alias->second, &Node::name);
    if (node != graph.nodes.end()) return NodeId(node - graph.nodes.begin());
  }
  fail("{}: the model has no output or layer named '{}'{}", option::kLayers, name,
       suggestion(name, known));
}

/// The scores among which an argmax chose this output, or else the output itself.
const Node& scores_behind(const Graph& graph, const Node& output) {
  for (const Node* node = &output; node->inputs.size() == 1; node = &graph.nodes[node->inputs[0]]) {
    if (std::holds_alternative<ArgMax>(node->op)) return graph.nodes[node->inputs[0]];
    if (traits_of(node->op).role != Role::kMoves && !std::holds_alternative<Cast>(node->op)) break;
  }
  return output;
}

Graph cut_off_at(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<bool> needed(graph.nodes.size());
  for (const std::string& name : names) needed[chosen_node(graph, name)] = true;
  for (const NodeId input : graph.inputs) needed[input] = true;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    for (const NodeId input : graph.nodes[id].inputs) needed[input] = needed[input] || needed[id];
  }
  GraphBuilder builder({.max_keys = std::numeric_limits<int64_t>::max(),
                        .max_layer_elements = std::numeric_limits<int64_t>::max()});
  std::vector<NodeId> moved(graph.nodes.size());
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    if (!needed[id]) continue;
    const Node& node = graph.nodes[id];
    std::vector<NodeId> inputs = node.inputs;
    for (NodeId& input : inputs) input = moved[input];
    moved[id] = builder.add(node.name, node.op, inputs);
    builder.set_source_order(moved[id], node.source_order);
  }
  for (const std::string& name : names) {
    NodeId id = moved[chosen_node(graph, name)];
    if (const Shape order = builder.node(id).source_order; !order.empty()) {
      id = builder.add(builder.unused_name(builder.node(id).name + ".permute"), Permute{order},
                       {id});
    }
    builder.add_output(name, id);
  }
  std::map<std::string, std::string, std::less<>> aliases = graph.aliases;
  std::erase_if(aliases, [&](const auto& alias) { return !builder.find(alias.second); });
  Graph cut = builder.finish();
  cut.aliases = std::move(aliases);
  // The layers that told an input's layout may be gone.
  for (const NodeId input : graph.inputs) {
    cut.nodes[moved[input]].channel_axis = graph.nodes[input].channel_axis;
  }
  return cut;
}

}  // namespace

Network with_chosen_layers(Network network, const std::vector<std::string>& names) {
  const Graph whole = sample_graph(network);
  std::vector<std::string> features;
  bool keeps_labels = false;
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) fail("{}: '{}' is given twice", option::kLayers, name);
    const Shape& shape = whole.nodes[chosen_node(whole, name)].shape;
    // The logits before a softmax or an argmax are classes too.
    const auto gives_as_much = [&](const GraphOutput& output) {
      return element_count(scores_behind(whole, whole.nodes[output.node]).shape) ==
                 element_count(shape) &&
             std::ranges::count(network.features, output.name) == 0;
    };
    if (std::ranges::none_of(whole.outputs, gives_as_much)) features.push_back(name);
    keeps_labels |= std::ranges::count(features, name) == 0 &&
                    std::ranges::count(shape, std::ssize(network.labels)) > 0;
  }
  network.features = std::move(features);
  if (!keeps_labels) network.labels.clear();
  network.task = {};
  network.build = [own = network.build, names](const std::vector<Shape>& shapes) {
    return cut_off_at(own(shapes), names);
  };
  return network;
}

}  // namespace refcnn

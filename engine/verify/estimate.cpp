#include "verify/estimate.hpp"

#include <algorithm>

namespace refcnn::verify {
namespace {

/// In the units of Replay::work_of(). Packing the weights costs about as much as running them.
double quick_work_of(const Graph& graph, const Node& node, bool edited) {
  return 5e4 + double(flops_of(graph, node)) / 12 +
         (edited ? 80 : 15) * double(parameters_of(node)) + 4 * double(element_count(node.shape));
}

/// The layers that a hypothesis changes, with the values that they read as its inputs.
class ChangedGraph {
 public:
  ChangedGraph(const Replay& replay, const Outcome& plain) : replay_(replay), plain_(plain) {}

  bool has(NodeId id) const { return changed_.contains(id); }

  void add(NodeId id, const PortLayer& layer) {
    if (layer.given != nullptr) {
      Array input = prepared(*layer.given, layer.preparation);
      input.element = layer.node->element;
      changed_[id] = feed(input);
      return;
    }
    std::vector<NodeId> read = layer.node->inputs;
    if (layer.only_input) read = {read[*layer.only_input]};
    for (NodeId& operand : read) {
      if (!has(operand) && !fed_.contains(operand)) {
        fed_[operand] = feed(replay_.value_of(operand, plain_));
      }
      operand = (has(operand) ? changed_ : fed_).at(operand);
    }
    for (Op& op : layer.ops()) read = {add_op(std::move(op), read)};
    changed_[id] = read[0];
  }

  Array run(const QuickRun& quick, NodeId output) {
    builder_.add_output("output", changed_.at(output));
    return Array(quick(builder_.finish(), inputs_));
  }

 private:
  NodeId add_op(Op op, std::vector<NodeId> operands = {}) {
    return builder_.add(std::to_string(count_++), std::move(op), std::move(operands));
  }

  NodeId feed(const Array& value) {
    if (value.element.is_real()) {
      inputs_.emplace_back(value.shape,
                           std::vector<float>(value.values.begin(), value.values.end()));
    } else {
      inputs_.push_back(to_tensor(value));
    }
    return add_op(Input{value.shape, value.element});
  }

  const Replay& replay_;
  const Outcome& plain_;
  GraphBuilder builder_;
  int count_ = 0;
  std::vector<Tensor> inputs_;
  /// From the model's nodes to this graph's.
  std::map<NodeId, NodeId> changed_, fed_;
};

}  // namespace

Array estimate(const QuickRun& run, const Replay& replay, const Segment& segment,
               const Hypothesis& hypothesis, const Outcome& plain, double& work) {
  ChangedGraph graph(replay, plain);
  for (const NodeId id : segment) {
    const Node& node = replay.graph().nodes[id];
    const bool edited = edits(hypothesis, id);
    const auto is_changed = [&](NodeId input) { return graph.has(input); };
    if (!edited && std::none_of(node.inputs.begin(), node.inputs.end(), is_changed)) continue;
    graph.add(id, replay.layer(id, hypothesis));
    work += node.inputs.empty() ? replay.work_of(id) : quick_work_of(replay.graph(), node, edited);
  }
  return graph.has(segment.back()) ? graph.run(run, segment.back()) : plain.result();
}

}  // namespace refcnn::verify

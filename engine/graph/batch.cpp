#include "graph/batch.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace refcnn {
namespace {

/// The batch axis of a tensor that is the same for every sample.
constexpr int64_t kShared = -1;

/// Follows the samples through one layer. They are the outermost factor of a tensor's batch axis.
/// Each call adapts the op to the new batch size and gives its output's batch axis.
struct BatchRule {
  std::vector<Shape> inputs;
  Shape axes;
  Shape output;
  int64_t from, to;

  void require(bool independent) const {
    if (!independent) fail("it does not treat the samples of a batch independently");
  }

  int64_t broadcast_axis() const {
    const auto shift = [&](size_t i) { return std::ssize(output) - std::ssize(inputs[i]); };
    const auto is_batched = [](int64_t axis) { return axis != kShared; };
    const size_t lead = std::find_if(axes.begin(), axes.end(), is_batched) - axes.begin();
    const int64_t axis = axes[lead] + shift(lead);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const int64_t own = axis - shift(i);
      require(axes[i] == kShared ? own < 0 || inputs[i][own] == 1
                                 : axes[i] == own && inputs[i][own] == output[axis]);
    }
    return axis;
  }

  /// What follows from the op's traits. The overloads below are for ops that move axes, or that
  /// hold the batch size among their attributes.
  template <class T>
  int64_t operator()(T& op) const {
    if constexpr (T::kTraits.role == Role::kMoves || T::kTraits.role == Role::kCombines) {
      const auto rank = std::ssize(inputs[0]);
      require(std::count(axes.begin(), axes.end(), axes[0]) == std::ssize(axes) &&
              !op.mixes(axes[0], rank));
      int64_t axis = axes[0];
      // Where the output has fewer axes, those that were mixed are gone.
      for (int64_t i = 0; std::ssize(output) < rank && i < axes[0]; ++i) axis -= op.mixes(i, rank);
      return axis;
    } else {
      return broadcast_axis();
    }
  }

  int64_t operator()(MatMul& /*op*/) const {
    const int64_t rows = std::ssize(output) - 2;
    if (axes[1] == kShared && axes[0] == std::ssize(inputs[0]) - 2) return rows;
    const int64_t axis = broadcast_axis();
    require(axis < rows);
    return axis;
  }

  int64_t operator()(Resize& op) const {
    if (op.size.size() == output.size()) op.size[0] = output[0] / from * to;
    require(axes[0] == 0 && inputs[0][0] == output[0] &&
            (op.scale_factor.size() < output.size() || op.scale_factor[0] == 1));
    return 0;
  }

  int64_t operator()(Reshape& op) const {
    const int64_t outer = element_count(inputs[0], 0, axes[0]);
    int64_t axis = 0;
    while (axis < std::ssize(output) &&
           (element_count(output, 0, axis) != outer || output[axis] % from != 0)) {
      ++axis;
    }
    require(axis < std::ssize(output));
    op = {Reshape::kReshape, output};
    op.shape[axis] = output[axis] / from * to;
    return axis;
  }

  int64_t operator()(Permute& op) const {
    return std::find(op.dims.begin(), op.dims.end(), axes[0]) - op.dims.begin();
  }
};

}  // namespace

Graph with_batch(const Graph& graph, int64_t batch, const Limits& limits) {
  const auto samples_of = [&](NodeId id) {
    if (graph.nodes[id].shape.empty()) fail("'{}' has no batch axis", graph.nodes[id].name);
    return graph.nodes[id].shape[0];
  };
  if (graph.inputs.empty()) fail("the model has no input");
  const int64_t from = samples_of(graph.inputs[0]);

  GraphBuilder builder(limits);
  Shape axes(graph.nodes.size(), kShared);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    Op op = node.op;
    BatchRule rule{graph.input_shapes(node), {}, node.shape, from, batch};
    for (const NodeId input : node.inputs) rule.axes.push_back(axes[input]);
    if (auto* input = std::get_if<Input>(&op)) {
      if (samples_of(id) != from) fail("the inputs differ in their first axis");
      input->shape[0] = batch;
      axes[id] = 0;
    } else if (std::count(rule.axes.begin(), rule.axes.end(), kShared) < std::ssize(rule.axes)) {
      axes[id] = within(fmt::format("layer '{}' ({})", node.name, op_name(op)),
                        [&] { return std::visit(rule, op); });
    }
    builder.set_source_order(builder.add(node.name, std::move(op), node.inputs), node.source_order);
  }
  for (const GraphOutput& output : graph.outputs) {
    if (axes[output.node] != 0) fail("output '{}' does not start with the batch axis", output.name);
    builder.add_output(output.name, output.node);
  }
  Graph result = builder.finish();
  result.aliases = graph.aliases;
  return result;
}

}  // namespace refcnn

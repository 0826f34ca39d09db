// Makes a graph by carrying out a foreign program's operations on stand-ins for its tensors.
// Whatever depends on no input is computed on the spot, and rounded as the source would.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "models/import/value.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

class Tracer {
 public:
  /// Folding may make as many bytes as a file of `file_size` may grow to.
  Tracer(const Limits& limits, size_t file_size);

  /// An input in a small floating-point type is taken as float32: such a model was made small as a
  /// whole, to be fast, and the reference for it is the unrounded network.
  Value input(const std::string& name, const Shape& shape, DType dtype,
              std::optional<Quantization> quantization = {});
  /// The op's axes are the source's. Its inputs must have the types that it takes.
  Value apply(Op op, const std::vector<Value>& inputs);
  /// For a source that keeps its channels last: `op` sees them on axis 1, as the graph's
  /// convolutions and pools do. The result stays in that order until something needs another.
  Value apply_channels_last(Op op, const Value& x);
  /// Counts elements that an importer is about to make by itself.
  void spend(int64_t elements);

  /// Nodes from now on that get no name of their own are called `label`.op.
  void begin(std::string label) { label_ = std::move(label); }
  /// The node that the next operation will start at.
  NodeId next_node() const { return static_cast<NodeId>(nodes_.size()); }
  /// Its op is resolved, and is in the graph's order of axes. Valid until the next operation.
  const Node& node(NodeId id) const { return nodes_.at(id); }
  /// Where names clash, a firm one is kept, and the others get @1, @2 and so on in order.
  void name(NodeId node, std::string name, bool firm);

  /// Leaves out what no output depends on.
  Graph finish(const std::vector<std::pair<std::string, Value>>& outputs);
  /// After finish(): the node's name in the graph, or nothing where it was left out.
  const std::string& final_name(NodeId node) const { return nodes_.at(node).name; }

 private:
  enum class Claim { kFirm, kLoose, kNone };

  NodeId push(Op op, std::vector<NodeId> inputs, Shape shape);
  Value apply_plain(Op op, const std::vector<Value>& inputs);
  Value apply_reordered(Op op, const std::vector<Value>& inputs, const Shape& order);
  /// The value as a node with this `source_order` holds it.
  Value stored_in(Value value, const Shape& order);
  Value seen_in(Value stored, const Shape& order);
  NodeId node_of(const Value& value);
  /// Gives `result`, which has its shape and type, its elements.
  Value fold(const Op& op, const std::vector<Value>& inputs, Value result);
  void settle_names(const std::vector<bool>& live);

  Limits limits_;
  double elements_left_;
  std::string label_;
  std::vector<Node> nodes_;
  std::vector<Claim> claims_;
  std::map<std::string, NodeId> stored_constants_;
  /// The Permute that was made of a node, for the next layer that needs the same.
  std::map<std::pair<NodeId, Shape>, Value> permuted_;
};

/// Throws where there are any: for each operator, the layers that use it.
void refuse_unsupported(const std::map<std::string, std::vector<std::string>>& operators);

}  // namespace refcnn

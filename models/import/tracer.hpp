// Makes a graph by carrying out a foreign program's operations on stand-ins for its tensors.
// Whatever depends on no input is computed on the spot, in float64.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

/// A constant, or the output of a node. Only a constant can be empty.
struct Value {
  Value() = default;
  explicit Value(Weight weight);
  explicit Value(Tensor tensor) : Value(Weight{std::move(tensor), {}}) {}

  static Value real(double number);
  static Value whole(int64_t number) { return wholes({}, {number}); }
  static Value wholes(Shape shape, Shape numbers);

  bool is_constant() const { return node < 0; }
  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return element_count(shape); }
  /// The size of an axis, which may count from the end.
  int64_t size(int64_t axis) const;

  /// Each throws where the value is not a constant, or for the last two, not a single number.
  const Weight& weight() const;
  Shape integers() const;
  std::vector<double> reals() const;
  int64_t integer() const;
  double number() const;

  Shape shape = {0};
  NodeId node = -1;
  Weight constant;
  bool is_integer = false;
  /// The matrix that this one is the transpose of, so that transposing it back copies nothing.
  std::shared_ptr<const Weight> transposed;
};

class Tracer {
 public:
  /// Folding may make as many bytes as a file of `file_size` may grow to.
  Tracer(const Limits& limits, size_t file_size);

  Value input(const std::string& name, const Shape& shape, bool is_integer = false);
  Value apply(Op op, const std::vector<Value>& inputs);
  /// Counts elements that an importer is about to make by itself.
  void spend(int64_t elements);

  /// Nodes from now on that get no name of their own are called `label`.op.
  void begin(std::string label) { label_ = std::move(label); }
  /// The node that the next operation will start at.
  NodeId next_node() const { return static_cast<NodeId>(nodes_.size()); }
  /// Where names clash, a firm one is kept, and the others get @1, @2 and so on in order.
  void name(NodeId node, std::string name, bool firm);

  /// Leaves out what no output depends on.
  Graph finish(const std::vector<std::pair<std::string, Value>>& outputs);
  /// After finish(): the node's name in the graph, or nothing where it was left out.
  const std::string& final_name(NodeId node) const { return nodes_.at(node).name; }

 private:
  enum class Claim { kFirm, kLoose, kNone };

  NodeId push(Op op, std::vector<NodeId> inputs, Shape shape);
  NodeId node_of(const Value& value);
  Value fold(const Op& op, const std::vector<Value>& inputs, const Shape& shape);
  void settle_names(const std::vector<bool>& live);

  Limits limits_;
  double elements_left_;
  std::string label_;
  std::vector<Node> nodes_;
  std::vector<Claim> claims_;
  std::map<std::string, NodeId> stored_constants_;
};

/// Throws where there are any: for each operator, the layers that use it.
void refuse_unsupported(const std::map<std::string, std::vector<std::string>>& operators);

}  // namespace refcnn

// A network with concrete shapes, and the one way to make it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/ops.hpp"
#include "refcnn/limits.hpp"

namespace refcnn {

/// An index into Graph::nodes.
using NodeId = int;

/// One layer and its one output, which is never empty.
struct Node {
  std::string name;
  Op op;
  std::vector<NodeId> inputs;
  Shape shape;
  ElementType element;
  /// The axis that holds a map's channels, which GraphBuilder::finish() works out from the layers
  /// around it: 1 for a convolution's output, 3 for a TensorFlow model's picture. Empty for a value
  /// with fewer than three axes.
  std::optional<int64_t> channel_axis;
  /// Where the source framework orders this value's axes in another way than the graph does: its
  /// axis i is axis `source_order[i]` here. Empty for inputs and outputs, which keep their order.
  Shape source_order;

  ValueType type() const { return {shape, element}; }
};

struct GraphOutput {
  std::string name;
  NodeId node;
};

struct Graph {
  /// Each comes after those that it reads. Names are unique.
  std::vector<Node> nodes;
  std::vector<NodeId> inputs;
  std::vector<GraphOutput> outputs;
  /// Other names by which a trace may call a layer, each with the layer's own name.
  std::map<std::string, std::string, std::less<>> aliases;

  std::vector<Shape> input_shapes(const Node& node) const;
  std::vector<ElementType> input_types(const Node& node) const;
  /// For each node, how often other nodes and the outputs read it.
  std::vector<int> reader_counts() const;
  /// Throws unless there is one tensor of the right shape for each input.
  void require_inputs(const std::vector<Tensor>& tensors) const;
};

/// Checks each layer as it is added; an error names the layer.
class GraphBuilder {
 public:
  explicit GraphBuilder(const Limits& limits = {}) : limits_(limits) {}

  /// An Input op becomes the graph's next input.
  NodeId add(std::string name, Op op, std::vector<NodeId> inputs = {});
  void add_output(std::string name, NodeId node);
  void rename(NodeId node, std::string name);
  void set_source_order(NodeId id, Shape order);

  /// Valid until the next add().
  const Node& node(NodeId id) const { return graph_.nodes.at(id); }
  Shape shape(NodeId id) const { return node(id).shape; }
  std::optional<NodeId> find(std::string_view name) const;
  /// `name`, or the first of name@1, name@2, ... that no layer has.
  std::string unused_name(const std::string& name) const;

  Graph finish();

 private:
  Limits limits_;
  Graph graph_;
  std::map<std::string, NodeId, std::less<>> ids_;
};

/// Multiplications and additions of a convolution or matrix product; 0 for any other layer.
int64_t flops_of(const Graph& graph, const Node& node);

/// Elements of the layer's weights, without batch norm's statistics, as PyTorch counts them.
int64_t parameters_of(const Node& node);

}  // namespace refcnn

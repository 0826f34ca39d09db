// Seeded random graphs, for comparing a back end with the reference.
#pragma once

#include <random>

#include "graph/graph.hpp"

namespace refcnn::test {

/// Builds a graph from random choices. Weights are scaled so that values stay near 1.
class GraphMaker {
 public:
  explicit GraphMaker(unsigned seed) : random_(seed) {}

  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + int64_t(random_() % (high - low + 1)); }
  bool chance(int64_t percent) { return between(0, 99) < percent; }
  int64_t one_of(const Shape& choices) { return choices[between(0, std::ssize(choices) - 1)]; }
  Weight weight(const Shape& shape, float low = -1, float high = 1);

  NodeId add(Op op, std::vector<NodeId> inputs = {});
  NodeId input(const Shape& shape) { return add(Input{shape}); }
  Shape shape(NodeId id) const { return builder_.shape(id); }
  const Node& node(NodeId id) const { return builder_.node(id); }
  ElementType element(NodeId id) const { return builder_.node(id).element; }
  /// The ends of the type's range, small numbers, and numbers from all over it.
  Tensor integers(DType dtype, const Shape& shape);

  /// A square kernel, padded to keep the size at stride 1.
  NodeId conv(NodeId x, int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t groups = 1);
  NodeId batch_norm(NodeId x);
  NodeId activation(NodeId x);

  // Each of these adds a layer with every attribute drawn at random.
  NodeId any_conv(NodeId x);
  NodeId any_conv_transpose(NodeId x);
  NodeId any_pool(NodeId x);
  NodeId any_resize(NodeId x);
  NodeId any_movement(NodeId x);
  /// One or a few layers of any op, for `x` of rank 3 to 5. The result has the same rank.
  NodeId any_layer(NodeId x);

  Graph finish(const std::vector<NodeId>& outputs);

 private:
  NodeId any_arithmetic(NodeId x);
  NodeId any_norm(NodeId x);
  Shape each_axis(NodeId x, int64_t low, int64_t high, int64_t times = 1);

  std::mt19937 random_;
  GraphBuilder builder_;
};

/// A few layers of any kind; over many seeds, every op on every layout that another leaves.
Graph random_graph(unsigned seed);

/// Layers on integers, booleans and real numbers, each of which is an output. No real number in it
/// needs rounding, so every back end must give the very same values.
Graph random_typed_graph(unsigned seed);

/// Quantized layers of every kind, each of which is an output. Some scales are extreme.
Graph random_quantized_graph(unsigned seed);

/// Twenty pools and resizes of one input, side by side.
Graph random_resamplings(unsigned seed);

/// Of each input's own type.
std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed);

/// The layers and their shapes, for a failure's message.
std::string describe(const Graph& graph);

}  // namespace refcnn::test

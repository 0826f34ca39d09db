// A port's dumped tensors: which layer each belongs to, and how its elements are ordered.
#pragma once

#include "refcnn/checkpoint.hpp"
#include "verify/replay.hpp"

namespace refcnn::verify {

/// Whether the model's source keeps some values' axes in an order of its own.
bool has_source_orders(const Graph& graph);

struct Traced {
  Traced(Tensor values, const Node& layer, bool in_source_orders);

  Tensor tensor;
  const Node* node;
  /// The order of the layer's axes in a port that keeps its channels last.
  Shape last_axes;
  /// How to read it where its shape does not say.
  bool channels_last = false;
  /// Whether it holds only the layer's first values.
  bool is_cut = false;
  /// Whether it is an input that came with its height and width swapped, and is read as it lay.
  bool has_swapped_sizes = false;

  /// Its values in a layer of this shape; nothing where the sizes differ.
  std::optional<Array> as(const Shape& shape) const;
  /// For one that is cut: the whole layer, whose other values are the expected ones.
  Traced completed(const Array& expected) const;
  /// A value of it, with the noise of the digits that its file lost.
  NoisyValue with_noise(Array value, NodeId id) const;
};

using Trace = std::map<NodeId, Traced>;

/// The names under which a trace may hold the layers.
class LayerNames {
 public:
  explicit LayerNames(const Graph& graph);

  std::optional<NodeId> find(const std::string& name) const;
  /// "; did you mean ...?", or nothing.
  std::string suggestion_for(const std::string& name) const;

 private:
  std::map<std::string, NodeId> ids_;
};

/// Matches the names, and decides between channels first and last for the trace as a whole.
Trace align_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& tensors,
                  std::vector<std::string>& notes);

}  // namespace refcnn::verify

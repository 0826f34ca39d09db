// A port's dumped tensors: which layer each belongs to, and how its elements are ordered.
#pragma once

#include "refcnn/checkpoint.hpp"
#include "verify/replay.hpp"

namespace refcnn::verify {

struct Traced {
  Traced(Tensor values, const Graph& graph, NodeId id);

  Tensor tensor;
  const Node* node;
  /// The order of the layer's axes in a port that keeps its channels last.
  Shape last_axes;
  /// How to read it where its shape does not say.
  bool channels_last = false;

  /// Its values in a layer of this shape; nothing where the sizes differ.
  std::optional<Array> as(const Shape& shape) const;
  /// The same, with the noise of the digits that its file lost.
  NoisyValue with_noise(Array value, NodeId id) const;
};

using Trace = std::map<NodeId, Traced>;

/// The layer that a trace's name stands for.
std::optional<NodeId> traced_layer(const Graph& graph, std::string_view name);

/// Matches the names, and decides between channels first and last for the trace as a whole.
Trace align_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& tensors,
                  std::vector<std::string>& notes);

}  // namespace refcnn::verify

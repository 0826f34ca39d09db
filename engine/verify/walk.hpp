// One pass through the model in which a trace's tensors take the place of their layers' values.
#pragma once

#include "verify/likeness.hpp"

namespace refcnn::verify {

struct TraceEntry {
  std::string name;
  Tensor tensor;
  std::optional<NodeId> layer;
  /// Whether the user chose the layer.
  bool is_stated = false;
  /// Whether it holds integers whose step is still to be found, where its layer is a real one.
  bool is_unscaled = false;
  /// Whether that step must be a power of two, with no zero point.
  bool is_symmetric = false;
  /// Set where the values are known to lie on a grid.
  std::optional<double> step;

  /// Takes the place of a fitted step.
  std::optional<double> given_step;

  // What the last walk found.
  bool fits = false;
  /// For stored integers: the root mean square of what is left over, in steps.
  double steps_off = 0;
  Scaling scaling;
  /// Whether the model's own values lie on its grid, which then shows no format.
  bool has_natural_step = false;
};

/// A layer that a tensor without one may belong to, although their values differ.
struct Suspect {
  size_t entry;
  NodeId layer;
  double correlation;
};

struct Walk {
  /// The width of each node's values; 0 where they cannot be computed.
  std::vector<double> spans;
  /// Only at layers that no tensor which fits has shown to be right.
  std::vector<Suspect> suspects;
};

/// Gives a layer to each entry whose values fit one, and moves an entry that holds a fused layer's
/// values to the last of its steps.
Walk walk_through(const Graph& graph, const GivenInputs& inputs, std::vector<TraceEntry>& entries);

/// Inputs and probabilities have formats of their own, whatever the other layers have.
bool has_own_format(const Node& node);

Fitting fitting_of(const TraceEntry& entry, const Node& node);

/// For each node, the one that a port may fuse with it: its only reader, if that keeps its size and
/// is no more than a norm, an activation, an addition or a reshape. -1 where there is none.
std::vector<NodeId> fusable_readers(const Graph& graph);

}  // namespace refcnn::verify

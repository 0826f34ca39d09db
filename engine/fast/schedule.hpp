// Decides which fused layers run together as one step.
#pragma once

#include "fast/choose.hpp"
#include "fast/steps/banded.hpp"

namespace refcnn::fast {

/// What runs where `layer` stands in the order.
struct Task {
  const FusedLayer* layer;
  /// Set where `layer` ends a chain.
  std::optional<Chain> chain;
  /// Set where `layer` is a 1x1 convolution of x * gate, as after squeeze-and-excite.
  struct Gate {
    NodeId x, gate;
  };
  std::optional<Gate> gate;
  /// Set where `layer` is the activation of this GroupNorm.
  std::optional<NodeId> norm;
};

/// A layer that is computed as part of a later one has no task of its own.
std::vector<Task> schedule(const Graph& graph, const std::vector<FusedLayer>& layers,
                           const std::map<NodeId, ConvAlgorithm>& algorithms);

}  // namespace refcnn::fast

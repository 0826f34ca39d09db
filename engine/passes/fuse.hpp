// Groups layers that one kernel can compute together.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn {

/// The nodes from `head` to `last`, which compute
///
///     activation(head * scale + shift + residual)
///
/// for a Conv, ConvTranspose or Linear taken without its bias, and for a BatchNorm taken as its
/// input. These four always have a `scale` and a `shift` for each channel, folded in float64; only
/// the first three take a residual. A Binary takes an activation, and any other head stands alone,
/// as does any layer of integers.
struct FusedLayer {
  NodeId head;
  NodeId last;
  std::vector<double> scale, shift;
  std::optional<NodeId> residual;
  Unary activation;
  /// For a PRelu, each channel's slope, in place of the one of a leaky ReLU in `activation`.
  std::vector<double> slopes;
};

/// In an order in which they can run. Only the value of each one's `last` is read by others.
/// Only the heads in `sloped` take in a PRelu.
std::vector<FusedLayer> fuse(const Graph& graph, const std::set<NodeId>& sloped = {});

/// The axis that `scale` and `shift` go along: the last for a Linear, and else the second.
int64_t channel_axis(const Node& head);

}  // namespace refcnn

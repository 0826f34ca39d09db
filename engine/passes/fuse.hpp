// Groups layers that one kernel can compute together.
#pragma once

#include <optional>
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
};

/// In an order in which they can run. Only the value of each one's `last` is read by others.
std::vector<FusedLayer> fuse(const Graph& graph);

/// The axis that `scale` and `shift` go along: the last for a Linear, and else the second.
int64_t channel_axis(const Node& head);

}  // namespace refcnn

// Telling which axis of each value holds its channels.
#pragma once

#include "graph/graph.hpp"

namespace refcnn {

/// Sets Node::channel_axis. Convolutions, pools and norms show where their channels are, and that
/// is followed through the other layers in both directions.
void find_channel_axes(Graph& graph);

}  // namespace refcnn

// Telling a user who gave a size that a network cannot take which one it can.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// As build_graph(), but its error names the nearest sizes that work, if a short search finds some.
Graph graph_or_nearest_size(const Network& network, const std::vector<Shape>& input_shapes);

}  // namespace refcnn

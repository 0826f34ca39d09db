// Cutting a network off at some of its layers.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// The network whose outputs are these outputs or layers, in their source's axis order. It has no
/// task, and keeps its labels only where one of them still has a score for each.
Network with_chosen_layers(Network network, const std::vector<std::string>& names);

}  // namespace refcnn

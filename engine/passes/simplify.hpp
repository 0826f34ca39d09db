// Rewrites that give the same outputs from fewer or cheaper layers.
#pragma once

#include "graph/graph.hpp"

namespace refcnn {

/// Drops unused layers and those that change nothing, and recognises what exporters spell out:
/// SiLU, hardswish, GELU, channel shuffles, and padding before a convolution. A
/// layer that replaces several has the name of the last. Constants must match to the rounding of
/// `precision`.
Graph simplify(Graph graph, DType precision = DType::kFloat32);

}  // namespace refcnn

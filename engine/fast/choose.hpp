// The one place that decides how each convolution is computed, from shapes and costs alone.
#pragma once

#include <map>

#include "fast/kernels/kernels.hpp"
#include "fast/plan.hpp"

namespace refcnn::fast {

/// The algorithm of every Conv in the graph.
std::map<NodeId, ConvAlgorithm> choose_algorithms(const Graph& graph, const Kernels& kernels,
                                                  std::optional<ConvAlgorithm> forced);

}  // namespace refcnn::fast

// Turns a graph into steps.
#pragma once

#include "fast/program.hpp"

namespace refcnn::fast {

Program lower_graph(const Graph& graph, const Kernels& kernels,
                    std::optional<ConvAlgorithm> forced);

}  // namespace refcnn::fast

// Turns a graph into steps.
#pragma once

#include "fast/program.hpp"

namespace refcnn::fast {

Program lower_graph(const Graph& graph, const Kernels& kernels, const PlanOptions& options);

}  // namespace refcnn::fast

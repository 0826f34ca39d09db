// One of a run's outputs, as the tasks read it.
#pragma once

#include "graph/graph.hpp"
#include "refcnn/detect.hpp"

namespace refcnn {

/// The real numbers of output `index`. Throws unless it is one sample, with no NaN in it.
Tensor task_output(const Graph& graph, const std::vector<Tensor>& outputs, size_t index);

void require_pixels_in(const Framing& framing);

}  // namespace refcnn

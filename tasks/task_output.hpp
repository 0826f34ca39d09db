// One of a run's outputs, as the tasks read it.
#pragma once

#include "models/network.hpp"
#include "refcnn/detect.hpp"

namespace refcnn {

/// The real numbers of output `index`. Throws unless it is one sample, with no NaN in it.
Tensor task_output(const Graph& graph, const std::vector<Tensor>& outputs, size_t index);

/// Of a segmenter's output, whose shape is `shape` in this run.
bool has_channels_last(const Node& map, const Shape& shape);

/// Throws where the labels or the confidence cannot suit the outputs of the network's task, if it
/// has one.
void require_fitting_task(const Network& network, const Graph& graph);

void require_pixels_in(const Framing& framing);

}  // namespace refcnn

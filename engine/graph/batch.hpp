// Changing the batch size of a finished graph.
#pragma once

#include "graph/graph.hpp"

namespace refcnn {

/// The same network for `batch` samples along the first axis of every input and output. Throws,
/// naming the layer, where the samples are not independent of each other.
Graph with_batch(const Graph& graph, int64_t batch, const Limits& limits = {});

}  // namespace refcnn

// The constants of a graph, as someone who ports it by hand needs them.
#pragma once

#include "graph/graph.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

/// The weights that the layers use, in the graph's own OIHW order or else in `order`. Each has its
/// key in the file, or LAYER.FIELD where it has none.
Checkpoint graph_weights(const Graph& graph, std::optional<KernelOrder> order);

/// Reorders what the graph uses as the kernel of a convolution of any rank, and every other tensor
/// of rank 4.
Checkpoint with_kernel_order(const Checkpoint& tensors, const Graph& graph, KernelOrder order);

/// Adds each quantized layer's multipliers, shifts, zero points and bounds, as LAYER.NAME.
void add_integer_constants(Checkpoint& tensors, const Graph& graph);

}  // namespace refcnn

// The reference back end: each op as its definition reads, in float64.
#pragma once

#include <functional>
#include <vector>

#include "graph/graph.hpp"
#include "reference/array.hpp"

namespace refcnn {

/// One resolved op, whose output has `shape`.
Array evaluate(const Op& op, const std::vector<const Array*>& inputs, const Shape& shape);

/// Is shown each layer's output, inputs included, in the graph's order.
using LayerObserver = std::function<void(const Node&, const Array&)>;

/// The graph's outputs: real numbers in float64, and others in their own type.
std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs,
                                  const LayerObserver& observe = {});

}  // namespace refcnn

// Tools that edit ONNX files leave nodes out of order, and nodes that nothing reads.
#pragma once

#include "loaders/onnx.hpp"

namespace refcnn {

/// Keeps the nodes that the outputs depend on, each after those that it reads and otherwise in the
/// file's order; in subgraphs too. Throws where nodes read each other in a circle.
void put_in_order(OnnxGraph& graph);

}  // namespace refcnn

// The body of the emitted function: every layer in order.
#pragma once

#include "emit/writer.hpp"
#include "graph/graph.hpp"

namespace refcnn::emit {

/// The function's parameter for each input and output, in that order.
std::vector<CTensor> parameters_of(const Graph& graph);

/// `trace_macro` guards the statements that dump each layer.
Writer::Code write_function(const Graph& graph, DType dtype, const std::string& trace_macro);

}  // namespace refcnn::emit

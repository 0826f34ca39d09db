// Finding how a fixed-point port rounded its weights, so that only its outputs' rounding is left.
#pragma once

#include "verify/trace.hpp"

namespace refcnn::verify {

/// The model with the port's own weights, in the layers where the trace shows how they were made.
/// `format` then allows nothing more for those.
Graph with_port_weights(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                        NumberFormat& format);

}  // namespace refcnn::verify

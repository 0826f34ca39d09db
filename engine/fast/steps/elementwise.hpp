// Activations and arithmetic that were not fused into another step.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Computes the layer `id` from one to three operands, which broadcast to its shape.
void add_elementwise(ProgramBuilder& builder, NodeId id, ElementwiseCall::Function function,
                     std::vector<View> operands, const Unary& activation);

}  // namespace refcnn::fast

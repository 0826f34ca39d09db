// Group, instance and layer norms.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// `last` is the GroupNorm `id` itself, or a Unary or a PRelu that is its only reader.
void add_group_norm(ProgramBuilder& builder, NodeId id, NodeId last);
void add_layer_norm(ProgramBuilder& builder, NodeId id);

}  // namespace refcnn::fast

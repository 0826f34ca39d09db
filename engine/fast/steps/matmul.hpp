// The product of two computed tensors, as in attention.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

void add_matmul(ProgramBuilder& builder, NodeId id);

}  // namespace refcnn::fast

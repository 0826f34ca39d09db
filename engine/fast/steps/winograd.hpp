// 3x3 convolution with fewer multiplications.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Computes the layer's Conv as F(m x m, 3 x 3), where m is 2 or 4.
void add_winograd(ProgramBuilder& builder, const FusedLayer& layer, int m);

}  // namespace refcnn::fast

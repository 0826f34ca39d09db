// 3x3 convolution with fewer multiplications.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

WinogradForm winograd_form(const Conv& conv, ConvAlgorithm algorithm);

/// Computes the layer's Conv by one of the Winograd algorithms.
void add_winograd(ProgramBuilder& builder, const FusedLayer& layer, ConvAlgorithm algorithm);

}  // namespace refcnn::fast

// A convolution with too few outputs to fill a vector, such as the last one of a network that makes
// pictures. Its vectors hold neighbouring pixels.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Whether that is possible for the node, and faster than the GEMM kernel.
bool suits_planes(const Node& conv, const Kernels& kernels);

void add_planar_conv(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

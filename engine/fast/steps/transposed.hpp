// Transposed convolution. The outputs at one offset within the stride form a phase, which is an
// ordinary convolution with some of the taps. Nothing is multiplied by the zeros that upsampling
// would insert.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

void add_conv_transpose(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

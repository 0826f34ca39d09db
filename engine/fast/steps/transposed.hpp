// Transposed convolution. The outputs at one offset within the stride form a phase, which is an
// ordinary convolution with some of the taps. Nothing is multiplied by the zeros that upsampling
// would insert.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// The input position that output position `phase + stride * q` reads through a tap is q + shift.
struct PhaseTap {
  int64_t tap, shift;
};

/// The first output of each phase.
std::vector<Shape> phases_of(const ConvTranspose& op, const Shape& out);
/// The taps of a phase on one spatial axis. Their shifts fall in even steps.
std::vector<PhaseTap> phase_taps(const ConvTranspose& op, int64_t axis, int64_t phase);
View phase_in(View out, const ConvTranspose& op, const Shape& phase);

void add_conv_transpose(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

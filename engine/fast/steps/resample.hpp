// Pooling and resizing.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Computes the layer `id` as the weighted sum, or the largest, of each axis's taps.
void add_resample(ProgramBuilder& builder, NodeId id, const std::vector<Taps>& taps, bool largest);

}  // namespace refcnn::fast

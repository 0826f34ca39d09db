// Choosing what a trace's stored integers stand for, where fitting each layer alone would mislead.
#pragma once

#include "verify/walk.hpp"

namespace refcnn::verify {

Tensor scaled(const Tensor& stored, const Scaling& scaling);

/// `entries` are as a walk left them. True where they need another.
bool settle_scales(const Graph& graph, const GivenInputs& inputs, std::vector<TraceEntry>& entries);

}  // namespace refcnn::verify

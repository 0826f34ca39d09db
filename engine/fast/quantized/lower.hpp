// The steps for quantized layers. Those that only move or compare stored integers need none.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

bool is_quantized_layer(const Graph& graph, const Node& node);
void add_quantized(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

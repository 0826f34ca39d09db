// Convolutions and linear layers as products.
#pragma once

#include "fast/steps/product.hpp"

namespace refcnn::fast {

/// The float32 weights of a Conv or a Linear. They point into `storage`.
Filters filters_of(const Op& op, const FusedLayer& layer, Tensor& storage);

/// The layer's Conv as a product over `input`, which has its padding already.
Product conv_product(ProgramBuilder& builder, const FusedLayer& layer, Channels input);
/// The same on the value of the node `input`, after a step that pads it where that is needed.
Product conv_product(ProgramBuilder& builder, const FusedLayer& layer, NodeId input);

/// Allocates the layer's value, and readies its residual.
Destination destination_of(ProgramBuilder& builder, const FusedLayer& layer);

void add_linear(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

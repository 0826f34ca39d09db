// The C statements of layers that compute on quantized values.
#pragma once

#include "emit/layers.hpp"
#include "emit/loops.hpp"

namespace refcnn::emit {

/// Whether each element of the layer's quantized result is a formula of its inputs' elements.
bool has_quantized_formula(const Node& node);

/// For such a layer, and for one that gives the real numbers of a quantized value.
Formula quantized_formula(Writer& writer, const Graph& graph, const Node& node);

/// As write_layer(). Empty for a layer that is the same for any integers, such as a slice.
std::optional<CTensor> write_quantized_layer(Writer& writer, const Graph& graph, const Node& node,
                                             const std::vector<Operand>& inputs);

}  // namespace refcnn::emit

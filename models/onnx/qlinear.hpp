// ONNX's operators on quantized tensors, such as QLinearConv, spelled as its other form.
#pragma once

#include "loaders/onnx.hpp"

namespace refcnn {

/// Replaces each by its real operator between DequantizeLinear and QuantizeLinear.
void expand_qlinear_operators(OnnxGraph& graph);

std::vector<std::string> qlinear_operator_names();

}  // namespace refcnn

// Operators outside today's standard: what ONNX Runtime's optimizer fuses, and the experimental
// ones that the Core ML converter wrote.
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

/// `parameters` are the activation's own attributes, in the order of its definition.
Value activated(OnnxCall& call, const Value& x, std::vector<double> parameters) {
  static const std::map<std::string, Unary::Kind> kinds = {{"Clip", Unary::kClamp},
                                                           {"Elu", Unary::kElu},
                                                           {"HardSigmoid", Unary::kHardSigmoid},
                                                           {"HardSwish", Unary::kHardSwish},
                                                           {"LeakyRelu", Unary::kLeakyRelu},
                                                           {"Relu", Unary::kRelu},
                                                           {"Selu", Unary::kSelu},
                                                           {"Sigmoid", Unary::kSigmoid},
                                                           {"Softplus", Unary::kSoftplus},
                                                           {"Tanh", Unary::kTanh}};
  const std::string name = call.text("activation", "");
  if (name.empty()) return x;
  if (!kinds.contains(name)) fail("the activation '{}' is not supported", name);
  Unary op = make_unary(kinds.at(name));
  if (op.kind == Unary::kHardSigmoid) op = {op.kind, 0.2, 0.5};
  if (!parameters.empty()) op.alpha = parameters[0];
  if (parameters.size() > 1) op.beta = parameters[1];
  return call.math.apply(op.kind == Unary::kClamp ? clamp_between(op.alpha, op.beta) : op, {x});
}

Value fused_conv(OnnxCall& call) {
  const Value y = onnx_conv(call);
  return activated(call, call.has(3) ? call.math.add(y, call[3]) : y,
                   call.reals("activation_params"));
}

Value fused_gemm(OnnxCall& call) {
  std::vector<double> parameters = call.reals("activation_alpha");
  for (const char* name : {"activation_beta", "activation_gamma"}) {
    for (const double value : call.reals(name)) {
      if (parameters.size() != 1) fail("'{}' comes without 'activation_alpha'", name);
      parameters.push_back(value);
    }
  }
  return activated(call, onnx_gemm(call), parameters);
}

Value fused_matmul(OnnxCall& call) {
  if (call.integer("transBatchA", 0) != 0 || call.integer("transBatchB", 0) != 0)
    fail("transposed batch axes are not supported");
  const auto operand = [&](size_t input, const char* flag) {
    const bool turns = call.integer(flag, 0) != 0 && call[input].rank() > 1;
    return turns ? call.math.transpose(call[input], -1, -2) : call[input];
  };
  const Value a = operand(0, "transA"), b = operand(1, "transB");
  return call.math.scaled(call.math.matmul(a, b), call.real("alpha", 1));
}

Value quick_gelu(OnnxCall& call) {
  Algebra& math = call.math;
  const double alpha = call.real("alpha", 1.702);
  if (alpha == 1) return math.unary(Unary::kSilu, call[0]);
  return math.mul(call[0], math.unary(Unary::kSigmoid, math.scaled(call[0], alpha)));
}

template <Unary::Kind kKind>
Value biased_gelu(OnnxCall& call) {
  return call.math.unary(kKind, call.has(1) ? call.math.add(call[0], call[1]) : call[0]);
}

Value skip_layer_norm(OnnxCall& call) {
  Algebra& math = call.math;
  const Value sum = math.add(call.has(4) ? math.add(call[0], call[4]) : call[0], call[1]);
  const std::vector<std::string>& outputs = call.node.outputs;
  if (outputs.size() == 4 && outputs[1].empty() && outputs[2].empty())
    call.more_outputs = {{}, {}, sum};
  return math.apply(LayerNorm{call.weight(2), call.weight(3), -1, call.real("epsilon", 1e-12)},
                    {sum});
}

Value affine(OnnxCall& call) {
  return call.math.shifted(call.math.scaled(call[0], call.real("alpha", 1)), call.real("beta", 0));
}

/// alpha f(beta x).
template <Unary::Kind kKind>
Value stretched(OnnxCall& call) {
  Algebra& math = call.math;
  return math.scaled(math.unary(kKind, math.scaled(call[0], call.real("beta", 1))),
                     call.real("alpha", 1));
}

Value image_scaler(OnnxCall& call) {
  const Value scaled = call.math.scaled(call[0], call.real("scale", 1));
  const std::vector<double> bias = call.reals("bias");
  if (bias.empty()) return scaled;
  return call.math.add(scaled, Value(Tensor({std::ssize(bias), 1, 1}, bias).cast(DType::kFloat32)));
}

/// `border` is left, top, right and bottom; `scale`, where it is given, is the size that is kept.
Value crop(OnnxCall& call) {
  const Shape border = call.integers("border"), size = call.integers("scale");
  if (border.size() != 4 || (!size.empty() && size.size() != 2))
    fail("it needs four borders, and two sizes or none");
  Value x = call[0];
  for (const int64_t axis : {2, 3}) {
    const int64_t start = border[3 - axis], whole = x.size(axis);
    const int64_t given = size.empty() ? border[5 - axis] : size[axis - 2];
    if (start < 0 || start > whole || given < 0 || given > whole - start)
      fail("it crops more than {} has", shape_text(call[0].shape));
    x = call.math.slice(x, axis, start, size.empty() ? whole - given : start + given);
  }
  return x;
}

/// Its names have become the model's labels.
Value zip_map(OnnxCall& call) {
  for (const char* name : {"classlabels_strings", "classlabels_int64s"}) call.attribute(name);
  return call.apply(make_unary(Unary::kIdentity));
}

}  // namespace

OnnxOperators onnx_vendor_operators() {
  return {
      {"Affine", affine},
      {"Crop", crop},
      {"ImageScaler", image_scaler},
      {"ParametricSoftplus", stretched<Unary::kSoftplus>},
      {"ScaledTanh", stretched<Unary::kTanh>},
      {"ai.onnx.ml.ZipMap", zip_map},
      {"com.microsoft.BiasGelu", biased_gelu<Unary::kGelu>},
      {"com.microsoft.FastGelu", biased_gelu<Unary::kGeluTanh>},
      {"com.microsoft.FusedConv", fused_conv},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", biased_gelu<Unary::kGelu>},
      {"com.microsoft.QuickGelu", quick_gelu},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
  };
}

}  // namespace refcnn

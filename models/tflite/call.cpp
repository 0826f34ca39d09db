#include "models/tflite/call.hpp"

#include <algorithm>
#include <cmath>
#include "graph/quantized.hpp"

namespace refcnn::tflite {

const Value& Call::operator[](size_t input) const {
  if (!has(input)) fail("it lacks input {}", input);
  return *inputs_[input];
}

std::vector<Value> Call::all_inputs() const {
  std::vector<Value> values = {(*this)[0]};
  for (size_t i = 1; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

const TfliteTensor& Call::stated(size_t input) const {
  if (!has(input)) fail("it lacks input {}", input);
  return model_.tensors[op.inputs[input]];
}

Tensor Call::real_constant(size_t input) const {
  const Tensor& stored = (*this)[input].weight().tensor;
  if ((*this)[input].is_real()) return stored;
  const TfliteTensor& tensor = stated(input);
  if (tensor.scales.empty() || tensor.shape != stored.shape())
    fail("'{}' holds integers with no scale", tensor.name);
  math.spend(stored.size());
  const size_t inner =
      tensor.scales.size() > 1 ? strides_of(tensor.shape)[tensor.quantized_axis] : 1;
  std::vector<float> values = stored.to_vector<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i / inner % tensor.scales.size();
    values[i] =
        (values[i] - static_cast<float>(tensor.zero_points[channel])) * tensor.scales[channel];
  }
  return {tensor.shape, std::move(values)};
}

Value Call::activated(const Value& x, const std::optional<Unary>& activation) const {
  if (!activation) return x;
  if (!x.quantization) return math.unary(*activation, x);
  const Requantization bounds = requantization(activation);
  return math.apply(Unary{Unary::kClamp, double(bounds.low()), double(bounds.high())}, {x});
}

Requantization Call::requantization(const std::optional<Unary>& activation) const {
  const ElementType type = element_of(stated_output());
  if (!type.quantization) fail("it works on quantized values, but its output has no scale");
  Requantization result{type.dtype, *type.quantization};
  // TFLite Micro defines the int8 kernels, and LiteRT, which alone has them, the uint8 ones.
  result.float32_scales = type.dtype == DType::kUInt8;
  if (!activation) return result;
  const bool is_clamp = activation->kind == Unary::kClamp;
  const double greatest = is_clamp                            ? activation->beta
                          : activation->kind == Unary::kRelu6 ? 6
                                                              : HUGE_VAL;
  const std::int32_t low = quantized(is_clamp ? float(activation->alpha) : 0, result);
  result.max = quantized(float(greatest), result);
  result.min = low;
  return result;
}

ElementType element_of(const TfliteTensor& tensor) {
  const bool holds_bytes = tensor.dtype == DType::kInt8 || tensor.dtype == DType::kUInt8;
  if (!holds_bytes || tensor.scales.size() != 1 || tensor.scales[0] == 0)
    return element_type(tensor.dtype);
  const auto zero_point =
      static_cast<std::int32_t>(std::clamp<int64_t>(tensor.zero_points[0], INT32_MIN, INT32_MAX));
  return within("tensor '" + tensor.name + "'", [&] {
    return ElementType(checked({tensor.dtype, Quantization{tensor.scales[0], zero_point}}));
  });
}

Quantization required_quantization(const Value& x) {
  if (!x.quantization) fail("it works on quantized values, but an input has no scale");
  return *x.quantization;
}

Value relabelled(Algebra& math, const Value& x, const std::optional<Quantization>& quantization) {
  if (x.quantization == quantization) return x;
  const Value stored = math.stored_integers(x);
  return quantization ? math.quantize(stored, {x.dtype, *quantization}) : stored;
}

std::optional<Unary> Call::activation_of(int code) {
  enum { kNone, kRelu, kReluFromMinusOneToOne, kRelu6 };
  if (code == kNone) return std::nullopt;
  if (code > kRelu6) fail("its fused activation {} is not supported", code);
  return code == kReluFromMinusOneToOne ? clamp_between(-1, 1)
                                        : clamp_between(0, code == kRelu ? HUGE_VAL : 6);
}

}  // namespace refcnn::tflite

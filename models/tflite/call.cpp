#include "models/tflite/call.hpp"

#include <cmath>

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

std::optional<Unary> Call::activation_of(int code) {
  enum { kNone, kRelu, kReluFromMinusOneToOne, kRelu6 };
  if (code == kNone) return std::nullopt;
  if (code > kRelu6) fail("its fused activation {} is not supported", code);
  return code == kReluFromMinusOneToOne ? clamp_between(-1, 1)
                                        : clamp_between(0, code == kRelu ? HUGE_VAL : 6);
}

}  // namespace refcnn::tflite

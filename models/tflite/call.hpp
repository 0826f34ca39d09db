// One TensorFlow Lite operator, as the function that imports it sees it.
#pragma once

#include "core/fail.hpp"
#include "loaders/tflite.hpp"
#include "models/tensorflow.hpp"
#include "models/tflite/options.hpp"

namespace refcnn::tflite {

class Call {
 public:
  Call(Algebra& algebra, const TfliteModel& model, const TfliteOperator& source,
       std::vector<std::optional<Value>> inputs)
      : math(algebra), op(source), model_(model), inputs_(std::move(inputs)) {}

  bool has(size_t input) const { return input < inputs_.size() && inputs_[input].has_value(); }
  const Value& operator[](size_t input) const;
  std::vector<Value> all_inputs() const;
  /// What the file says of an input, and of the first output.
  const TfliteTensor& stated(size_t input) const;
  const TfliteTensor& stated_output() const { return model_.tensors[op.outputs.front()]; }
  /// A constant's real values, which the file may store as quantized integers.
  Tensor real_constant(size_t input) const;

  /// Has no fields unless the operator's options are of this kind.
  template <class Options>
  FlatTable options() const {
    return op.options_type == Options::kTable ? op.options : FlatTable();
  }
  /// The activation that is fused into the operator, if there is one.
  template <class Options>
  std::optional<Unary> activation() const {
    return activation_of(options<Options>().template scalar<std::uint8_t>(Options::kActivation));
  }
  /// For an operator that does not requantize.
  Value activated(const Value& x, const std::optional<Unary>& activation) const;
  /// To the first output's type, within the bounds of the activation.
  Requantization requantization(const std::optional<Unary>& activation = {}) const;

  /// The op on the first input.
  Value apply(Op what) const { return math.apply(std::move(what), {(*this)[0]}); }

  Algebra& math;
  const TfliteOperator& op;
  /// Outputs after the first, which the function returns.
  std::vector<Value> more_outputs;

 private:
  static std::optional<Unary> activation_of(int code);

  const TfliteModel& model_;
  std::vector<std::optional<Value>> inputs_;
};

/// With a quantization where the tensor holds bytes that all have one scale.
ElementType element_of(const TfliteTensor& tensor);

/// Throws where it has none.
Quantization required_quantization(const Value& x);

/// The same stored integers under another quantization, or under none.
Value relabelled(Algebra& math, const Value& x, const std::optional<Quantization>& quantization);

using Operators = std::map<std::string, Value (*)(Call&)>;

/// These two take real and quantized values alike.
Operators layer_operators();
Operators shape_operators();
/// These take real numbers and plain integers.
Operators math_operators();
/// These two take their places on quantized values.
Operators quantized_operators();
Operators table_operators();

/// RESIZE_BILINEAR on uint8, for a channels-last `x`.
Value interpolated_bytes(Algebra& math, const Value& x, const Resize& op);

}  // namespace refcnn::tflite

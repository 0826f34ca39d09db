// One ONNX node, as the function that imports its operator sees it.
#pragma once

#include <set>

#include "core/fail.hpp"
#include "loaders/onnx.hpp"
#include "models/import/algebra.hpp"

namespace refcnn {

class OnnxCall {
 public:
  OnnxCall(Algebra& algebra, const OnnxNode& source, int64_t version,
           std::vector<std::optional<Value>> inputs)
      : math(algebra), node(source), opset(version), inputs_(std::move(inputs)) {}

  /// An empty tensor counts as left out.
  bool has(size_t input) const;
  const Value& operator[](size_t input) const;
  std::vector<Value> all_inputs() const;
  std::optional<Value> optional(size_t input) const {
    return has(input) ? inputs_[input] : std::nullopt;
  }
  /// No elements where the input is left out.
  Weight weight(size_t input) const { return has(input) ? (*this)[input].weight() : Weight(); }

  /// Null where the node has no such attribute. Asking for one counts as understanding it.
  const OnnxAttribute* attribute(const std::string& name);
  int64_t integer(const std::string& name, std::optional<int64_t> fallback = {});
  double real(const std::string& name, double fallback);
  std::string text(const std::string& name, const std::string& fallback);
  Shape integers(const std::string& name);
  /// What was an attribute in early opsets and is an input in later ones.
  std::optional<Shape> integers(const std::string& name, size_t input);
  std::vector<double> reals(const std::string& name);
  void require_all_understood() const;

  /// The op on the first input.
  Value apply(Op op) { return math.apply(std::move(op), {(*this)[0]}); }

  Algebra& math;
  const OnnxNode& node;
  const int64_t opset;
  /// Outputs after the first, which the function returns.
  std::vector<Value> more_outputs;

 private:
  std::vector<std::optional<Value>> inputs_;
  std::set<std::string> understood_;
};

using OnnxOperators = std::map<std::string, Value (*)(OnnxCall&)>;

OnnxOperators onnx_layer_operators();
OnnxOperators onnx_math_operators();
OnnxOperators onnx_shape_operators();
OnnxOperators onnx_vendor_operators();

/// Conv and Gemm, for the operators that build on them.
Value onnx_conv(OnnxCall& call);
Value onnx_gemm(OnnxCall& call);

}  // namespace refcnn

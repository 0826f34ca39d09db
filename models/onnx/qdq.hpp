// Folds DequantizeLinear, an operator and QuantizeLinear into one quantized layer.
//
// Every node is first imported as written. For an operator on dequantized values, this also notes
// the same op on the stored ones. A QuantizeLinear that finds such a note uses it, and the real
// layers, which nothing then reads, drop out of the graph.
#pragma once

#include <cmath>
#include "models/onnx/call.hpp"

namespace refcnn {

class QdqFolder {
 public:
  Value quantize(OnnxCall& call);
  /// `scope` goes before the names of the node's values.
  Value dequantize(OnnxCall& call, const std::string& scope);
  /// After any other operator, whose first new node is `first`.
  void note(const OnnxCall& call, const std::string& scope, const Value& result, NodeId first);

  /// Whether the operator takes a quantized value as it is. All others get plain integers.
  static bool keeps_quantization(const std::string& op);

 private:
  /// What a DequantizeLinear was given.
  struct Stored {
    Value integers, scale, zero_point;
    /// Where there are several scales.
    int64_t axis;
    /// Set where the graph has a type for it.
    std::optional<Value> quantized;
  };

  struct IntegerForm {
    Op op;
    std::vector<Value> inputs;
    /// The real bounds of the activations after it.
    double low = -HUGE_VAL, high = HUGE_VAL;
  };

  template <class WeightedOp>
  static bool take_weights(WeightedOp& op, const OnnxCall& call,
                           const std::vector<const Stored*>& inputs);
  static std::optional<Value> folded(Algebra& math, IntegerForm form, const Value& real,
                                     Requantization output);

  std::map<std::string, Stored> stored_;
  std::map<NodeId, IntegerForm> forms_;
};

}  // namespace refcnn

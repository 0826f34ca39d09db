// One call of a Keras layer, as the function that imports its kind sees it.
#pragma once

#include <set>

#include "core/fail.hpp"
#include "models/keras/config.hpp"
#include "models/tensorflow.hpp"

namespace refcnn {

/// A setting is looked for in the layer's config and among the call's arguments. Asking for one
/// counts as understanding it. `names` are its alternatives, of which "1" is the second argument.
class KerasCall {
 public:
  using Names = std::initializer_list<std::string_view>;

  KerasCall(Algebra& algebra, const KerasLayer& source, bool from_keras_2)
      : math(algebra), layer(source), is_keras_2(from_keras_2) {}

  /// The only input.
  const Value& input() const;
  /// An argument that may be a tensor or numbers.
  Value operand(Names names);

  /// Null where it is absent or None.
  const JsonValue* find(Names names);
  const JsonValue& at(Names names);
  bool flag(Names names);
  int64_t integer(Names names, int64_t fallback);
  double real(Names names, double fallback);
  std::string text(Names names, std::string_view fallback);
  /// Nested lists as a flat one, with -1 for None; empty where the setting is absent.
  Shape integers(Names names);
  /// For settings that do not change the result, or that the weights' shapes show.
  void ignore(Names names) { understood_.insert(names.begin(), names.end()); }
  void ignore_all() { understands_all_ = true; }
  void require_all_understood() const;

  /// No elements where the layer has no such weight.
  Weight weight(const std::string& role) const;
  /// The same as an operand.
  Value learned(const std::string& role) const;

  bool channels_first();
  /// The input's shape in the graph's order, checked against the layer's spatial rank.
  Shape map_shape();
  /// A setting with one value for each spatial axis.
  Shape per_axis(Names names);
  /// Applies an op that takes channels first, in the layer's own data format.
  Value apply_to_map(Op op, const Value& x);

  Algebra& math;
  const KerasLayer& layer;
  const bool is_keras_2;
  std::vector<Value> inputs;
  std::map<std::string, Value, std::less<>> tensor_arguments;
  std::map<std::string, const JsonValue*, std::less<>> plain_arguments;
  /// Outputs after the first, which the function returns.
  std::vector<Value> more_outputs;

 private:
  std::set<std::string_view> understood_;
  bool understands_all_ = false;
};

/// Numbers in the file's JSON as a constant.
Value keras_constant(const JsonValue& json);

/// Applies the layer's setting "activation".
Value keras_activation(KerasCall& call, const Value& x);

/// By KerasLayer::kind.
using KerasKinds = std::map<std::string, Value (*)(KerasCall&)>;

KerasKinds keras_weighted_layers();
KerasKinds keras_plain_layers();
KerasKinds keras_activations();
KerasKinds keras_functions();

}  // namespace refcnn

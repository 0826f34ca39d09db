// Keras's activations: as layers, as a layer's setting, and as functions between layers.
#include <cmath>

#include "models/keras/call.hpp"

namespace refcnn {
namespace {

template <Unary::Kind kKind>
Value keras_unary(KerasCall& call) {
  return call.math.unary(kKind, call.input());
}

Value with_parameter(KerasCall& call, Unary::Kind kind, double alpha) {
  return call.math.unary(Unary{kind, alpha}, call.input());
}

Value keras_relu(KerasCall& call) {
  Algebra& math = call.math;
  const Value& x = call.input();
  const double slope = call.real({"negative_slope", "alpha"}, 0),
               threshold = call.real({"threshold"}, 0);
  const double greatest = call.real({"max_value"}, HUGE_VAL);
  if (slope == 0 && threshold == 0) return math.unary(clamp_between(0, greatest), x);
  const auto capped = [&](const Value& y) {
    return std::isinf(greatest) ? y : math.clamp(y, {}, Value::real(greatest));
  };
  if (threshold == 0) return capped(with_parameter(call, Unary::kLeakyRelu, slope));
  const Value below = slope == 0 ? Value::real(0) : math.scaled(math.shifted(x, -threshold), slope);
  return math.where(math.compare(Compare::kGreater, x, Value::real(threshold)), capped(x), below);
}

Value keras_thresholded_relu(KerasCall& call) {
  const Value above =
      call.math.compare(Compare::kGreater, call.input(), Value::real(call.real({"theta"}, 1)));
  return call.math.where(above, call.input(), Value::real(0));
}

/// Keras 3 changed the slope.
Value keras_hard_sigmoid(KerasCall& call) {
  return call.math.unary(Unary{Unary::kHardSigmoid, call.is_keras_2 ? 0.2 : 1.0 / 6, 0.5},
                         call.input());
}

template <Softmax::Kind kKind>
Value keras_softmax(KerasCall& call) {
  return call.math.apply(Softmax{kKind, call.integer({"axis"}, -1)}, {call.input()});
}

Value keras_elu(KerasCall& call) {
  return with_parameter(call, Unary::kElu, call.real({"alpha"}, 1));
}

Value keras_leaky_relu(KerasCall& call) {
  return with_parameter(
      call, Unary::kLeakyRelu,
      call.real({"negative_slope", "alpha"}, call.layer.is_function() ? 0.2 : 0.3));
}

/// A function by its name, or a layer.
KerasLayer activation_layer(const JsonValue& setting) {
  static const JsonValue kNoSettings = JsonValue::parse("{}", {});
  if (setting.is_text()) return {.kind = setting.text(), .config = &kNoSettings};
  if (keras_class_of(setting) != "function") return read_keras_layer(setting);
  const std::string &module = setting.at("module").text(), &name = setting.at("config").text();
  const bool is_known = module.starts_with("keras.") || module.starts_with("tf_keras.") ||
                        module.starts_with("tensorflow.");
  if (!is_known) fail("its activation '{}' is a Python function, which refcnn does not run", name);
  return {.kind = name, .config = &kNoSettings};
}

}  // namespace

Value keras_activation(KerasCall& call, const Value& x) {
  static const KerasKinds kinds = keras_activations();
  const JsonValue* setting = call.find({"activation"});
  if (setting == nullptr) return x;
  const KerasLayer layer = activation_layer(*setting);
  const auto found = kinds.find(layer.kind);
  if (found == kinds.end()) fail("the activation '{}' is not supported", layer.kind);
  KerasCall inner(call.math, layer, call.is_keras_2);
  inner.inputs = {x};
  Value result = found->second(inner);
  inner.require_all_understood();
  return result;
}

KerasKinds keras_activations() {
  return {
      {"Activation", [](KerasCall& call) { return keras_activation(call, call.input()); }},
      {"ReLU", keras_relu},
      {"LeakyReLU", keras_leaky_relu},
      {"ThresholdedReLU", keras_thresholded_relu},
      {"ELU", keras_elu},
      {"Softmax", keras_softmax<Softmax::kPlain>},
      {"linear", [](KerasCall& call) { return call.input(); }},
      {"relu", keras_relu},
      {"re_lu", keras_relu},
      {"relu6", keras_unary<Unary::kRelu6>},
      {"leaky_relu", keras_leaky_relu},
      {"elu", keras_elu},
      {"selu", keras_unary<Unary::kSelu>},
      {"celu",
       [](KerasCall& call) { return call.math.celu(call.input(), call.real({"alpha"}, 1)); }},
      {"gelu",
       [](KerasCall& call) {
         return call.math.unary(call.flag({"approximate"}) ? Unary::kGeluTanh : Unary::kGelu,
                                call.input());
       }},
      {"sigmoid", keras_unary<Unary::kSigmoid>},
      {"hard_sigmoid", keras_hard_sigmoid},
      {"silu", keras_unary<Unary::kSilu>},
      {"swish", keras_unary<Unary::kSilu>},
      {"hard_silu", keras_unary<Unary::kHardSwish>},
      {"hard_swish", keras_unary<Unary::kHardSwish>},
      {"mish", keras_unary<Unary::kMish>},
      {"tanh", keras_unary<Unary::kTanh>},
      {"hard_tanh",
       [](KerasCall& call) { return call.math.unary(clamp_between(-1, 1), call.input()); }},
      {"softplus", keras_unary<Unary::kSoftplus>},
      {"softsign",
       [](KerasCall& call) {
         return call.math.div(call.input(), call.math.shifted(keras_unary<Unary::kAbs>(call), 1));
       }},
      {"softmax", keras_softmax<Softmax::kPlain>},
      {"softmax_v2", keras_softmax<Softmax::kPlain>},
      {"log_softmax", keras_softmax<Softmax::kLog>},
      {"log_softmax_v2", keras_softmax<Softmax::kLog>},
      {"exponential", keras_unary<Unary::kExp>},
      {"exp", keras_unary<Unary::kExp>},
      {"log", keras_unary<Unary::kLog>},
      {"sqrt", keras_unary<Unary::kSqrt>},
      {"rsqrt", keras_unary<Unary::kRsqrt>},
      {"abs", keras_unary<Unary::kAbs>},
      {"absolute", keras_unary<Unary::kAbs>},
      {"negative", keras_unary<Unary::kNeg>},
      {"sin", keras_unary<Unary::kSin>},
      {"cos", keras_unary<Unary::kCos>},
      {"square", [](KerasCall& call) { return call.math.mul(call.input(), call.input()); }},
  };
}

}  // namespace refcnn

#include "models/keras/call.hpp"

#include <algorithm>

namespace refcnn {
namespace {

/// Whether a setting matters only to training or to Keras's own bookkeeping.
bool is_bookkeeping(std::string_view key) {
  constexpr std::string_view kKeys[] = {"name",      "trainable",   "dtype",    "batch_input_shape",
                                        "input_dim", "input_shape", "autocast", "dynamic",
                                        "function",  "node_def",    "constants"};
  return key.ends_with("_initializer") || key.ends_with("_regularizer") ||
         key.ends_with("_constraint") ||
         std::find(std::begin(kKeys), std::end(kKeys), key) != std::end(kKeys);
}

/// None and False are how Keras writes a feature that is not in use.
bool is_switched_off(const JsonValue& value) {
  const bool is_boolean = !value.is_null() && !value.is_number() && !value.is_text() &&
                          !value.is_list() && !value.is_object();
  return value.is_null() || (is_boolean && !value.boolean());
}

void flatten_integers(const JsonValue& wrapped, Shape& values) {
  const JsonValue& json = keras_unwrapped(wrapped);
  if (!json.is_list()) return values.push_back(json.is_null() ? -1 : json.integer());
  for (const JsonValue& item : json.list()) flatten_integers(item, values);
}

void flatten_reals(const JsonValue& wrapped, std::span<const int64_t> shape,
                   std::vector<double>& values) {
  const JsonValue& json = keras_unwrapped(wrapped);
  if (shape.empty()) return values.push_back(json.number());
  if (std::ssize(json.list()) != shape[0]) fail("a constant has rows of different lengths");
  for (const JsonValue& item : json.list()) flatten_reals(item, shape.subspan(1), values);
}

}  // namespace

Value keras_constant(const JsonValue& json) {
  Shape shape;
  for (const JsonValue* part = &keras_unwrapped(json); part->is_list();
       part = &keras_unwrapped(part->list()[0])) {
    if (part->list().empty()) fail("a constant is empty");
    shape.push_back(std::ssize(part->list()));
  }
  std::vector<double> values;
  flatten_reals(json, shape, values);
  if (shape.empty()) return Value::real(values[0]);
  Value constant(Tensor(shape, std::move(values)));
  constant.dtype = DType::kFloat32;
  return constant;
}

const Value& KerasCall::input() const {
  if (inputs.size() != 1) fail("it takes one input, but has {}", inputs.size());
  return inputs[0];
}

Value KerasCall::operand(Names names) {
  ignore(names);
  for (const std::string_view name : names) {
    if (const auto found = tensor_arguments.find(name); found != tensor_arguments.end())
      return found->second;
  }
  Value constant = keras_constant(at(names));
  math.spend(constant.size());
  return constant;
}

const JsonValue* KerasCall::find(Names names) {
  ignore(names);
  for (const std::string_view name : names) {
    if (tensor_arguments.contains(name))
      fail("its '{}' is computed, but must be a plain value", *names.begin());
    if (const auto found = plain_arguments.find(name); found != plain_arguments.end())
      return &keras_unwrapped(*found->second);
    if (const JsonValue* value = layer.find(name)) return value;
  }
  return nullptr;
}

const JsonValue& KerasCall::at(Names names) {
  const JsonValue* value = find(names);
  if (value == nullptr) fail("it has no '{}'", *names.begin());
  return *value;
}

bool KerasCall::flag(Names names) { return find(names) != nullptr && at(names).boolean(); }

int64_t KerasCall::integer(Names names, int64_t fallback) {
  const Shape values = integers(names);
  if (values.size() > 1)
    fail("its '{}' has {} values, but only one is supported", *names.begin(), values.size());
  return values.empty() ? fallback : values[0];
}

double KerasCall::real(Names names, double fallback) {
  return find(names) != nullptr ? at(names).number() : fallback;
}

std::string KerasCall::text(Names names, std::string_view fallback) {
  return find(names) != nullptr ? at(names).text() : std::string(fallback);
}

Shape KerasCall::integers(Names names) {
  Shape values;
  if (const JsonValue* json = find(names)) {
    within(*names.begin(), [&] { flatten_integers(*json, values); });
  }
  math.spend(std::ssize(values));
  return values;
}

void KerasCall::require_all_understood() const {
  const auto require = [&](std::string_view key, const JsonValue* value) {
    if (understood_.contains(key) || is_bookkeeping(key) ||
        (value != nullptr && is_switched_off(*value)))
      return;
    fail("its setting '{}' is not supported", key);
  };
  if (understands_all_) return;
  for (const auto& [key, value] : layer.config->object()) require(key, &value);
  for (const auto& [key, value] : plain_arguments) require(key, value);
  for (const auto& argument : tensor_arguments) require(argument.first, nullptr);
}

Weight KerasCall::weight(const std::string& role) const {
  const auto found = layer.weights.find(role);
  if (found == layer.weights.end()) return {};
  if (found->second.size() == 0) fail("its {} is empty", role);
  return {found->second};
}

Value KerasCall::learned(const std::string& role) const {
  Value value(weight(role));
  if (value.size() == 0) fail("it has no {}", role);
  value.dtype = DType::kFloat32;
  value.is_learned = true;
  return value;
}

bool KerasCall::channels_first() {
  const std::string format = text({"data_format"}, "channels_last");
  if (format != "channels_first" && format != "channels_last")
    fail("the data format '{}' is not known", format);
  return format == "channels_first";
}

Shape KerasCall::map_shape() {
  const Shape& shape = input().shape;
  if (layer.spatial_rank == 0 || std::ssize(shape) != layer.spatial_rank + 2) {
    fail("its input is {}, but must have {} axes", shape_text(shape), layer.spatial_rank + 2);
  }
  return channels_first() ? shape : channels_first_shape(shape);
}

Shape KerasCall::per_axis(Names names) {
  return per_spatial_axis(integers(names), map_shape(), *names.begin());
}

Value KerasCall::apply_to_map(Op op, const Value& x) {
  return channels_first() ? math.apply(std::move(op), {x})
                          : math.apply_channels_last(std::move(op), x);
}

}  // namespace refcnn

#include "models/pt2/call.hpp"

#include "loaders/pt2.hpp"

namespace refcnn {

TensorId FxState::tensor_of(const FxArgument& argument) {
  if (argument.kind == FxArgument::kInteger) return memory.fresh(Value::whole(argument.integer));
  if (argument.kind == FxArgument::kReal) return memory.fresh(Value::real(argument.real));
  if (argument.kind != FxArgument::kReference) fail("expected a tensor or a number");
  const auto found = names.find(argument.text);
  if (found == names.end()) {
    fail(
        "'{}' is undefined, or a result that is not supported, such as complex numbers or the "
        "indices of a max pool",
        argument.text);
  }
  return found->second;
}

const FxTensor* FxState::recorded(const std::string& name) const {
  const auto found = program.tensors.find(name);
  return found == program.tensors.end() ? nullptr : &found->second;
}

const FxArgument* AtenCall::find(const std::string& name) {
  understood_.insert(name);
  for (const auto& [given, argument] : node.arguments) {
    if (given == name && argument.kind != FxArgument::kNone) return &argument;
  }
  return nullptr;
}

const FxArgument& AtenCall::at(const std::string& name) {
  const FxArgument* argument = find(name);
  if (argument == nullptr) fail("the argument '{}' is missing", name);
  return *argument;
}

const FxArgument& AtenCall::at(size_t position) {
  if (position >= node.arguments.size()) fail("argument {} is missing", position + 1);
  understood_.insert(node.arguments[position].first);
  return node.arguments[position].second;
}

std::vector<Value> AtenCall::values(const std::string& name) {
  const FxArgument* argument = find(name);
  if (argument == nullptr) return {};
  if (argument->kind != FxArgument::kList) return {state.value_of(*argument)};
  std::vector<Value> items;
  for (const FxArgument& item : argument->items) items.push_back(state.value_of(item));
  return items;
}

Shape AtenCall::integers(const std::string& name) {
  Shape numbers;
  for (const Value& value : values(name)) numbers.push_back(value.integer());
  return numbers;
}

void AtenCall::require_all_understood() const {
  // These change no value. A result's dtype is taken from what the exporter recorded.
  static const std::set<std::string> harmless = {
      "cudnn_enable", "cudnn_enabled", "device",   "dtype",        "half_to_float", "implicit",
      "layout",       "memory_format", "momentum", "non_blocking", "pin_memory"};
  for (const auto& [name, argument] : node.arguments) {
    if (argument.kind == FxArgument::kNone || understood_.contains(name)) continue;
    if (!harmless.contains(name)) fail("the argument '{}' is not supported", name);
  }
}

Value converted(AtenCall& call, const Value& x) {
  const FxTensor* result =
      call.node.outputs.empty() ? nullptr : call.state.recorded(call.node.outputs[0]);
  return result == nullptr ? x : call.math.cast(x, pt2_dtype(result->dtype_code));
}

Value window_positions(Algebra& math, int64_t length, int64_t size, int64_t step,
                       int64_t dilation) {
  if (size < 1 || step < 1 || dilation < 1 || size - 1 > (length - 1) / dilation) {
    fail("a window of {} does not fit an axis of {}", size, length);
  }
  const int64_t count = (length - 1 - (size - 1) * dilation) / step + 1;
  math.spend(element_count(Shape{count, size}));
  Shape positions;
  for (int64_t i = 0; i < count * size; ++i)
    positions.push_back(i / size * step + i % size * dilation);
  return Value::wholes({count, size}, positions);
}

}  // namespace refcnn

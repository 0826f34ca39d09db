#include "models/onnx/call.hpp"

namespace refcnn {

bool OnnxCall::has(size_t input) const {
  return input < inputs_.size() && inputs_[input] && inputs_[input]->size() > 0;
}

const Value& OnnxCall::operator[](size_t input) const {
  if (input >= inputs_.size() || !inputs_[input]) fail("input {} is missing", input + 1);
  return *inputs_[input];
}

std::vector<Value> OnnxCall::all_inputs() const {
  std::vector<Value> values = {(*this)[0]};
  for (size_t i = 1; i < inputs_.size(); ++i) values.push_back((*this)[i]);
  return values;
}

const OnnxAttribute* OnnxCall::attribute(const std::string& name) {
  understood_.insert(name);
  const auto found = node.attributes.find(name);
  return found == node.attributes.end() ? nullptr : &found->second;
}

int64_t OnnxCall::integer(const std::string& name, std::optional<int64_t> fallback) {
  const OnnxAttribute* found = attribute(name);
  if (found == nullptr && fallback) return *fallback;
  if (found == nullptr || found->integers.size() != 1) fail("'{}' must be one integer", name);
  return found->integers[0];
}

double OnnxCall::real(const std::string& name, double fallback) {
  const OnnxAttribute* found = attribute(name);
  if (found == nullptr) return fallback;
  if (found->reals.size() != 1) fail("'{}' must be one float", name);
  return found->reals[0];
}

std::string OnnxCall::text(const std::string& name, const std::string& fallback) {
  const OnnxAttribute* found = attribute(name);
  return found == nullptr ? fallback : found->text;
}

Shape OnnxCall::integers(const std::string& name) {
  const OnnxAttribute* found = attribute(name);
  if (found != nullptr && !found->reals.empty()) fail("'{}' must be integers", name);
  return found == nullptr ? Shape() : found->integers;
}

std::optional<Shape> OnnxCall::integers(const std::string& name, size_t input) {
  if (has(input)) return (*this)[input].integers();
  return attribute(name) != nullptr ? std::optional(integers(name)) : std::nullopt;
}

std::vector<double> OnnxCall::reals(const std::string& name) {
  const OnnxAttribute* found = attribute(name);
  if (found != nullptr && !found->integers.empty()) fail("'{}' must be floats", name);
  return found == nullptr ? std::vector<double>() : found->reals;
}

void OnnxCall::require_all_understood() const {
  for (const auto& attribute : node.attributes) {
    // A hint for memory planners, from before opset 6.
    if (attribute.first == "consumed_inputs") continue;
    if (!understood_.contains(attribute.first)) {
      fail("the attribute '{}' is not supported", attribute.first);
    }
  }
}

}  // namespace refcnn

// The ops are in headers so that Eigen is compiled once, and so that a missing one fails here.
#include "core/fail.hpp"
#include "graph/shapes.hpp"
#include "reference/convolution.hpp"
#include "reference/elementwise.hpp"
#include "reference/movement.hpp"
#include "reference/normalization.hpp"
#include "reference/pooling.hpp"
#include "reference/quantized.hpp"
#include "reference/reference.hpp"
#include "reference/resize.hpp"

namespace refcnn {

namespace {

using Arrays = std::vector<const Array*>;

/// Verifying a port can put any number in an array, but tables and shifts need true stored values.
Array within_type(Array x) {
  if (!x.element.quantization) return x;
  const auto [least, greatest] = integer_range(x.element.dtype);
  for (int64_t i = 0; i < x.size(); ++i) x[i] = double(std::clamp(x.integer(i), least, greatest));
  return x;
}

template <class T, class... Inputs>
Array computed_from(const T& op, const Shape& shape, const Inputs&... inputs) {
  if constexpr (std::is_same_v<T, Lookup>)
    return reference::compute(op, within_type(inputs)..., shape);
  if constexpr (requires { reference::compute_quantized(op, inputs..., shape); }) {
    if (requantization_of(op) != nullptr || (inputs.element.quantization || ...)) {
      return reference::compute_quantized(op, within_type(inputs)..., shape);
    }
  }
  return reference::compute(op, inputs..., shape);
}

template <class T>
Array computed(const T& op, const Arrays& inputs, const Shape& shape) {
  if constexpr (std::is_same_v<T, Input>) {
    fail("an input is given, not computed");
  } else if constexpr (std::is_same_v<T, Constant>) {
    return Array(op.value.tensor, result_type(op, {}));
  } else if constexpr (T::kTraits.inputs == Traits::kAnyNumber) {
    return reference::compute(op, inputs, shape);
  } else if constexpr (T::kTraits.inputs == 3) {
    return reference::compute(op, *inputs.at(0), *inputs.at(1), *inputs.at(2), shape);
  } else if constexpr (T::kTraits.inputs == 2) {
    return computed_from(op, shape, *inputs.at(0), *inputs.at(1));
  } else {
    return computed_from(op, shape, *inputs.at(0));
  }
}

/// For an op that only copies elements: the remainders of large integers go where those go.
std::vector<double> moved_remainders(Op op, const Arrays& inputs, const Shape& shape) {
  const auto is_exact = [](const Array* x) { return x->remainders.empty(); };
  if (std::all_of(inputs.begin(), inputs.end(), is_exact)) return {};
  std::vector<Array> remainders;
  remainders.reserve(inputs.size());
  Arrays operands;
  for (const Array* x : inputs) {
    Array& own = remainders.emplace_back(x->shape);
    if (!is_exact(x)) own.values = x->remainders;
    operands.push_back(&own);
  }
  if (std::holds_alternative<Select>(op)) operands[0] = inputs[0];
  if (auto* pad = std::get_if<Pad>(&op)) pad->value = 0;
  return evaluate(op, operands, shape).values;
}

}  // namespace

Array evaluate(const Op& op, const Arrays& inputs, const Shape& shape) {
  std::vector<ElementType> types;
  for (const Array* input : inputs) types.push_back(input->element);
  const ElementType type = result_type(op, types);
  Array y = std::visit([&](const auto& known) { return computed(known, inputs, shape); }, op);
  y.element = type;
  if (traits_of(op).role == Role::kMoves || std::holds_alternative<Select>(op)) {
    y.remainders = moved_remainders(op, inputs, shape);
  }
  return y;
}

}  // namespace refcnn

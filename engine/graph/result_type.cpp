// The types that each op takes and gives.
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "graph/quantized.hpp"
#include "graph/shapes.hpp"

namespace refcnn {
namespace {

void require_held(std::string_view what, double value, DType dtype) {
  const auto [least, greatest] = integer_range(dtype);
  // The greatest int64 rounds up as a double.
  if (value != std::floor(value) || value < double(least) || value >= double(greatest) + 1) {
    fail("{} is {}, which is no value of {}", what, value, dtype_name(dtype));
  }
}

/// The attributes that stand for elements must be of the elements' type.
void require_integer_attributes(const Op& op, DType dtype) {
  if (const auto* pad = std::get_if<Pad>(&op)) require_held("value", pad->value, dtype);
  if (const auto* unary = std::get_if<Unary>(&op); unary && unary->kind == Unary::kClamp) {
    if (unary->alpha != -HUGE_VAL) require_held("min", unary->alpha, dtype);
    if (unary->beta != HUGE_VAL) require_held("max", unary->beta, dtype);
  }
}

}  // namespace

ElementType result_type(const Op& op, const std::vector<ElementType>& inputs) {
  if (const auto* input = std::get_if<Input>(&op)) return checked(input->element);
  if (const auto* constant = std::get_if<Constant>(&op)) {
    return checked({element_type(constant->dtype).dtype, constant->quantization});
  }
  if (const Requantization* output = requantization_of(op)) {
    require_quantized_layer(op, inputs);
    return output->element();
  }
  if (std::holds_alternative<Lookup>(op))
    fail("it needs 'requantize', which says what its table holds");
  if (const auto* cast = std::get_if<Cast>(&op)) return element_type(cast->dtype);

  const bool has_condition = std::holds_alternative<Select>(op);
  if (has_condition && inputs[0].dtype != DType::kBool) {
    fail("its first input holds {}, but must hold booleans", type_text(inputs[0]));
  }
  const ElementType& type = inputs.back();
  for (const ElementType& other : std::span(inputs).subspan(has_condition ? 1 : 0)) {
    if (other != type) fail("its inputs hold {} and {}", type_text(other), type_text(type));
  }
  if (!type.is_real()) {
    if (type.quantization ? !takes_stored_integers(op) : !takes_integers(op))
      fail("it is not supported on {}", type_text(type));
    require_integer_attributes(op, type.dtype);
  } else if (const auto* binary = std::get_if<Binary>(&op); binary && binary->is_bitwise()) {
    fail("it takes integers or booleans, not real numbers");
  }
  const std::optional<DType> own = traits_of(op).gives;
  return own ? ElementType{*own} : type;
}

}  // namespace refcnn

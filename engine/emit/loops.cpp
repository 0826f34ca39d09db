#include "emit/loops.hpp"

#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"

namespace refcnn::emit {
namespace {

std::string element_text(Writer& writer, const Place& place, const Shape& shape) {
  std::string index = place.offset != 0 ? std::to_string(place.offset) : "";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = place.strides[axis];
    if (shape[axis] == 1 || stride == 0) continue;
    index += fmt::format("{}i{}{}", index.empty() ? "" : " + ", axis,
                         stride == 1 ? "" : fmt::format(" * {}", stride));
  }
  return fmt::format("{}[{}]", writer.use(place.value), index.empty() ? "0" : index);
}

Formula call_of(const std::string& kernel, const std::string& arguments = "{0}, {1}") {
  return {kernel + "(" + arguments + ")", {kernel}};
}

}  // namespace

Place place_over(const CTensor& value, const Shape& shape) {
  Shape strides = value.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (value.shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - strides.size(), 0);
  return {value, 0, strides};
}

void each_element(Writer& writer, const Place& to, const Formula& formula,
                  const std::vector<Place>& operands, const Shape& shape) {
  std::string text, indent = "  ";
  for (const int64_t axis : to.value.order) {
    if (shape[axis] == 1) continue;
    text += fmt::format("{0}for (long i{1} = 0; i{1} < {2}; ++i{1})\n", indent, axis, shape[axis]);
    indent += "  ";
  }
  std::array<std::string, 3> x;
  for (size_t i = 0; i < operands.size(); ++i) x.at(i) = element_text(writer, operands[i], shape);
  std::string value;
  for (const char letter : fmt::format(fmt::runtime(formula.text), x[0], x[1], x[2]))
    value += letter == '\n' ? "\n    " + indent : std::string(1, letter);
  text += fmt::format("{}{} = {};\n", indent, element_text(writer, to, shape),
                      to.value.dtype == DType::kBool
                          ? fmt::format("({}) ? 1 : 0", value)
                          : fmt::format("({})({})", c_type(to.value.dtype), value));
  writer.statement(text, formula.kernels);
}

Formula formula_of(const Unary& op) {
  if (op.kind == Unary::kNeg) return call_of("integer_sub", "0, {0}");
  if (op.kind == Unary::kAbs) return call_of("integer_abs", "{0}");
  if (!op.is_clamp()) return {"{0}"};
  const double low = op.kind == Unary::kClamp ? op.alpha : 0;
  const double high = op.kind == Unary::kClamp ? op.beta : op.kind == Unary::kRelu6 ? 6 : HUGE_VAL;
  return call_of(
      "integer_clamp",
      fmt::format("{{0}}, {}, {}", std::isinf(low) ? "INT64_MIN" : integer_literal(int64_t(low)),
                  std::isinf(high) ? "INT64_MAX" : integer_literal(int64_t(high))));
}

Formula formula_of(const Binary& op) {
  if (op.kind == Binary::kAnd) return {"{0} & {1}"};
  if (op.kind == Binary::kOr) return {"{0} | {1}"};
  if (op.kind == Binary::kXor) return {"{0} ^ {1}"};
  return call_of(fmt::format("integer_{}", op_name(op)));
}

Formula formula_of(const Compare& op) {
  constexpr std::array kSigns = {"==", "!=", "<", "<=", ">", ">="};
  static_assert(kSigns.size() == Compare::kNames.size());
  return {fmt::format("{{0}} {} {{1}}", kSigns[op.kind])};
}

Formula formula_of(const Cast& op, DType input, const Writer& writer) {
  if (op.dtype == DType::kFloat32) return {"(float){0}"};
  if (is_floating(op.dtype) && op.dtype != DType::kFloat64) {
    const FloatLayout layout = float_layout(op.dtype);
    return call_of("narrowed", fmt::format("(real){{0}}, {}, {}, {}, {}", layout.fraction_bits,
                                           layout.least_exponent, writer.number(layout.greatest),
                                           writer.number(layout.overflow)));
  }
  if (op.dtype == DType::kBool) return {"{0} != 0"};
  if (input != DType::kFloat32 || op.dtype == DType::kFloat64) return {"{0}"};
  return call_of("whole_part", op.dtype == DType::kInt32 ? "{0}, INT32_MIN" : "{0}, INT64_MIN");
}

}  // namespace refcnn::emit

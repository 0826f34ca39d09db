#include "models/import/value.hpp"

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "graph/shapes.hpp"

namespace refcnn {
namespace {

Value literal(Value value) {
  value.is_literal = true;
  return value;
}

/// Booleans, then integers, then real numbers.
int kind_of(DType dtype) { return dtype == DType::kBool ? 0 : is_floating(dtype) ? 2 : 1; }

/// Literals, then tensors with no axes, then all others.
int standing_of(const Value& value) { return value.is_literal ? 0 : value.rank() == 0 ? 1 : 2; }

DType wider_type(DType a, DType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (dtype_size(a) != dtype_size(b)) return dtype_size(a) > dtype_size(b) ? a : b;
  if (is_floating(a)) return DType::kFloat32;
  return dtype_size(a) == 1 ? DType::kInt16 : DType::kInt64;
}

}  // namespace

Value::Value(Weight weight)
    : shape(weight.tensor.shape()), dtype(weight.tensor.dtype()), constant(std::move(weight)) {}

Value Value::real(double number) { return literal(Value(Tensor({}, std::vector{number}))); }
Value Value::whole(int64_t number) { return literal(wholes({}, {number})); }

Value Value::wholes(Shape shape, Shape numbers) {
  return Value(Tensor(DType::kInt64, std::move(shape), own_bytes(std::move(numbers))));
}

bool Value::is_real() const { return is_floating(dtype); }

int64_t Value::size(int64_t axis) const { return shape[resolve_axis(axis, shape.size())]; }

const Weight& Value::weight() const {
  if (!is_constant()) fail("a weight or a setting depends on the input, but must be constant");
  return constant;
}

Shape Value::integers() const { return weight().tensor.to_vector<int64_t>(); }
std::vector<double> Value::reals() const { return weight().tensor.to_vector<double>(); }

int64_t Value::integer() const {
  if (size() != 1) fail("expected one number, found a tensor of {}", shape_text(shape));
  return integers()[0];
}

double Value::number() const {
  if (size() != 1) fail("expected one number, found a tensor of {}", shape_text(shape));
  return reals()[0];
}

bool is_small_float(DType dtype) { return is_floating(dtype) && dtype_size(dtype) < sizeof(float); }

DType common_type(const Value& a, const Value& b) {
  if (standing_of(a) == standing_of(b)) return wider_type(a.dtype, b.dtype);
  const Value& senior = standing_of(a) > standing_of(b) ? a : b;
  const Value& junior = &senior == &a ? b : a;
  if (kind_of(junior.dtype) <= kind_of(senior.dtype)) return senior.dtype;
  return junior.is_literal && junior.is_real() ? DType::kFloat32 : junior.dtype;
}

}  // namespace refcnn

// The algebra's elementwise functions, and the types that they work in.
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "models/import/algebra.hpp"

namespace refcnn {
namespace {

bool rounds_to_whole(Unary::Kind kind) {
  return kind == Unary::kFloor || kind == Unary::kCeil || kind == Unary::kRound ||
         kind == Unary::kTrunc;
}

bool divides_whole(Binary::Kind kind) {
  return kind == Binary::kFloorDiv || kind == Binary::kFmod || kind == Binary::kRemainder;
}

bool is_number(const std::optional<Value>& x) {
  return !x || (x->is_constant() && x->rank() == 0 && !std::isnan(x->number()));
}

}  // namespace

Value Algebra::as_source_holds(const Value& x) {
  if (!x.is_real() || x.dtype == DType::kFloat64) return x;
  // Arithmetic in a small type is rounded at each step already.
  if (!x.is_constant() && x.dtype != DType::kFloat32) return x;
  if (x.is_constant() && !x.is_literal && x.constant.tensor.dtype() == x.dtype) return x;
  return apply(Cast{x.dtype}, {x});
}

Value Algebra::cast(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (!x.is_real() || dtype == DType::kBool) return apply(Cast{dtype}, {x});
  if (!is_floating(dtype)) return apply(Cast{dtype}, {as_source_holds(x)});
  const bool widens = !is_small_float(dtype) && dtype_size(dtype) > dtype_size(x.dtype);
  return widens ? promoted(x, dtype) : apply(Cast{dtype}, {x});
}

Value Algebra::promoted(Value x, DType dtype) {
  if (!is_floating(dtype) || !(x.is_real() || x.is_literal)) return cast(x, dtype);
  x.dtype = dtype;
  return x;
}

Value Algebra::element_of(const Value& x, const Value& number) {
  return is_small_float(x.dtype) ? cast(number, x.dtype) : promoted(number, x.dtype);
}

Value Algebra::as_real(const Value& x) {
  return x.is_real() ? x : promoted(x, x.is_literal ? DType::kFloat64 : DType::kFloat32);
}

Value Algebra::unary(const Unary& op, const Value& x) {
  if (rounds_to_whole(op.kind)) return x.is_real() ? apply(op, {as_source_holds(x)}) : x;
  return apply(op, {op.takes_integers() ? x : as_real(x)});
}

Value Algebra::binary(Binary::Kind kind, const Value& a, const Value& b) {
  const DType dtype = common_type(a, b);
  std::vector<Value> operands = {promoted(a, dtype), promoted(b, dtype)};
  if (divides_whole(kind)) operands = {as_source_holds(operands[0]), as_source_holds(operands[1])};
  if ((divides_whole(kind) || kind == Binary::kDiv) && !is_floating(dtype) && b.is_constant()) {
    const Shape divisors = operands[1].integers();
    if (std::count(divisors.begin(), divisors.end(), 0) > 0) fail("it divides integers by 0");
  }
  return apply(Binary{kind}, operands);
}

Value Algebra::compare(Compare::Kind kind, const Value& a, const Value& b) {
  const DType dtype = common_type(a, b);
  // Rounding changes no sign.
  const bool with_zero = b.is_constant() && b.size() == 1 && b.number() == 0;
  const Value left = promoted(a, dtype), right = promoted(b, dtype);
  if (with_zero) return apply(Compare{kind}, {left, right});
  return apply(Compare{kind}, {as_source_holds(left), as_source_holds(right)});
}

Value Algebra::where(const Value& condition, const Value& a, const Value& b) {
  const DType dtype = common_type(a, b);
  return apply(Select(), {cast(condition, DType::kBool), promoted(a, dtype), promoted(b, dtype)});
}

Value Algebra::div(const Value& a, const Value& b) {
  return is_floating(common_type(a, b)) ? binary(Binary::kDiv, a, b)
                                        : binary(Binary::kDiv, as_real(a), as_real(b));
}

Value Algebra::scaled(const Value& x, double factor) {
  return factor == 1 ? x : mul(x, Value::real(factor));
}

Value Algebra::shifted(const Value& x, double offset) {
  return offset == 0 ? x : add(x, Value::real(offset));
}

Value Algebra::power(const Value& x, const Value& exponent) {
  if (exponent.is_constant() && exponent.size() == 1 && exponent.rank() <= x.rank() &&
      exponent.number() == 2) {
    const Value base = promoted(x, common_type(x, exponent));
    return mul(base, base);
  }
  return binary(Binary::kPow, x, exponent);
}

Value Algebra::celu(const Value& x, double alpha) {
  if (!(alpha > 0)) fail("alpha is {}, but must be positive", alpha);
  const Value below = scaled(unary(Unary::kExpm1, scaled(x, 1 / alpha)), alpha);
  return alpha == 1 ? unary(Unary::kElu, x)
                    : where(compare(Compare::kGreater, x, Value::whole(0)), x, below);
}

Value Algebra::clamp(const Value& x, const std::optional<Value>& low,
                     const std::optional<Value>& high) {
  if (x.is_real() && is_number(low) && is_number(high)) {
    const auto bound = [&](const Value& value) {
      return is_small_float(x.dtype) ? rounded_to(x.dtype, value.number()) : value.number();
    };
    return apply(clamp_between(low ? bound(*low) : -HUGE_VAL, high ? bound(*high) : HUGE_VAL), {x});
  }
  const Value raised = low ? binary(Binary::kMax, x, *low) : x;
  return high ? binary(Binary::kMin, raised, *high) : raised;
}

Value Algebra::sign(const Value& x) {
  const Value positive = cast(compare(Compare::kGreater, x, Value::whole(0)), x.dtype);
  return sub(positive, cast(compare(Compare::kLess, x, Value::whole(0)), x.dtype));
}

Value Algebra::shift_bits(const Value& x, const Value& bits, bool leftwards) {
  const int64_t greatest = integer_range(x.dtype).second;
  for (const int64_t count : bits.integers()) {
    if (count < 0 || count > 62 || int64_t{1} << count > greatest) {
      fail("a shift by {} bits is not supported on {}", count, dtype_name(x.dtype));
    }
  }
  const Value factor = binary(Binary::kPow, Value::whole(2), bits);
  return binary(leftwards ? Binary::kMul : Binary::kFloorDiv, x, factor);
}

Value Algebra::bitwise_not(const Value& x) {
  return x.dtype == DType::kBool ? logical_not(x) : binary(Binary::kXor, x, Value::whole(-1));
}

Value Algebra::is_infinite(const Value& x) {
  return compare(Compare::kEqual, unary(Unary::kAbs, as_real(x)), Value::real(HUGE_VAL));
}

}  // namespace refcnn

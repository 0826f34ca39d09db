// ATen's elementwise operators, and Python's arithmetic on sizes.
#include <cmath>

#include <algorithm>
#include "core/dtype.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

template <Unary::Kind kKind>
Value unary(AtenCall& call) {
  return call.math.unary(kKind, call.self());
}

template <Binary::Kind kKind>
Value binary(AtenCall& call) {
  return call.math.binary(kKind, call.self(), call.operand(1));
}

/// `x` times the argument of that name, which keeps an integer one.
Value times(AtenCall& call, const Value& x, const std::string& factor) {
  return call.real(factor, 1) == 1 ? x : call.math.mul(x, call[factor]);
}

template <Binary::Kind kKind>
Value add(AtenCall& call) {
  Algebra& math = call.math;
  const Value a = call.self(), b = call.operand(1);
  if (call.real("alpha", 1) == 1) return math.binary(kKind, a, b);
  return math.binary(kKind, a, times(call, math.promoted(b, common_type(a, b)), "alpha"));
}

template <Compare::Kind kKind>
Value compare(AtenCall& call) {
  return call.math.compare(kKind, call.self(), call.operand(1));
}

template <Binary::Kind kKind>
Value logical(AtenCall& call) {
  Algebra& math = call.math;
  const Value a = math.cast(call.self(), DType::kBool);
  return math.binary(kKind, a, math.cast(call.operand(1), DType::kBool));
}

Value logical_not(AtenCall& call) { return call.math.logical_not(call.self()); }

template <bool kLeftwards>
Value shift(AtenCall& call) {
  const Value x = call.self(), bits = call.operand(1);
  return call.math.shift_bits(call.math.promoted(x, common_type(x, bits)), bits, kLeftwards);
}

/// Python's rounding of a size, which gives an int.
template <Unary::Kind kKind>
Value whole_number(AtenCall& call) {
  return call.math.cast(unary<kKind>(call), DType::kInt64);
}

Value power(AtenCall& call) {
  const Value x = call.self(), exponent = call.operand(1);
  // These differ from the general power at -0 and at minus infinity.
  if (exponent.is_literal && std::abs(exponent.number()) == 0.5) {
    return call.math.unary(exponent.number() > 0 ? Unary::kSqrt : Unary::kRsqrt, x);
  }
  return call.math.power(x, exponent);
}

Value divide(AtenCall& call) {
  Algebra& math = call.math;
  const std::string mode = call.text("rounding_mode", "");
  if (mode == "floor") return binary<Binary::kFloorDiv>(call);
  if (mode.empty()) return math.div(call.self(), call.operand(1));
  return math.unary(Unary::kTrunc, binary<Binary::kDiv>(call));
}

Value round(AtenCall& call) {
  Algebra& math = call.math;
  const double decimals = call.real("decimals", 0);
  if (decimals == 0) return unary<Unary::kRound>(call);
  const Value factor = Value::real(std::pow(10, std::abs(decimals)));
  const Value steps = math.binary(decimals > 0 ? Binary::kMul : Binary::kDiv, call.self(), factor);
  return math.binary(decimals > 0 ? Binary::kDiv : Binary::kMul, math.unary(Unary::kRound, steps),
                     factor);
}

Value clamp(AtenCall& call) {
  return call.math.clamp(call.self(), call.optional("min"), call.optional("max"));
}

Value hardtanh(AtenCall& call) {
  const Value x = call.self();
  const auto bound = [&](const char* name, int64_t usual) {
    return call.math.element_of(x, call.optional(name).value_or(Value::whole(usual)));
  };
  return call.math.clamp(x, bound("min_val", -1), bound("max_val", 1));
}

/// hardshrink and softshrink.
Value shrink(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self(), bound = Value::real(call.real("lambd", 0.5));
  const Value small = math.compare(Compare::kLessEqual, math.unary(Unary::kAbs, x), bound);
  return math.where(small, Value::real(0),
                    call.node.op == "hardshrink" ? x : math.sub(x, math.mul(math.sign(x), bound)));
}

Value is_finite(AtenCall& call) {
  Algebra& math = call.math;
  return math.compare(Compare::kLess, math.unary(Unary::kAbs, math.as_real(call.self())),
                      Value::real(HUGE_VAL));
}

Value nan_to_num(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  const double nan = call.real("nan", 0),
               greatest = x.is_real() ? float_layout(x.dtype).greatest : 0;
  const double above = call.real("posinf", greatest), below = call.real("neginf", -greatest);
  if (!x.is_real()) return x;
  const auto replaced = [&](const Value& found, double number, const Value& rest) {
    return math.where(found, math.element_of(x, Value::real(number)), rest);
  };
  Value y = replaced(math.is_nan(x), nan, x);
  y = replaced(math.compare(Compare::kEqual, x, Value::real(HUGE_VAL)), above, y);
  return replaced(math.compare(Compare::kEqual, x, Value::real(-HUGE_VAL)), below, y);
}

/// Only as `x[mask] = number`, where the number of elements that are set does not matter.
Value index_put(AtenCall& call) {
  Algebra& math = call.math;
  const std::vector<FxArgument>& indices = call.at("indices").items;
  const Value x = call.self(), number = call["values"];
  const Value mask = indices.empty() ? Value() : call.state.value_of(indices.back());
  const auto is_whole_axis = [](const FxArgument& index) {
    return index.kind == FxArgument::kNone;
  };
  const int64_t axes_after =
      x.rank() - std::count_if(indices.begin(), indices.end(), is_whole_axis) - mask.rank();
  if (mask.dtype != DType::kBool || number.size() != 1 || call.flag("accumulate") ||
      axes_after < 0 || !std::all_of(indices.begin(), indices.end() - 1, is_whole_axis)) {
    fail("it is supported only where one mask selects elements for one number");
  }
  Shape shape = mask.shape;
  shape.resize(mask.rank() + axes_after, 1);
  return math.where(math.reshape(mask, shape), math.element_of(x, math.reshape(number, {})), x);
}

Value lerp(AtenCall& call) {
  Algebra& math = call.math;
  return math.add(call.self(), math.mul(call["weight"], math.sub(call["end"], call.self())));
}

Value masked_fill(AtenCall& call) {
  const Value x = call.self();
  return call.math.where(call["mask"], call.math.element_of(x, call["value"]), x);
}

Value elu(AtenCall& call) {
  const double alpha = call.real("alpha", 1), scale = call.real("scale", 1);
  const double inner = call.real("input_scale", 1);
  if (inner == 1)
    return call.apply(scale == 1 ? Unary{Unary::kElu, alpha} : Unary{Unary::kSelu, alpha, scale});
  if (!(inner > 0)) fail("input_scale is {}, but must be positive", inner);
  return call.math.apply(Unary{Unary::kSelu, alpha * inner, scale / inner},
                         {call.math.scaled(call.self(), inner)});
}

Value gelu(AtenCall& call) {
  return call.apply(
      make_unary(call.text("approximate", "") == "tanh" ? Unary::kGeluTanh : Unary::kGelu));
}

Value glu(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  const int64_t axis = call.integer("dim", -1), half = x.size(axis) / 2;
  const Value first = math.slice(x, axis, 0, half);
  return math.mul(first, math.unary(Unary::kSigmoid, math.slice(x, axis, half, 2 * half)));
}

Value log_sigmoid(AtenCall& call) {
  Algebra& math = call.math;
  const Unary exact{Unary::kSoftplus, 1,
                    40};  // Past 40 the correction is below float64's rounding.
  return math.unary(Unary::kNeg, math.apply(exact, {math.unary(Unary::kNeg, call.self())}));
}

Value threshold(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self(),
              low = math.compare(Compare::kLessEqual, x, math.element_of(x, call["threshold"]));
  return math.where(low, math.element_of(x, call["value"]), x);
}

Value add_product(AtenCall& call) {
  return call.math.add(call.self(),
                       call.math.mul(times(call, call["tensor1"], "value"), call["tensor2"]));
}

}  // namespace

AtenOperators aten_math_operators() {
  using C = Compare;
  AtenOperators table = {
      {"__and__", binary<Binary::kAnd>},
      {"__lshift__", shift<true>},
      {"__or__", binary<Binary::kOr>},
      {"__rshift__", shift<false>},
      {"__xor__", binary<Binary::kXor>},
      {"abs", unary<Unary::kAbs>},
      {"add", add<Binary::kAdd>},
      {"addcmul", add_product},
      {"bitwise_and", binary<Binary::kAnd>},
      {"bitwise_left_shift", shift<true>},
      {"bitwise_not", [](AtenCall& call) { return call.math.bitwise_not(call.self()); }},
      {"bitwise_or", binary<Binary::kOr>},
      {"bitwise_right_shift", shift<false>},
      {"bitwise_xor", binary<Binary::kXor>},
      {"ceil", unary<Unary::kCeil>},
      {"celu", [](AtenCall& call) { return call.math.celu(call.self(), call.real("alpha", 1)); }},
      {"clamp", clamp},
      {"clamp_max", clamp},
      {"clamp_min", clamp},
      {"clip", clamp},
      {"cos", unary<Unary::kCos>},
      {"div", divide},
      {"elu", elu},
      {"eq", compare<C::kEqual>},
      {"erf", unary<Unary::kErf>},
      {"exp", unary<Unary::kExp>},
      {"expm1", unary<Unary::kExpm1>},
      {"floor", unary<Unary::kFloor>},
      {"floor_divide", binary<Binary::kFloorDiv>},
      {"fmod", binary<Binary::kFmod>},
      {"ge", compare<C::kGreaterEqual>},
      {"gelu", gelu},
      {"glu", glu},
      {"gt", compare<C::kGreater>},
      {"hardshrink", shrink},
      {"hardsigmoid", unary<Unary::kHardSigmoid>},
      {"hardswish", unary<Unary::kHardSwish>},
      {"hardtanh", hardtanh},
      {"index_put", index_put},
      {"isfinite", is_finite},
      {"isinf", [](AtenCall& call) { return call.math.is_infinite(call.self()); }},
      {"isnan", [](AtenCall& call) { return call.math.is_nan(call.self()); }},
      {"le", compare<C::kLessEqual>},
      {"leaky_relu",
       [](AtenCall& call) {
         return call.apply(Unary{Unary::kLeakyRelu, call.real("negative_slope", 0.01)});
       }},
      {"lerp", lerp},
      {"log", unary<Unary::kLog>},
      {"log10", unary<Unary::kLog10>},
      {"log1p", unary<Unary::kLog1p>},
      {"log2", unary<Unary::kLog2>},
      {"log_sigmoid", log_sigmoid},
      {"logical_and", logical<Binary::kAnd>},
      {"logical_not", logical_not},
      {"logical_or", logical<Binary::kOr>},
      {"logical_xor", logical<Binary::kXor>},
      {"lt", compare<C::kLess>},
      {"masked_fill", masked_fill},
      {"maximum", binary<Binary::kMax>},
      {"minimum", binary<Binary::kMin>},
      {"mish", unary<Unary::kMish>},
      {"mul", binary<Binary::kMul>},
      {"nan_to_num", nan_to_num},
      {"ne", compare<C::kNotEqual>},
      {"neg", unary<Unary::kNeg>},
      {"pow", power},
      {"reciprocal", unary<Unary::kReciprocal>},
      {"relu", unary<Unary::kRelu>},
      {"relu6", unary<Unary::kRelu6>},
      {"remainder", binary<Binary::kRemainder>},
      {"round", round},
      {"rsqrt", unary<Unary::kRsqrt>},
      {"rsub",
       [](AtenCall& call) {
         return call.math.sub(call.operand(1), times(call, call.self(), "alpha"));
       }},
      {"selu", unary<Unary::kSelu>},
      {"sigmoid", unary<Unary::kSigmoid>},
      {"sign", [](AtenCall& call) { return call.math.sign(call.self()); }},
      {"silu", unary<Unary::kSilu>},
      {"sin", unary<Unary::kSin>},
      {"softplus",
       [](AtenCall& call) {
         return call.apply(
             Unary{Unary::kSoftplus, call.real("beta", 1), call.real("threshold", 20)});
       }},
      {"softshrink", shrink},
      {"sqrt", unary<Unary::kSqrt>},
      {"square", [](AtenCall& call) { return call.math.mul(call.self(), call.self()); }},
      {"sub", add<Binary::kSub>},
      {"tanh", unary<Unary::kTanh>},
      {"threshold", threshold},
      {"true_divide", divide},
      {"trunc", unary<Unary::kTrunc>},
      {"where",
       [](AtenCall& call) {
         return call.math.where(call.self(), call.operand(1), call.operand(2));
       }},
      // Sizes, in a program with dynamic shapes.
      {"math.ceil", whole_number<Unary::kCeil>},
      {"math.floor", whole_number<Unary::kFloor>},
      {"math.trunc", whole_number<Unary::kTrunc>},
      {"operator.and_", binary<Binary::kAnd>},
      {"operator.floordiv", binary<Binary::kFloorDiv>},
      {"operator.mod", binary<Binary::kRemainder>},
      {"operator.or_", binary<Binary::kOr>},
      {"operator.truediv", divide},
      {"torch.sym_float", [](AtenCall& call) { return call.math.as_real(call.self()); }},
      {"torch.sym_int", whole_number<Unary::kTrunc>},
      {"torch.sym_max", binary<Binary::kMax>},
      {"torch.sym_min", binary<Binary::kMin>},
      {"torch.sym_not", logical_not},
  };
  for (const std::string name :
       {"add", "eq", "ge", "gt", "le", "lt", "mul", "ne", "neg", "pow", "sub"}) {
    table["operator." + name] = table.at(name);
  }
  return table;
}

}  // namespace refcnn

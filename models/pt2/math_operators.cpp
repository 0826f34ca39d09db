// ATen's activations, arithmetic and reductions, and Python's arithmetic on sizes.
#include <cmath>
#include <numbers>

#include "loaders/pt2.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

template <Unary::Kind kKind>
Value unary(AtenCall& call) {
  return call.apply(make_unary(kKind));
}

template <Binary::Kind kKind>
Value binary(AtenCall& call) {
  return call.math.binary(kKind, call.self(),
                          call.math.scaled(call.operand(1), call.real("alpha", 1)));
}

template <Comparison kComparison>
Value compare(AtenCall& call) {
  return call.math.compare(kComparison, call.self(), call.operand(1));
}

Value floor_divide(AtenCall& call) {
  return call.math.unary(Unary::kFloor, binary<Binary::kDiv>(call));
}
Value remainder(AtenCall& call) { return call.math.remainder(call.self(), call.operand(1)); }
Value power(AtenCall& call) { return call.math.power(call.self(), call.operand(1)); }
Value logical_not(AtenCall& call) {
  return call.math.compare(Comparison::kEqual, call.self(), Value::whole(0));
}
Value whole_part(AtenCall& call) { return call.math.as_integer(call.self()); }

/// On booleans only: the bitwise operators also take other integers.
template <Binary::Kind kKind>
Value logical(AtenCall& call) {
  const auto truth = [&](const Value& x) {
    return call.math.compare(Comparison::kNotEqual, x, Value::whole(0));
  };
  return call.math.binary(kKind, truth(call.self()), truth(call.operand(1)));
}

template <Value (*function)(AtenCall&)>
Value bitwise(AtenCall& call) {
  const FxTensor* recorded = call.state.recorded(call.at(0).text);
  if (recorded == nullptr || pt2_dtype(recorded->dtype_code) != DType::kBool) {
    fail("it is supported only on booleans");
  }
  return function(call);
}

Value divide(AtenCall& call) {
  const std::string mode = call.text("rounding_mode", "");
  if (mode == "floor") return floor_divide(call);
  const Value quotient = binary<Binary::kDiv>(call);
  return mode.empty() ? quotient : call.math.truncated(quotient);
}

Value clamp(AtenCall& call) {
  const Value low = call.has("min") ? call["min"] : Value::real(-HUGE_VAL);
  const Value high = call.has("max") ? call["max"] : Value::real(HUGE_VAL);
  if (low.is_constant() && high.is_constant() && low.rank() + high.rank() == 0) {
    return call.apply(clamp_between(low.number(), high.number()));
  }
  return call.math.binary(Binary::kMin, call.math.binary(Binary::kMax, call.self(), low), high);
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
  const Value low = call.math.compare(Comparison::kLessEqual, call.self(), call["threshold"]);
  return call.math.where(low, call["value"], call.self());
}

Value sign(AtenCall& call) {
  const Value x = call.self(), zero = Value::whole(0);
  const Value positive = call.math.compare(Comparison::kGreater, x, zero);
  return call.math.sub(positive, call.math.compare(Comparison::kLess, x, zero));
}

Value add_product(AtenCall& call) {
  const Value product = call.math.mul(call["tensor1"], call["tensor2"]);
  return call.math.add(call.self(), call.math.scaled(product, call.real("value", 1)));
}

template <Softmax::Kind kKind>
Value softmax(AtenCall& call) {
  return call.apply(Softmax{kKind, call.integer("dim")});
}

Value reduced(AtenCall& call, Reduce::Kind kind, const Value& x) {
  return call.math.apply(Reduce{kind, call.integers("dim"), call.flag("keepdim")}, {x});
}

template <Reduce::Kind kKind>
Value reduce(AtenCall& call) {
  return reduced(call, kKind, call.self());
}

template <Reduce::Kind kReduce, Binary::Kind kBinary>
Value extreme(AtenCall& call) {
  return call.has("other") ? binary<kBinary>(call) : reduce<kReduce>(call);
}

/// var, std, var_mean and std_mean.
Value spread(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self(), mean = call.apply(Reduce{Reduce::kMean, call.integers("dim"), true});
  if (x.size() == 0) fail("its input is empty");
  const Value centred = math.sub(x, mean);
  const double count = double(x.size()) / double(mean.size());
  const double correction = call.real("correction", call.flag("unbiased", true) ? 1 : 0);
  const Value variance = math.scaled(reduced(call, Reduce::kMean, math.mul(centred, centred)),
                                     count / std::max(count - correction, 0.0));
  if (call.node.op.ends_with("_mean")) call.more_outputs = {math.reshape(mean, variance.shape)};
  return call.node.op.starts_with("std") ? math.unary(Unary::kSqrt, variance) : variance;
}

/// A product with a triangle of ones.
Value cumulative_sum(AtenCall& call) {
  Algebra& math = call.math;
  const int64_t axis = call.integer("dim");
  const Value steps =
      math.range(Value::whole(0), Value::whole(call.self().size(axis)), Value::whole(1));
  const Value triangle = math.compare(Comparison::kLessEqual, math.reshape(steps, {-1, 1}), steps);
  return math.transpose(math.matmul(math.transpose(call.self(), axis, -1), math.as_real(triangle)),
                        axis, -1);
}

Value norm(AtenCall& call) {
  Algebra& math = call.math;
  const double order = call.real("ord", call.real("p", 2));
  if (order == 2) return reduce<Reduce::kL2>(call);
  if (order == 0) fail("the norm of order 0 is not supported");
  const Value size = math.unary(Unary::kAbs, call.self());
  if (std::isinf(order)) return reduced(call, order > 0 ? Reduce::kMax : Reduce::kMin, size);
  if (order == 1) return reduced(call, Reduce::kSum, size);
  const Value total = reduced(call, Reduce::kSum, math.power(size, Value::real(order)));
  return math.power(total, Value::real(1 / order));
}

}  // namespace

AtenOperators aten_math_operators() {
  using C = Comparison;
  AtenOperators table = {
      {"__and__", bitwise<logical<Binary::kMin>>},
      {"__or__", bitwise<logical<Binary::kMax>>},
      {"_log_softmax", softmax<Softmax::kLog>},
      {"_softmax", softmax<Softmax::kPlain>},
      {"abs", unary<Unary::kAbs>},
      {"add", binary<Binary::kAdd>},
      {"addcmul", add_product},
      {"amax", reduce<Reduce::kMax>},
      {"amin", reduce<Reduce::kMin>},
      {"bitwise_and", bitwise<logical<Binary::kMin>>},
      {"bitwise_not", bitwise<logical_not>},
      {"bitwise_or", bitwise<logical<Binary::kMax>>},
      {"ceil", unary<Unary::kCeil>},
      {"celu", [](AtenCall& call) { return call.math.celu(call.self(), call.real("alpha", 1)); }},
      {"clamp", clamp},
      {"clamp_max", clamp},
      {"clamp_min", clamp},
      {"clip", clamp},
      {"cos",
       [](AtenCall& call) {
         return call.math.mapped(call.self(), [](double x) { return std::cos(x); });
       }},
      {"cumsum", cumulative_sum},
      {"div", divide},
      {"elu", elu},
      {"eq", compare<C::kEqual>},
      {"erf", unary<Unary::kErf>},
      {"exp", unary<Unary::kExp>},
      {"expm1", [](AtenCall& call) { return call.math.shifted(unary<Unary::kExp>(call), -1); }},
      {"floor", unary<Unary::kFloor>},
      {"floor_divide", floor_divide},
      {"fmod", [](AtenCall& call) { return call.math.fmod(call.self(), call.operand(1)); }},
      {"ge", compare<C::kGreaterEqual>},
      {"gelu", gelu},
      {"glu", glu},
      {"gt", compare<C::kGreater>},
      {"hardsigmoid", unary<Unary::kHardSigmoid>},
      {"hardswish", unary<Unary::kHardSwish>},
      {"hardtanh",
       [](AtenCall& call) {
         return call.apply(clamp_between(call.real("min_val", -1), call.real("max_val", 1)));
       }},
      {"le", compare<C::kLessEqual>},
      {"leaky_relu",
       [](AtenCall& call) {
         return call.apply(Unary{Unary::kLeakyRelu, call.real("negative_slope", 0.01)});
       }},
      {"linalg_vector_norm", norm},
      {"log", unary<Unary::kLog>},
      {"log10",
       [](AtenCall& call) {
         return call.math.scaled(unary<Unary::kLog>(call), std::numbers::log10e);
       }},
      {"log1p",
       [](AtenCall& call) {
         return call.math.unary(Unary::kLog, call.math.shifted(call.self(), 1));
       }},
      {"log2",
       [](AtenCall& call) {
         return call.math.scaled(unary<Unary::kLog>(call), std::numbers::log2e);
       }},
      {"log_sigmoid", log_sigmoid},
      {"log_softmax", softmax<Softmax::kLog>},
      {"logical_and", logical<Binary::kMin>},
      {"logical_not", logical_not},
      {"logical_or", logical<Binary::kMax>},
      {"lt", compare<C::kLess>},
      {"masked_fill",
       [](AtenCall& call) { return call.math.where(call["mask"], call["value"], call.self()); }},
      {"max", extreme<Reduce::kMax, Binary::kMax>},
      {"maximum", binary<Binary::kMax>},
      {"mean", reduce<Reduce::kMean>},
      {"min", extreme<Reduce::kMin, Binary::kMin>},
      {"minimum", binary<Binary::kMin>},
      {"mish", unary<Unary::kMish>},
      {"mul", binary<Binary::kMul>},
      {"ne", compare<C::kNotEqual>},
      {"neg", unary<Unary::kNeg>},
      {"norm", norm},
      {"pow", power},
      {"reciprocal", unary<Unary::kReciprocal>},
      {"relu", unary<Unary::kRelu>},
      {"relu6", unary<Unary::kRelu6>},
      {"remainder", remainder},
      {"round",
       [](AtenCall& call) {
         return call.math.mapped(call.self(), [](double x) { return std::nearbyint(x); });
       }},
      {"rsqrt", unary<Unary::kRsqrt>},
      {"rsub",
       [](AtenCall& call) {
         return call.math.sub(call.operand(1),
                              call.math.scaled(call.self(), call.real("alpha", 1)));
       }},
      {"selu", unary<Unary::kSelu>},
      {"sigmoid", unary<Unary::kSigmoid>},
      {"sign", sign},
      {"silu", unary<Unary::kSilu>},
      {"sin",
       [](AtenCall& call) {
         return call.math.mapped(call.self(), [](double x) { return std::sin(x); });
       }},
      {"softmax", softmax<Softmax::kPlain>},
      {"softplus",
       [](AtenCall& call) {
         return call.apply(
             Unary{Unary::kSoftplus, call.real("beta", 1), call.real("threshold", 20)});
       }},
      {"sqrt", unary<Unary::kSqrt>},
      {"square", [](AtenCall& call) { return call.math.mul(call.self(), call.self()); }},
      {"std", spread},
      {"std_mean", spread},
      {"sub", binary<Binary::kSub>},
      {"sum", reduce<Reduce::kSum>},
      {"tanh", unary<Unary::kTanh>},
      {"threshold", threshold},
      {"true_divide", divide},
      {"trunc", [](AtenCall& call) { return call.math.truncated(call.self()); }},
      {"var", spread},
      {"var_mean", spread},
      {"where",
       [](AtenCall& call) {
         return call.math.where(call.self(), call.operand(1), call.operand(2));
       }},
      // Sizes, in a program with dynamic shapes.
      {"math.ceil", unary<Unary::kCeil>},
      {"math.floor", unary<Unary::kFloor>},
      {"math.trunc", whole_part},
      {"operator.and_", logical<Binary::kMin>},
      {"operator.floordiv", floor_divide},
      {"operator.mod", remainder},
      {"operator.or_", logical<Binary::kMax>},
      {"operator.truediv", divide},
      {"torch.sym_float", unary<Unary::kIdentity>},
      {"torch.sym_int", whole_part},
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

// ONNX's activations, arithmetic, reductions and casts.
#include <cmath>

#include "core/dtype.hpp"
#include "graph/shapes.hpp"
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

template <Unary::Kind kKind>
Value unary(OnnxCall& call) {
  return call.math.unary(kKind, call[0]);
}

Value clip(OnnxCall& call) {
  const auto bound = [&](size_t input, const char* name) {
    return call.attribute(name) != nullptr ? Value::real(call.real(name, 0)) : call.optional(input);
  };
  const auto scalar = [&](const std::optional<Value>& x) {
    return x && x->is_constant() && x->size() == 1 ? call.math.reshape(*x, {}) : x;
  };
  return call.math.clamp(call[0], scalar(bound(1, "min")), scalar(bound(2, "max")));
}

Value sign(OnnxCall& call) {
  const Value result = call.math.sign(call[0]);
  return call[0].is_real() ? call.math.where(call.math.is_nan(call[0]), call[0], result) : result;
}

Value is_infinite(OnnxCall& call) {
  const bool above = call.integer("detect_positive", 1) != 0,
             below = call.integer("detect_negative", 1) != 0;
  if (above && below) return call.math.is_infinite(call[0]);
  return call.math.compare(Compare::kEqual, call[0],
                           Value::real(above   ? HUGE_VAL
                                       : below ? -HUGE_VAL
                                               : NAN));
}

Value shrink(OnnxCall& call) {
  Algebra& math = call.math;
  const Value& x = call[0];
  if (!x.is_real()) fail("it is not supported on integers");
  const double bias = call.real("bias", 0), bound = call.real("lambd", 0.5);
  const Value above = math.where(math.compare(Compare::kGreater, x, Value::real(bound)),
                                 math.shifted(x, -bias), Value::real(0));
  return math.where(math.compare(Compare::kLess, x, Value::real(-bound)), math.shifted(x, bias),
                    above);
}

Value thresholded_relu(OnnxCall& call) {
  const Value kept =
      call.math.compare(Compare::kGreater, call[0], Value::real(call.real("alpha", 1)));
  return call.math.where(kept, call[0], Value::real(0));
}

Value gelu(OnnxCall& call) {
  const std::string form = call.text("approximate", "none");
  if (form != "none" && form != "tanh") fail("approximate is '{}'", form);
  return call.apply(make_unary(form == "tanh" ? Unary::kGeluTanh : Unary::kGelu));
}

/// Before opset 7, `axis` says where the second operand's axes start in the first.
Value second_operand(OnnxCall& call) {
  const Value& b = call[1];
  const bool broadcasts = call.integer("broadcast", 0) != 0;
  if (call.attribute("axis") == nullptr || !broadcasts) return b;
  const int64_t axis = resolve_axis(call.integer("axis"), call[0].shape.size());
  Shape shape = b.shape;
  shape.resize(std::max(b.rank(), call[0].rank() - axis), 1);
  return call.math.reshape(b, shape);
}

template <Binary::Kind kKind>
Value binary(OnnxCall& call) {
  return call.math.binary(kKind, call[0], second_operand(call));
}

/// The result has the type of the base.
Value power(OnnxCall& call) {
  Algebra& math = call.math;
  const Value& base = call[0];
  Value exponent = second_operand(call);
  // No value of a graph has this type, but an exponent is only read.
  if (exponent.dtype == DType::kUInt64)
    exponent = Value::wholes(exponent.shape, exponent.integers());
  if (base.is_real() || !exponent.is_real())
    return math.power(base, math.promoted(exponent, base.dtype));
  if (!base.is_constant() || !exponent.is_constant())
    fail("a real power of integers is supported only on constants");
  return math.cast(math.power(math.promoted(base, DType::kFloat64), exponent), base.dtype);
}

template <Binary::Kind kKind>
Value variadic(OnnxCall& call) {
  const std::vector<Value> inputs = call.all_inputs();
  Value result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = call.math.binary(kKind, result, inputs[i]);
  return result;
}

Value modulo(OnnxCall& call) {
  return call.math.binary(call.integer("fmod", 0) != 0 ? Binary::kFmod : Binary::kRemainder,
                          call[0], call[1]);
}

template <Compare::Kind kKind>
Value compare(OnnxCall& call) {
  return call.math.compare(kKind, call[0], second_operand(call));
}

template <Softmax::Kind kKind>
Value softmax(OnnxCall& call) {
  const Value& x = call[0];
  const int64_t axis = resolve_axis(call.integer("axis", call.opset < 13 ? 1 : -1), x.shape.size());
  // Before opset 13 it runs over the axis and all after it.
  const int64_t row = element_count(x.shape, axis, x.rank());
  if (call.opset >= 13 || row == x.shape[axis]) return call.apply(Softmax{kKind, axis});
  const Value rows = call.math.reshape(x, {-1, row});
  return call.math.reshape(call.math.apply(Softmax{kKind, 1}, {rows}), x.shape);
}

struct Reduction {
  Value x;
  Shape axes;
  bool keepdim;
};

Reduction reduction_of(OnnxCall& call, const Value& x) {
  const Shape axes = call.integers("axes", 1).value_or(Shape());
  const bool keepdim = call.integer("keepdims", 1) != 0;
  if (call.integer("noop_with_empty_axes", 0) == 0 || !axes.empty()) return {x, axes, keepdim};
  // To reduce no axis is to reduce a new one of size 1.
  return {call.math.reshape(x, Algebra::unsqueezed(x.shape, {-1})), {-1}, false};
}

Value reduced(OnnxCall& call, Reduce::Kind kind, const Value& terms) {
  const auto [x, axes, keepdim] = reduction_of(call, terms);
  if (kind != Reduce::kMean || x.is_real())
    return call.math.apply(Reduce{kind, axes, keepdim}, {x});
  const Value total = call.math.apply(Reduce{Reduce::kSum, axes, keepdim}, {x});
  return call.math.binary(Binary::kDiv, total,
                          Value::whole(x.size() / std::max<int64_t>(total.size(), 1)));
}

template <Reduce::Kind kKind>
Value reduce(OnnxCall& call) {
  return reduced(call, kKind, call[0]);
}

template <ArgMax::Kind kKind>
Value arg_max(OnnxCall& call) {
  Algebra& math = call.math;
  const ArgMax op{kKind, call.integer("axis", 0), call.integer("keepdims", 1) != 0};
  if (call.integer("select_last_index", 0) == 0) return call.apply(op);
  const Value from_end = math.apply(op, {call.apply(Slice{op.dim, -1, -Slice::kEnd, -1})});
  return math.sub(Value::whole(call[0].size(op.dim) - 1), from_end);
}

Value reduce_product(OnnxCall& call) {
  const auto [x, axes, keepdim] = reduction_of(call, call[0]);
  return call.math.product(x, axes, keepdim);
}

const Value& real_input(const OnnxCall& call) {
  if (!call[0].is_real()) fail("it is not supported on integers");
  return call[0];
}

Value log_sum_exp(OnnxCall& call) {
  const auto [x, axes, keepdim] = reduction_of(call, real_input(call));
  return call.math.log_sum_exp(x, axes, keepdim);
}

Value cumulative_sum(OnnxCall& call) {
  Algebra& math = call.math;
  const int64_t axis = resolve_axis(call[1].integer(), call[0].shape.size());
  const bool reverse = call.integer("reverse", 0) != 0;
  const auto turned = [&](const Value& x) {
    return reverse ? math.apply(Slice{axis, -1, -Slice::kEnd, -1}, {x}) : x;
  };
  Value x = turned(call[0]);
  if (call.integer("exclusive", 0) != 0) {
    Pad delay{Shape(x.shape.size(), 0), Shape(x.shape.size(), 0)};
    delay.before[axis] = 1;
    x = math.slice(math.apply(delay, {x}), axis, 0, -1);
  }
  return turned(math.cumulative_sum(x, axis));
}

Value cast_to(OnnxCall& call, DType dtype) {
  call.attribute("round_mode");  // Only for a type that no tensor here can hold.
  const bool saturates =
      call.integer("saturate", 1) != 0 && is_floating(dtype) && dtype_size(dtype) == 1;
  if (!saturates) return call.math.cast(call[0], dtype);
  const double greatest = float_layout(dtype).greatest;
  const Value wide = call.math.promoted(call[0], DType::kFloat32);
  return call.math.cast(call.math.apply(clamp_between(-greatest, greatest), {wide}), dtype);
}

Value cast(OnnxCall& call) {
  const std::optional<DType> dtype = onnx_dtype(call.integer("to"));
  if (!dtype) fail("casting to type {} is not supported", call.integer("to"));
  return cast_to(call, *dtype);
}

}  // namespace

OnnxOperators onnx_math_operators() {
  return {
      {"Abs", unary<Unary::kAbs>},
      {"Add", binary<Binary::kAdd>},
      {"And", binary<Binary::kAnd>},
      {"ArgMax", arg_max<ArgMax::kMax>},
      {"ArgMin", arg_max<ArgMax::kMin>},
      {"BitShift",
       [](OnnxCall& call) {
         return call.math.shift_bits(call[0], call[1], call.text("direction", "") == "LEFT");
       }},
      {"BitwiseAnd", binary<Binary::kAnd>},
      {"BitwiseNot", [](OnnxCall& call) { return call.math.bitwise_not(call[0]); }},
      {"BitwiseOr", binary<Binary::kOr>},
      {"BitwiseXor", binary<Binary::kXor>},
      {"Cast", cast},
      {"CastLike", [](OnnxCall& call) { return cast_to(call, call[1].dtype); }},
      {"Ceil", unary<Unary::kCeil>},
      {"Celu", [](OnnxCall& call) { return call.math.celu(call[0], call.real("alpha", 1)); }},
      {"Clip", clip},
      {"Cos", unary<Unary::kCos>},
      {"CumSum", cumulative_sum},
      {"Div", binary<Binary::kDiv>},
      {"Elu",
       [](OnnxCall& call) {
         return call.apply(Unary{Unary::kElu, call.real("alpha", 1)});
       }},
      {"Equal", compare<Compare::kEqual>},
      {"Erf", [](OnnxCall& call) { return call.math.unary(Unary::kErf, real_input(call)); }},
      {"Exp", unary<Unary::kExp>},
      {"Floor", unary<Unary::kFloor>},
      {"Gelu", gelu},
      {"Greater", compare<Compare::kGreater>},
      {"GreaterOrEqual", compare<Compare::kGreaterEqual>},
      {"HardSigmoid",
       [](OnnxCall& call) {
         return call.apply(
             Unary{Unary::kHardSigmoid, call.real("alpha", 0.2), call.real("beta", 0.5)});
       }},
      {"HardSwish", unary<Unary::kHardSwish>},
      {"Identity", unary<Unary::kIdentity>},
      {"IsInf", is_infinite},
      {"IsNaN", [](OnnxCall& call) { return call.math.is_nan(call[0]); }},
      {"LeakyRelu",
       [](OnnxCall& call) {
         return call.apply(Unary{Unary::kLeakyRelu, call.real("alpha", 0.01)});
       }},
      {"Less", compare<Compare::kLess>},
      {"LessOrEqual", compare<Compare::kLessEqual>},
      {"Log", unary<Unary::kLog>},
      {"LogSoftmax", softmax<Softmax::kLog>},
      {"Max", variadic<Binary::kMax>},
      {"Mean",
       [](OnnxCall& call) {
         return call.math.scaled(variadic<Binary::kAdd>(call), 1 / double(call.node.inputs.size()));
       }},
      {"Min", variadic<Binary::kMin>},
      {"Mish", unary<Unary::kMish>},
      {"Mod", modulo},
      {"Mul", binary<Binary::kMul>},
      {"Neg", unary<Unary::kNeg>},
      {"Not", [](OnnxCall& call) { return call.math.logical_not(call[0]); }},
      {"Or", binary<Binary::kOr>},
      {"Pow", power},
      {"Reciprocal", unary<Unary::kReciprocal>},
      {"ReduceL1",
       [](OnnxCall& call) {
         return reduced(call, Reduce::kSum, call.math.unary(Unary::kAbs, call[0]));
       }},
      {"ReduceL2", reduce<Reduce::kL2>},
      {"ReduceLogSum",
       [](OnnxCall& call) {
         return call.math.unary(Unary::kLog, reduced(call, Reduce::kSum, real_input(call)));
       }},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", reduce<Reduce::kMax>},
      {"ReduceMean", reduce<Reduce::kMean>},
      {"ReduceMin", reduce<Reduce::kMin>},
      {"ReduceProd", reduce_product},
      {"ReduceSum", reduce<Reduce::kSum>},
      {"ReduceSumSquare",
       [](OnnxCall& call) { return reduced(call, Reduce::kSum, call.math.mul(call[0], call[0])); }},
      {"Relu", unary<Unary::kRelu>},
      {"Round", unary<Unary::kRound>},
      {"Selu",
       [](OnnxCall& call) {
         const Unary usual = make_unary(Unary::kSelu);
         return call.apply(
             Unary{Unary::kSelu, call.real("alpha", usual.alpha), call.real("gamma", usual.beta)});
       }},
      {"Shrink", shrink},
      {"Sigmoid", unary<Unary::kSigmoid>},
      {"Sign", sign},
      {"Sin", unary<Unary::kSin>},
      {"Softmax", softmax<Softmax::kPlain>},
      {"Softplus", unary<Unary::kSoftplus>},
      {"Softsign",
       [](OnnxCall& call) {
         return call.math.div(call[0], call.math.shifted(call.math.unary(Unary::kAbs, call[0]), 1));
       }},
      {"Sqrt", unary<Unary::kSqrt>},
      {"Sub", binary<Binary::kSub>},
      {"Sum", variadic<Binary::kAdd>},
      {"Tanh", unary<Unary::kTanh>},
      {"ThresholdedRelu", thresholded_relu},
      {"Xor", binary<Binary::kXor>},
      {"Where", [](OnnxCall& call) { return call.math.where(call[0], call[1], call[2]); }},
  };
}

}  // namespace refcnn

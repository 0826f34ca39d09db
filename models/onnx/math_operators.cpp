// ONNX's activations, arithmetic, reductions and casts.
#include <cmath>

#include "core/dtype.hpp"
#include "graph/shapes.hpp"
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

template <Unary::Kind kKind>
Value unary(OnnxCall& call) {
  return call.apply(make_unary(kKind));
}

/// Sizes are scaled in float32 before they are rounded, and float64 can fall on the other side.
Value as_float32(OnnxCall& call) {
  const Value& x = call[0];
  if (!x.is_constant() || x.is_integer || !x.constant.key.empty()) return x;
  return call.math.mapped(x, [](double v) { return std::abs(v) < 1e38 ? double(float(v)) : v; });
}

template <Unary::Kind kKind>
Value rounded(OnnxCall& call) {
  return call.math.unary(kKind, as_float32(call));
}

Value clip(OnnxCall& call) {
  if ((call.has(1) && !call[1].is_constant()) || (call.has(2) && !call[2].is_constant())) {
    const Value raised = call.has(1) ? call.math.binary(Binary::kMax, call[0], call[1]) : call[0];
    return call.has(2) ? call.math.binary(Binary::kMin, raised, call[2]) : raised;
  }
  return call.apply(clamp_between(call.has(1) ? call[1].number() : call.real("min", -HUGE_VAL),
                                  call.has(2) ? call[2].number() : call.real("max", HUGE_VAL)));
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
  const Value &a = call[0], b = second_operand(call);
  const Value result =
      kKind == Binary::kPow ? call.math.power(a, b) : call.math.binary(kKind, a, b);
  if (!a.is_integer || !b.is_integer) return result;
  if (!result.is_constant()) fail("integer arithmetic on data is not supported");
  return call.math.as_integer(result);
}

template <Binary::Kind kKind>
Value variadic(OnnxCall& call) {
  const std::vector<Value> inputs = call.all_inputs();
  Value result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = call.math.binary(kKind, result, inputs[i]);
  return result;
}

Value modulo(OnnxCall& call) {
  if (call.integer("fmod", 0) != 0) return call.math.fmod(call[0], call[1]);
  return call.math.remainder(call[0], call[1]);
}

template <Comparison kComparison>
Value compare(OnnxCall& call) {
  return call.math.compare(kComparison, call[0], second_operand(call));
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

Value reduced(OnnxCall& call, Reduce::Kind kind, const Value& x) {
  const Shape axes = call.integers("axes", 1).value_or(Shape());
  const bool keepdim = call.integer("keepdims", 1) != 0;
  if (call.integer("noop_with_empty_axes", 0) != 0 && axes.empty()) {
    return call.math.unary(kind == Reduce::kL2 ? Unary::kAbs : Unary::kIdentity, x);
  }
  const Value result = call.math.apply(Reduce{kind, axes, keepdim}, {x});
  return x.is_integer ? call.math.as_integer(result) : result;
}

template <Reduce::Kind kKind>
Value reduce(OnnxCall& call) {
  return reduced(call, kKind, call[0]);
}

Value reduce_product(OnnxCall& call) {
  const Shape shape = reduced(call, Reduce::kSum, call[0]).shape;
  if (!call[0].is_constant() || !call[0].is_integer || element_count(shape) != 1) {
    fail("it is supported only on a list of sizes");
  }
  double product = 1;
  for (const double size : call[0].reals()) product *= size;
  return call.math.as_integer(Value(Tensor(shape, std::vector{product})));
}

/// Data keeps the back end's precision, whatever floating-point type the file asks for.
Value cast_to(OnnxCall& call, DType dtype) {
  for (const char* name : {"saturate", "round_mode"}) call.attribute(name);
  const Value& x = call[0];
  if (dtype == DType::kBool) return call.math.compare(Comparison::kNotEqual, x, Value::whole(0));
  if (dtype == DType::kFloat8E4M3FN || dtype == DType::kFloat8E5M2) {
    fail("casting to {} is not supported", dtype_name(dtype));
  }
  if (is_floating(dtype)) return call.math.as_real(x);
  if (dtype != DType::kInt64 && dtype != DType::kInt32) {
    fail("casting to {} is not supported", dtype_name(dtype));
  }
  return call.math.as_integer(as_float32(call));
}

Value cast(OnnxCall& call) {
  const std::optional<DType> dtype = onnx_dtype(call.integer("to"));
  if (!dtype) fail("casting to type {} is not supported", call.integer("to"));
  return cast_to(call, *dtype);
}

Value cast_like(OnnxCall& call) {
  if (call[1].is_constant()) return cast_to(call, call[1].constant.tensor.dtype());
  return cast_to(call, call[1].is_integer ? DType::kInt64 : DType::kFloat32);
}

}  // namespace

OnnxOperators onnx_math_operators() {
  return {
      {"Abs", unary<Unary::kAbs>},
      {"Add", binary<Binary::kAdd>},
      {"And", variadic<Binary::kMin>},
      {"Cast", cast},
      {"CastLike", cast_like},
      {"Ceil", rounded<Unary::kCeil>},
      {"Celu", [](OnnxCall& call) { return call.math.celu(call[0], call.real("alpha", 1)); }},
      {"Clip", clip},
      {"Div", binary<Binary::kDiv>},
      {"Elu",
       [](OnnxCall& call) {
         return call.apply(Unary{Unary::kElu, call.real("alpha", 1)});
       }},
      {"Equal", compare<Comparison::kEqual>},
      {"Erf", unary<Unary::kErf>},
      {"Exp", unary<Unary::kExp>},
      {"Floor", rounded<Unary::kFloor>},
      {"Gelu", gelu},
      {"Greater", compare<Comparison::kGreater>},
      {"GreaterOrEqual", compare<Comparison::kGreaterEqual>},
      {"HardSigmoid",
       [](OnnxCall& call) {
         return call.apply(
             Unary{Unary::kHardSigmoid, call.real("alpha", 0.2), call.real("beta", 0.5)});
       }},
      {"HardSwish", unary<Unary::kHardSwish>},
      {"Identity", unary<Unary::kIdentity>},
      {"LeakyRelu",
       [](OnnxCall& call) {
         return call.apply(Unary{Unary::kLeakyRelu, call.real("alpha", 0.01)});
       }},
      {"Less", compare<Comparison::kLess>},
      {"LessOrEqual", compare<Comparison::kLessEqual>},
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
      {"Or", variadic<Binary::kMax>},
      {"Pow", binary<Binary::kPow>},
      {"Reciprocal", unary<Unary::kReciprocal>},
      {"ReduceL1",
       [](OnnxCall& call) {
         return reduced(call, Reduce::kSum, call.math.unary(Unary::kAbs, call[0]));
       }},
      {"ReduceL2", reduce<Reduce::kL2>},
      {"ReduceMax", reduce<Reduce::kMax>},
      {"ReduceMean", reduce<Reduce::kMean>},
      {"ReduceMin", reduce<Reduce::kMin>},
      {"ReduceProd", reduce_product},
      {"ReduceSum", reduce<Reduce::kSum>},
      {"ReduceSumSquare",
       [](OnnxCall& call) { return reduced(call, Reduce::kSum, call.math.mul(call[0], call[0])); }},
      {"Relu", unary<Unary::kRelu>},
      {"Selu",
       [](OnnxCall& call) {
         const Unary usual = make_unary(Unary::kSelu);
         return call.apply(
             Unary{Unary::kSelu, call.real("alpha", usual.alpha), call.real("gamma", usual.beta)});
       }},
      {"Sigmoid", unary<Unary::kSigmoid>},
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
      {"Where", [](OnnxCall& call) { return call.math.where(call[0], call[1], call[2]); }},
  };
}

}  // namespace refcnn

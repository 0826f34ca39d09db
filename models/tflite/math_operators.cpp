// TensorFlow Lite's activations, arithmetic and reductions.
#include <algorithm>

#include "graph/shapes.hpp"
#include "models/tflite/call.hpp"

namespace refcnn::tflite {
namespace {

template <Unary::Kind kKind>
Value unary(Call& call) {
  return call.math.unary(kKind, call[0]);
}

template <Binary::Kind kKind>
Value binary(Call& call) {
  return call.math.binary(kKind, call[0], call[1]);
}

template <Binary::Kind kKind, class Options>
Value arithmetic(Call& call) {
  return call.activated(binary<kKind>(call), call.activation<Options>());
}

template <Compare::Kind kKind>
Value compare(Call& call) {
  return call.math.compare(kKind, call[0], call[1]);
}

/// An axis may be listed twice.
Shape reduced_axes(const Call& call) {
  Shape axes = call[1].integers();
  call.math.spend(std::ssize(axes));
  for (int64_t& axis : axes) axis = resolve_axis(axis, call[0].shape.size());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

template <Reduce::Kind kKind>
Value reduce(Call& call) {
  Reduce op{kKind, reduced_axes(call),
            call.options<ReduceOptions>().flag(ReduceOptions::kKeepDims)};
  if (op.dim.empty()) return call[0];
  if (call[0].quantization && (kKind == Reduce::kMean || kKind == Reduce::kSum))
    op.requantize = call.requantization();
  return call.apply(op);
}

template <ArgMax::Kind kKind>
Value arg_max(Call& call) {
  return call.math.cast(call.apply(ArgMax{kKind, call[1].integer()}), call.stated_output().dtype);
}

/// Converters use it to count the elements of a shape.
Value reduce_product(Call& call) {
  if (!call[0].is_constant() || call[0].rank() != 1 || reduced_axes(call).empty())
    fail("it is supported only on a constant list");
  Value product = call.math.slice(call[0], 0, 0, 1);
  for (int64_t i = 1; i < call[0].size(); ++i)
    product = call.math.mul(product, call.math.slice(call[0], 0, i, i + 1));
  return call.options<ReduceOptions>().flag(ReduceOptions::kKeepDims)
             ? product
             : call.math.reshape(product, {});
}

Value softmax(Call& call) {
  const float beta = call.options<SoftmaxOptions>().scalar<float>(SoftmaxOptions::kBeta);
  return call.math.apply(Softmax{Softmax::kPlain, -1}, {call.math.scaled(call[0], beta)});
}

Value l2_normalization(Call& call) {
  constexpr double kLeastLength = 1e-6;
  Algebra& math = call.math;
  const Value length =
      math.clamp(call.apply(Reduce{Reduce::kL2, {-1}, true}), Value::real(kLeastLength), {});
  return call.activated(math.div(call[0], length), call.activation<L2NormOptions>());
}

Value response_norm(Call& call) {
  using Options = ResponseNormOptions;
  const FlatTable options = call.options<Options>();
  Algebra& math = call.math;
  const int64_t radius = options.scalar<std::int32_t>(Options::kRadius), size = 2 * radius + 1;
  // Its alpha multiplies a sum, not a mean.
  const Value y = math.local_response_norm(math.permute(call[0], {0, 3, 1, 2}), size, radius,
                                           options.scalar<float>(Options::kAlpha) * double(size),
                                           options.scalar<float>(Options::kBeta),
                                           options.scalar<float>(Options::kBias));
  return math.permute(y, {0, 2, 3, 1});
}

Value add_all(Call& call) {
  Value sum = call[0];
  for (size_t i = 1; i < call.op.inputs.size(); ++i) sum = call.math.add(sum, call[i]);
  return sum;
}

/// A condition with one axis chooses whole rows.
Value select_rows(Call& call) {
  if (call[0].rank() != 1 || call[1].rank() < 2) return call.math.where(call[0], call[1], call[2]);
  Shape shape(call[1].rank(), 1);
  shape[0] = -1;
  return call.math.where(call.math.reshape(call[0], shape), call[1], call[2]);
}

Value dequantize(Call& call) {
  if (call[0].is_constant())
    return call.math.promoted(Value(call.real_constant(0)), DType::kFloat32);
  return call[0].quantization ? call.math.dequantize(call[0]) : call[0];
}

}  // namespace

Operators math_operators() {
  return {
      {"RELU", unary<Unary::kRelu>},
      {"RELU6", unary<Unary::kRelu6>},
      {"RELU_N1_TO_1", [](Call& call) { return call.apply(clamp_between(-1, 1)); }},
      {"RELU_0_TO_1", [](Call& call) { return call.apply(clamp_between(0, 1)); }},
      {"LEAKY_RELU",
       [](Call& call) {
         return call.apply(Unary{Unary::kLeakyRelu, call.options<LeakyReluOptions>().scalar<float>(
                                                        LeakyReluOptions::kAlpha)});
       }},
      {"PRELU", [](Call& call) { return sloped_below_zero(call.math, call[0], call[1]); }},
      {"ELU", unary<Unary::kElu>},
      {"GELU",
       [](Call& call) {
         return call.math.unary(call.options<GeluOptions>().flag(GeluOptions::kApproximate)
                                    ? Unary::kGeluTanh
                                    : Unary::kGelu,
                                call[0]);
       }},
      {"HARD_SWISH", unary<Unary::kHardSwish>},
      {"LOGISTIC", unary<Unary::kSigmoid>},
      {"TANH", unary<Unary::kTanh>},
      {"SOFTMAX", softmax},
      {"LOG_SOFTMAX",
       [](Call& call) {
         return call.apply(Softmax{Softmax::kLog, -1});
       }},
      {"L2_NORMALIZATION", l2_normalization},
      {"LOCAL_RESPONSE_NORMALIZATION", response_norm},
      {"ABS", unary<Unary::kAbs>},
      {"NEG", unary<Unary::kNeg>},
      {"EXP", unary<Unary::kExp>},
      {"LOG", unary<Unary::kLog>},
      {"SQRT", unary<Unary::kSqrt>},
      {"RSQRT", unary<Unary::kRsqrt>},
      {"SIN", unary<Unary::kSin>},
      {"COS", unary<Unary::kCos>},
      {"FLOOR", unary<Unary::kFloor>},
      {"CEIL", unary<Unary::kCeil>},
      {"ROUND", unary<Unary::kRound>},
      {"SIGN", [](Call& call) { return call.math.sign(call[0]); }},
      {"SQUARE", [](Call& call) { return call.math.mul(call[0], call[0]); }},
      {"ADD", arithmetic<Binary::kAdd, AddOptions>},
      {"SUB", arithmetic<Binary::kSub, SubOptions>},
      {"MUL", arithmetic<Binary::kMul, MulOptions>},
      {"DIV", arithmetic<Binary::kDiv, DivOptions>},
      {"ADD_N", add_all},
      {"MAXIMUM", binary<Binary::kMax>},
      {"MINIMUM", binary<Binary::kMin>},
      {"FLOOR_DIV", binary<Binary::kFloorDiv>},
      {"FLOOR_MOD", binary<Binary::kRemainder>},
      {"POW", [](Call& call) { return call.math.power(call[0], call[1]); }},
      {"SQUARED_DIFFERENCE",
       [](Call& call) { return call.math.power(binary<Binary::kSub>(call), Value::whole(2)); }},
      {"EQUAL", compare<Compare::kEqual>},
      {"NOT_EQUAL", compare<Compare::kNotEqual>},
      {"LESS", compare<Compare::kLess>},
      {"LESS_EQUAL", compare<Compare::kLessEqual>},
      {"GREATER", compare<Compare::kGreater>},
      {"GREATER_EQUAL", compare<Compare::kGreaterEqual>},
      {"LOGICAL_AND", binary<Binary::kAnd>},
      {"LOGICAL_OR", binary<Binary::kOr>},
      {"LOGICAL_NOT", [](Call& call) { return call.math.logical_not(call[0]); }},
      {"SELECT", select_rows},
      {"SELECT_V2", [](Call& call) { return call.math.where(call[0], call[1], call[2]); }},
      {"MEAN", reduce<Reduce::kMean>},
      {"SUM", reduce<Reduce::kSum>},
      {"REDUCE_MAX", reduce<Reduce::kMax>},
      {"REDUCE_MIN", reduce<Reduce::kMin>},
      {"ARG_MAX", arg_max<ArgMax::kMax>},
      {"ARG_MIN", arg_max<ArgMax::kMin>},
      {"REDUCE_PROD", reduce_product},
      {"CAST", [](Call& call) { return call.math.cast(call[0], call.stated_output().dtype); }},
      {"DEQUANTIZE", dequantize},
      {"QUANTIZE", [](Call& call) { return call.math.quantize(call[0], call.requantization()); }},
  };
}

}  // namespace refcnn::tflite

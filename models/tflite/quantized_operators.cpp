// TensorFlow Lite's arithmetic on quantized values.
#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "graph/fixed_point.hpp"
#include "models/tflite/call.hpp"

namespace refcnn::tflite {
namespace {

template <Binary::Kind kKind, class Options>
Value requantized_binary(Call& call) {
  return call.math.apply(Binary{kKind, call.requantization(call.activation<Options>())},
                         {call[0], call[1]});
}

/// The kernel compares the stored integers, whatever they stand for.
template <Binary::Kind kKind>
Value stored_extreme(Call& call) {
  return call.math.apply(Binary{kKind},
                         {call[0], relabelled(call.math, call[1], call[0].quantization)});
}

Value quantized_softmax(Call& call) {
  Quantization input = required_quantization(call[0]);
  const float beta = call.options<SoftmaxOptions>().scalar<float>(SoftmaxOptions::kBeta);
  const double scale = double{input.scale} * beta;
  input.scale *= beta;
  if (input.scale != scale) fail("a beta of {} is not supported on quantized values", beta);
  const DType dtype = call.requantization().dtype;
  const Requantization output{dtype,
                              {1.0F / 256, static_cast<std::int32_t>(integer_range(dtype).first)}};
  return call.math.apply(Softmax{Softmax::kPlain, -1, output},
                         {relabelled(call.math, call[0], input)});
}

Value quantized_prelu(Call& call) {
  Algebra& math = call.math;
  const Value& x = call[0];
  const Requantization output = call.requantization();
  Value zero(integer_tensor(x.dtype, {}, Shape{required_quantization(x).zero_point}));
  zero.quantization = x.quantization;
  return math.apply(
      Select(), {math.apply(Compare{Compare::kLess}, {x, zero}),
                 math.apply(Binary{Binary::kMul, output}, {x, call[1]}), math.quantize(x, output)});
}

/// rescaled() with double rounding, spelled in layers on int64.
Value rescaled_in_layers(Algebra& math, const Value& x, const Multiplier& factor) {
  const auto times = [&](const Value& value, int64_t number) {
    return math.mul(value, Value::whole(number));
  };
  const auto divided = [&](const Value& value, int64_t offset, int bits) {
    return math.binary(Binary::kFloorDiv, math.add(value, Value::whole(offset)),
                       Value::whole(int64_t{1} << bits));
  };
  const Value shifted = factor.exponent > 0 ? times(x, int64_t{1} << factor.exponent) : x;
  // The fraction is taken in two halves, which keeps each product within a double's 53 bits.
  const Value low = divided(times(shifted, factor.fraction & 0xffff), 1 << 30, 16);
  Value high = divided(math.add(times(shifted, factor.fraction >> 16), low), 0, 15);
  if (factor.exponent >= 0) return high;
  const Value negative =
      math.cast(math.compare(Compare::kLess, high, Value::whole(0)), DType::kInt64);
  return divided(math.sub(high, negative), int64_t{1} << (-factor.exponent - 1), -factor.exponent);
}

/// Layer norms are made of it. Like an addition, but with seven bits to spare.
Value squared_difference(Call& call) {
  constexpr int kBits = 7;
  Algebra& math = call.math;
  const Requantization output = call.requantization();
  const double common =
      2.0 * std::max(required_quantization(call[0]).scale, required_quantization(call[1]).scale);
  const auto operand = [&](const Value& x) {
    const Value centred = math.sub(math.cast(math.stored_integers(x), DType::kInt64),
                                   Value::whole(x.quantization->zero_point));
    return rescaled_in_layers(math, math.mul(centred, Value::whole(1 << kBits)),
                              Multiplier(x.quantization->scale / common));
  };
  const Value left = operand(call[0]), difference = math.sub(left, operand(call[1]));
  const Multiplier factor(common * common /
                          std::ldexp(double{output.quantization.scale}, 2 * kBits));
  const Value steps = math.add(rescaled_in_layers(math, math.mul(difference, difference), factor),
                               Value::whole(output.quantization.zero_point));
  return math.cast(math.clamp(steps, Value::whole(output.low()), Value::whole(output.high())),
                   output.dtype);
}

/// The two neighbours of each output along one axis, and their shares.
struct Neighbours {
  Neighbours(Algebra& math, const Value& x, int64_t axis, const Resize& op) {
    const int64_t from = x.size(axis), to = op.size[axis - 1];
    if (to < 1) fail("its size is {}, but must be positive", to);
    math.spend(4 * to);
    const int64_t ends = op.coordinates == Resize::Coordinates::kAlignCorners && to > 1 ? 1 : 0;
    const float step = float(from - ends) / float(to - ends);
    const float half = op.coordinates == Resize::Coordinates::kHalfPixel ? 0.5F : 0;
    std::vector<float> near, far;
    for (int64_t i = 0; i < to; ++i) {
      const float place = static_cast<float>((double(i) + half) * step) - half;
      indices[0].push_back(std::clamp<int64_t>(int64_t(std::floor(place)), 0, from - 1));
      indices[1].push_back(std::clamp<int64_t>(int64_t(std::ceil(place)), 0, from - 1));
      far.push_back(place - float(indices[0].back()));
      near.push_back(1 - far.back());
    }
    Shape shape(x.rank(), 1);
    shape[axis] = to;
    shares = {Value(Tensor(shape, near)), Value(Tensor(shape, far))};
  }

  std::array<Shape, 2> indices;
  std::array<Value, 2> shares;
};

}  // namespace

// The kernel works in float32, so a result near a tie depends on each of its roundings.
Value interpolated_bytes(Algebra& math, const Value& x, const Resize& op) {
  const auto in_float32 = [&](const Value& value) {
    return math.apply(Cast{DType::kFloat32}, {value});
  };
  const Neighbours rows(math, x, 1, op), columns(math, x, 2, op);
  const Value pixels = math.as_real(math.stored_integers(x));
  std::optional<Value> sum;
  for (const int column : {0, 1}) {
    const Value picked = math.apply(IndexSelect{2, columns.indices[column]}, {pixels});
    for (const int row : {0, 1}) {
      Value term = in_float32(
          math.mul(math.apply(IndexSelect{1, rows.indices[row]}, {picked}), rows.shares[row]));
      term = in_float32(math.mul(term, columns.shares[column]));
      sum = sum ? in_float32(math.add(*sum, term)) : term;
    }
  }
  return math.cast(math.shifted(*sum, 0.5), x.dtype);
}

Operators quantized_operators() {
  Operators table = {
      {"ADD", requantized_binary<Binary::kAdd, AddOptions>},
      {"SUB", requantized_binary<Binary::kSub, SubOptions>},
      {"MUL", requantized_binary<Binary::kMul, MulOptions>},
      {"MAXIMUM", stored_extreme<Binary::kMax>},
      {"MINIMUM", stored_extreme<Binary::kMin>},
      {"SQUARED_DIFFERENCE", squared_difference},
      {"PRELU", quantized_prelu},
      {"SOFTMAX", quantized_softmax},
  };
  const Operators plain = math_operators();
  for (const char* name : {"MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "ARG_MAX", "ARG_MIN",
                           "QUANTIZE", "DEQUANTIZE"}) {
    table[name] = plain.at(name);
  }
  return table;
}

}  // namespace refcnn::tflite

// Layers on quantized values, to the bit as TFLite's reference kernels compute them. Only
// evaluate.cpp includes this.
//
// A layer takes its inputs' zero points off, sums as the real layer does, and rescales. Sums of
// these integers are exact in float64.
#pragma once

#include "graph/quantized.hpp"
#include "reference/convolution.hpp"
#include "reference/normalization.hpp"
#include "reference/pooling.hpp"
#include "reference/resize.hpp"

namespace refcnn::reference {

inline Array without_zero_point(Array x) {
  const double zero_point = x.element.quantization->zero_point;
  for (double& value : x.values) value -= zero_point;
  x.element = {};
  return x;
}

/// The last step of most layers. The sum wraps around into int32.
inline double requantized(double sum, const Multiplier& factor, const Requantization& output) {
  const int64_t steps = rescaled(static_cast<std::int32_t>(int64_t(sum)), factor, output.rounding);
  return double(
      std::clamp<int64_t>(steps + output.quantization.zero_point, output.low(), output.high()));
}

/// The output channel that element `i` of the weight belongs to.
inline int64_t channel_of(const auto& op, int64_t i) {
  return i / (op.weight.tensor.size() / op.weight.tensor.shape()[0]);
}

inline int64_t channel_of(const ConvTranspose& op, int64_t i) {
  const AxisView weight(op.weight.tensor.shape(), 1);
  const int64_t group = i / (op.weight.tensor.size() / op.groups);
  return group * weight.size + i / weight.inner % weight.size;
}

/// Convolutions and dense layers. Padding adds nothing to a sum.
template <class WeightedOp>
Array quantized_product(WeightedOp op, const Array& x, const Shape& shape) {
  const AxisView view(shape, std::is_same_v<WeightedOp, Linear> ? std::ssize(shape) - 1 : 1);
  const Shape zero_points = weight_zero_points(op.quantized, view.size);
  Array weights(op.weight.tensor);
  for (int64_t i = 0; i < weights.size(); ++i) weights[i] -= double(zero_points[channel_of(op, i)]);
  op.weight = {to_tensor(std::move(weights))};

  Array y = compute(op, without_zero_point(x), shape);
  const auto factors =
      product_multipliers(*x.element.quantization, op.quantized, *op.requantize, view.size);
  for (int64_t i = 0; i < y.size(); ++i)
    y[i] = requantized(y[i], factors[i / view.inner % view.size], *op.requantize);
  return y;
}

inline Array compute_quantized(const Conv& op, const Array& x, const Shape& shape) {
  return quantized_product(op, x, shape);
}
inline Array compute_quantized(const ConvTranspose& op, const Array& x, const Shape& shape) {
  return quantized_product(op, x, shape);
}
inline Array compute_quantized(const Linear& op, const Array& x, const Shape& shape) {
  return quantized_product(op, x, shape);
}

inline Array compute_quantized(const Binary& op, const Array& a, const Array& b,
                               const Shape& shape) {
  if (!op.requantize) return compute(op, a, b, shape);
  const BinaryMultipliers factors(op, *a.element.quantization, *b.element.quantization);
  const auto operand = [&](const Array& stored, const Multiplier& factor) {
    Array x = without_zero_point(stored);
    if (op.kind == Binary::kMul) return x;
    for (double& value : x.values)
      value = rescaled(std::int32_t(value) * (1 << kAdditionBits), factor, op.requantize->rounding);
    return x;
  };
  Array y = compute(op, operand(a, factors.first), operand(b, factors.second), shape);
  for (double& value : y.values) value = requantized(value, factors.result, *op.requantize);
  return y;
}

inline Array compute_quantized(const Reduce& op, const Array& x, const Shape& shape) {
  if (!op.requantize) return compute(op, x, shape);
  Array y = compute(Reduce{Reduce::kSum, op.dim, op.keepdim}, without_zero_point(x), shape);
  const int64_t count = op.kind == Reduce::kMean ? x.size() / y.size() : 1;
  const Multiplier factor = mean_multiplier(*x.element.quantization, *op.requantize, count);
  for (double& value : y.values) value = requantized(value, factor, *op.requantize);
  return y;
}

/// On the stored integers. An average's ties go away from 0.
template <class PoolOp>
requires std::is_same_v<PoolOp, Pool> || std::is_same_v<PoolOp, AdaptivePool> Array
compute_quantized(const PoolOp& op, const Array& x, const Shape& shape) {
  Array y = pooled(op, x, shape);
  const auto least = double(integer_range(x.element.dtype).first);
  for (double& value : y.values) value = std::max(std::round(value), least);
  return y;
}

/// Positions have 10 bits after the point, so the result is 1024 times too large.
inline Array interpolated_along(const Array& x, int64_t axis, int64_t size,
                                Resize::Coordinates coordinates) {
  const int64_t in = x.shape[axis];
  const int64_t ends = coordinates == Resize::Coordinates::kAlignCorners && size > 1 ? 1 : 0;
  const int64_t step = (1024 * (in - ends) + (size - ends) / 2) / (size - ends);
  const int64_t start = coordinates == Resize::Coordinates::kHalfPixel ? step / 2 - 512 : 0;
  Shape shape = x.shape;
  shape[axis] = size;
  Array y(shape);
  const AxisView from(x.shape, axis), to(shape, axis);
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t position =
        std::clamp<int64_t>(start + i / to.inner % size * step, 0, 1024 * (in - 1));
    const auto pixel = [&](int64_t at) {
      return x[from.at(i / to.inner / size, at / 1024, i % to.inner)];
    };
    const auto share = double(position % 1024);
    y[i] = pixel(position) * (1024 - share) + pixel(position + 1023) * share;
  }
  return y;
}

inline Array compute_quantized(const Resize& op, Array x, const Shape& shape) {
  if (op.mode == Resize::Mode::kNearest) return compute(op, std::move(x), shape);
  for (const int64_t axis : {std::ssize(shape) - 2, std::ssize(shape) - 1})
    x = interpolated_along(x, axis, shape[axis], op.coordinates);
  for (double& value : x.values) value = shifted_away(int64_t(value), 20);
  return x;
}

inline Array compute_quantized(const Softmax& op, Array x, const Shape& shape) {
  const std::array<std::int32_t, 256> exponentials = softmax_exponentials(*x.element.quantization);
  const Requantization& output = *op.requantize;
  const AxisView view(shape, op.dim);
  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const auto at = [&](int64_t k) -> double& {
      return x[view.at(line / view.inner, k, line % view.inner)];
    };
    double largest = at(0);
    for (int64_t k = 0; k < view.size; ++k) largest = std::max(largest, at(k));
    int64_t total = 0;  // In Q12.19.
    for (int64_t k = 0; k < view.size; ++k)
      total += shifted_away(exponentials[size_t(largest - at(k))], 12);
    const Reciprocal inverse(total);
    for (int64_t k = 0; k < view.size; ++k) {
      const std::int32_t share =
          high_product(inverse.fraction, exponentials[size_t(largest - at(k))]);
      const std::int32_t steps = shifted_away(share, inverse.bits + 31 - 8);
      at(k) = std::clamp(steps + output.quantization.zero_point, output.low(), output.high());
    }
  }
  return x;
}

inline Array compute_quantized(const Cast& op, Array x, const Shape& shape) {
  const std::optional<Quantization> input = x.element.quantization;
  if (!op.requantize && !is_floating(op.dtype)) return compute(op, x, shape);
  if (!input) {
    const bool is_real = x.element.is_real();
    for (double& value : x.values) {
      value = is_real ? quantized(float(rounded_to(DType::kFloat32, value)), *op.requantize)
                      : clamp(value, op.requantize->low(), op.requantize->high());
    }
    return x;
  }
  x = without_zero_point(std::move(x));
  if (!op.requantize) {
    for (double& value : x.values) value = rounded_to(op.dtype, value * input->scale);
    return x;
  }
  const Multiplier factor = mean_multiplier(*input, *op.requantize, 1);
  for (double& value : x.values) value = requantized(value, factor, *op.requantize);
  return x;
}

inline Array compute(const Lookup& op, Array x, const Shape& /*shape*/) {
  const Array table(op.table.tensor);
  const int64_t least = integer_range(x.element.dtype).first;
  for (double& value : x.values)
    value = clamp(table[int64_t(value) - least], op.requantize->low(), op.requantize->high());
  return x;
}

}  // namespace refcnn::reference

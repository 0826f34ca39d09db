// Norms, softmax and reductions. Only evaluate.cpp includes this.
#pragma once

#include "reference/elementwise.hpp"

namespace refcnn::reference {

inline Array weight_or(const Weight& weight, int64_t count, double fallback) {
  return weight ? Array(weight.tensor) : Array({count}, fallback);
}

/// x * weight + bias, where each weight covers `inner` elements in a row and they repeat.
inline Array scaled_and_shifted(Array x, const Weight& weight, const Weight& bias, int64_t count,
                                int64_t inner) {
  const Array scale = weight_or(weight, count, 1);
  const Array shift = weight_or(bias, count, 0);
  for (int64_t row = 0; row < x.size() / inner; ++row) {
    const int64_t c = row % count;
    for (int64_t i = row * inner; i < (row + 1) * inner; ++i) x[i] = x[i] * scale[c] + shift[c];
  }
  return x;
}

/// Gives each run of `length` elements a mean of 0 and a variance of 1.
inline Array standardized(Array x, int64_t length, double eps) {
  for (int64_t first = 0; first < x.size(); first += length) {
    const std::span run(&x[first], length);
    double mean = 0;
    double variance = 0;
    for (const double value : run) mean += value / double(length);
    for (const double value : run) variance += (value - mean) * (value - mean) / double(length);
    for (double& value : run) value = (value - mean) / std::sqrt(variance + eps);
  }
  return x;
}

inline Array compute(const BatchNorm& op, Array x, const Shape& shape) {
  const Array mean(op.running_mean.tensor);
  const Array variance(op.running_var.tensor);
  const AxisView view(shape, 1);
  for (int64_t row = 0; row < view.outer * view.size; ++row) {
    const int64_t c = row % view.size;
    const double deviation = std::sqrt(variance[c] + op.eps);
    for (double& value : std::span(&x[row * view.inner], view.inner)) {
      value = (value - mean[c]) / deviation;
    }
  }
  return scaled_and_shifted(std::move(x), op.weight, op.bias, view.size, view.inner);
}

inline Array compute(const GroupNorm& op, const Array& x, const Shape& shape) {
  const AxisView view(shape, 1);
  return scaled_and_shifted(standardized(x, view.size / op.num_groups * view.inner, op.eps),
                            op.weight, op.bias, view.size, view.inner);
}

inline Array compute(const LayerNorm& op, const Array& x, const Shape& shape) {
  const int64_t length = element_count(shape, op.dim, std::ssize(shape));
  return scaled_and_shifted(standardized(x, length, op.eps), op.weight, op.bias, length, 1);
}

inline Array compute(const Softmax& op, Array x, const Shape& shape) {
  const AxisView view(shape, op.dim);
  for (int64_t line = 0; line < view.outer * view.inner; ++line) {
    const auto at = [&](int64_t k) -> double& {
      return x[view.at(line / view.inner, k, line % view.inner)];
    };
    double largest = at(0);
    double total = 0;
    for (int64_t k = 0; k < view.size; ++k) largest = maximum(largest, at(k));
    for (int64_t k = 0; k < view.size; ++k) total += std::exp(at(k) - largest);
    for (int64_t k = 0; k < view.size; ++k) {
      at(k) = op.kind == Softmax::kLog ? at(k) - largest - std::log(total)
                                       : std::exp(at(k) - largest) / total;
    }
  }
  return x;
}

/// `strides` lead from an index of `x` to the output that it goes into.
inline Array reduced_integers(const Reduce& op, const Array& x, const Shape& strides,
                              const Shape& shape) {
  const auto [least, greatest] = integer_range(x.element.dtype);
  const Binary step{op.kind == Reduce::kMax   ? Binary::kMax
                    : op.kind == Reduce::kMin ? Binary::kMin
                                              : Binary::kAdd};
  Array y(shape);
  y.element = x.element;
  for (int64_t i = 0; op.kind != Reduce::kSum && i < y.size(); ++i) {
    y.set_integer(i, op.kind == Reduce::kMax ? least : greatest);
  }
  Shape index(x.shape.size(), 0);
  for (int64_t i = 0; i < x.size(); ++i, next_index(index, x.shape)) {
    const int64_t to = offset_of(index, strides);
    y.set_integer(to, apply_integer(step, y.integer(to), x.integer(i)));
  }
  return y;
}

inline Array compute(const Reduce& op, const Array& x, const Shape& shape) {
  Shape kept = x.shape;
  for (const int64_t axis : op.dim) kept[axis] = 1;
  const Shape strides = broadcast_strides(kept, x.shape);
  if (!x.element.is_real()) return reduced_integers(op, x, strides, shape);
  Array y(shape, op.kind == Reduce::kMax ? -HUGE_VAL : op.kind == Reduce::kMin ? HUGE_VAL : 0);
  Shape index(x.shape.size(), 0);
  for (const double value : x.values) {
    double& result = y[offset_of(index, strides)];
    switch (op.kind) {
      case Reduce::kSum:
      case Reduce::kMean: result += value; break;
      case Reduce::kMax: result = maximum(result, value); break;
      case Reduce::kMin: result = minimum(result, value); break;
      case Reduce::kL2: result += value * value; break;
    }
    next_index(index, x.shape);
  }
  for (double& result : y.values) {
    if (op.kind == Reduce::kMean) result /= double(x.size()) / double(y.size());
    if (op.kind == Reduce::kL2) result = std::sqrt(result);
  }
  return y;
}

inline Array compute(const ArgMax& op, const Array& x, const Shape& shape) {
  const Compare better{op.kind == ArgMax::kMax ? Compare::kGreater : Compare::kLess};
  const auto beats = [&](int64_t a, int64_t b) {
    if (!x.element.is_real()) return holds(better, x.integer(a), x.integer(b));
    return holds(better, x[a], x[b]) || (std::isnan(x[a]) && !std::isnan(x[b]));
  };
  const AxisView view(x.shape, op.dim);
  Array y(shape);
  for (int64_t line = 0; line < y.size(); ++line) {
    const auto at = [&](int64_t k) { return view.at(line / view.inner, k, line % view.inner); };
    int64_t best = 0;
    for (int64_t k = 1; k < view.size; ++k) best = beats(at(k), at(best)) ? k : best;
    y[line] = double(best);
  }
  return y;
}

}  // namespace refcnn::reference

// Activations and arithmetic. Only evaluate.cpp includes this.
#pragma once

#include <cmath>
#include <numbers>

#include "core/dtype.hpp"
#include "graph/ops.hpp"
#include "reference/array.hpp"
#include "reference/integers.hpp"

namespace refcnn::reference {

// As in PyTorch, and unlike std::max and std::fmax, a NaN on either side is the result.
inline double maximum(double a, double b) { return a < b || std::isnan(b) ? b : a; }
inline double minimum(double a, double b) { return a > b || std::isnan(b) ? b : a; }
inline double clamp(double x, double low, double high) { return minimum(maximum(x, low), high); }

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
inline double softplus(double x) { return maximum(x, 0) + std::log1p(std::exp(-std::abs(x))); }

inline double apply(const Unary& op, double x) {
  using std::numbers::inv_sqrtpi;
  using std::numbers::sqrt2;
  switch (op.kind) {
    case Unary::kIdentity: break;
    case Unary::kRelu: return maximum(x, 0);
    case Unary::kRelu6: return clamp(x, 0, 6);
    case Unary::kClamp: return clamp(x, op.alpha, op.beta);
    case Unary::kLeakyRelu: return x > 0 ? x : op.alpha * x;
    case Unary::kElu: return x > 0 ? x : op.alpha * std::expm1(x);
    case Unary::kSelu: return op.beta * (x > 0 ? x : op.alpha * std::expm1(x));
    case Unary::kSigmoid: return sigmoid(x);
    case Unary::kHardSigmoid: return clamp(op.alpha * x + op.beta, 0, 1);
    case Unary::kHardSwish: return x * clamp(x + 3, 0, 6) / 6;
    case Unary::kSilu: return x * sigmoid(x);
    case Unary::kTanh: return std::tanh(x);
    case Unary::kGelu: return x / 2 * std::erfc(-x / sqrt2);
    case Unary::kGeluTanh:
      return x / 2 * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x)));
    case Unary::kMish: return x * std::tanh(softplus(x));
    case Unary::kSoftplus: return op.alpha * x > op.beta ? x : softplus(op.alpha * x) / op.alpha;
    case Unary::kSqrt: return std::sqrt(x);
    case Unary::kRsqrt: return 1 / std::sqrt(x);
    case Unary::kExp: return std::exp(x);
    case Unary::kLog: return std::log(x);
    case Unary::kErf: return std::erf(x);
    case Unary::kNeg: return -x;
    case Unary::kAbs: return std::abs(x);
    case Unary::kReciprocal: return 1 / x;
    case Unary::kFloor: return std::floor(x);
    case Unary::kCeil: return std::ceil(x);
    case Unary::kRound: return std::isfinite(x) ? std::copysign(x - std::remainder(x, 1.0), x) : x;
    case Unary::kTrunc: return std::trunc(x);
    case Unary::kLog1p: return std::log1p(x);
    case Unary::kExpm1: return std::expm1(x);
    case Unary::kLog2: return std::log2(x);
    case Unary::kLog10: return std::log10(x);
    case Unary::kSin: return std::sin(x);
    case Unary::kCos: return std::cos(x);
  }
  return x;
}

/// Python's a % b.
inline double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Python's a // b, which is not floor(a / b) where that quotient rounds up to a whole number.
inline double floor_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double rest = std::fmod(a, b);
  return std::round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
}

inline double apply(const Binary& op, double a, double b) {
  switch (op.kind) {
    case Binary::kAnd:
    case Binary::kOr:
    case Binary::kXor: return NAN;  // They take no real numbers.
    case Binary::kFloorDiv: return floor_quotient(a, b);
    case Binary::kFmod: return std::fmod(a, b);
    case Binary::kRemainder: return modulo(a, b);
    case Binary::kAdd: break;
    case Binary::kSub: return a - b;
    case Binary::kMul: return a * b;
    case Binary::kDiv: return a / b;
    case Binary::kMin: return minimum(a, b);
    case Binary::kMax: return maximum(a, b);
    case Binary::kPow: return std::pow(a, b);
  }
  return a + b;
}

template <class Number>
bool holds(const Compare& op, Number a, Number b) {
  switch (op.kind) {
    case Compare::kEqual: break;
    case Compare::kNotEqual: return a != b;
    case Compare::kLess: return a < b;
    case Compare::kLessEqual: return a <= b;
    case Compare::kGreater: return a > b;
    case Compare::kGreaterEqual: return a >= b;
  }
  return a == b;
}

/// For each element of a value of `shape`, the index of the element of `x` that broadcasts to it.
inline Shape broadcast_indices(const Array& x, const Shape& shape) {
  const Shape strides = broadcast_strides(x.shape, shape);
  Shape indices(element_count(shape));
  Shape index(shape.size(), 0);
  for (int64_t& source : indices) {
    source = offset_of(index, strides);
    next_index(index, shape);
  }
  return indices;
}

inline Array compute(const Unary& op, Array x, const Shape& /*shape*/) {
  if (x.element.is_real()) {
    for (double& value : x.values) value = apply(op, value);
  } else {
    for (int64_t i = 0; i < x.size(); ++i) x.set_integer(i, apply_integer(op, x.integer(i)));
  }
  return x;
}

inline Array compute(const PRelu& op, Array x, const Shape& shape) {
  const Array slopes(op.weight.tensor);
  const int64_t inner = slopes.size() == 1 ? 1 : AxisView(shape, 1).inner;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (x[i] < 0) x[i] *= slopes[i / inner % slopes.size()];
  }
  return x;
}

inline Array compute(const Binary& op, const Array& a, const Array& b, const Shape& shape) {
  const Shape in_a = broadcast_indices(a, shape), in_b = broadcast_indices(b, shape);
  Array y(shape);
  y.element = a.element;
  for (int64_t i = 0; i < y.size(); ++i) {
    if (y.element.is_real()) {
      y[i] = apply(op, a[in_a[i]], b[in_b[i]]);
    } else {
      y.set_integer(i, apply_integer(op, a.integer(in_a[i]), b.integer(in_b[i])));
    }
  }
  return y;
}

inline Array compute(const Compare& op, const Array& a, const Array& b, const Shape& shape) {
  const Shape in_a = broadcast_indices(a, shape), in_b = broadcast_indices(b, shape);
  Array y(shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = a.element.is_real() ? holds(op, a[in_a[i]], b[in_b[i]])
                               : holds(op, a.integer(in_a[i]), b.integer(in_b[i]));
  }
  return y;
}

inline Array compute(const Select& /*op*/, const Array& condition, const Array& a, const Array& b,
                     const Shape& shape) {
  const Shape in_condition = broadcast_indices(condition, shape);
  const Shape in_a = broadcast_indices(a, shape), in_b = broadcast_indices(b, shape);
  Array y(shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = condition[in_condition[i]] != 0 ? a[in_a[i]] : b[in_b[i]];
  }
  return y;
}

inline Array compute(const Cast& op, const Array& x, const Shape& shape) {
  Array y(shape);
  y.element = element_type(op.dtype);
  for (int64_t i = 0; i < y.size(); ++i) {
    if (y.element.is_real()) {
      y[i] = rounded_to(op.dtype, x[i]);
    } else {
      y.set_integer(i, x.element.is_real() ? to_integer(x[i], op.dtype) : x.integer(i));
    }
  }
  return y;
}

}  // namespace refcnn::reference

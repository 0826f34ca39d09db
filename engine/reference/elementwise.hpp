// Activations and arithmetic. Only evaluate.cpp includes this.
#pragma once

#include <cmath>
#include <numbers>

#include "graph/ops.hpp"
#include "reference/array.hpp"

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
  }
  return x;
}

inline double apply(const Binary& op, double a, double b) {
  switch (op.kind) {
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

inline Array compute(const Unary& op, Array x, const Shape& /*shape*/) {
  for (double& value : x.values) value = apply(op, value);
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
  const Shape a_strides = broadcast_strides(a.shape, shape);
  const Shape b_strides = broadcast_strides(b.shape, shape);
  Array y(shape);
  Shape index(shape.size(), 0);
  for (double& value : y.values) {
    value = apply(op, a[offset_of(index, a_strides)], b[offset_of(index, b_strides)]);
    next_index(index, shape);
  }
  return y;
}

}  // namespace refcnn::reference

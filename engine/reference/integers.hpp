// Arithmetic on integers, before the result wraps into its type. Only evaluate.cpp includes this.
#pragma once

#include <algorithm>
#include <cmath>

#include "graph/ops.hpp"

namespace refcnn::reference {

// Unsigned arithmetic wraps around, where that of int64 would be undefined.
inline int64_t wrapping_sum(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
inline int64_t wrapping_product(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }
inline int64_t negated(int64_t a) { return wrapping_product(a, -1); }

inline int64_t quotient(int64_t a, int64_t b) { return b == 0 ? 0 : b == -1 ? negated(a) : a / b; }
inline int64_t rest_of(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

/// A negative power is rounded towards 0, as in PyTorch.
inline int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  if (exponent == 0) return 1;
  const int64_t half = integer_power(base, exponent / 2);
  return wrapping_product(wrapping_product(half, half), exponent % 2 == 0 ? 1 : base);
}

inline int64_t apply_integer(const Unary& op, int64_t x) {
  switch (op.kind) {
    case Unary::kRelu: return std::max<int64_t>(x, 0);
    case Unary::kRelu6: return std::clamp<int64_t>(x, 0, 6);
    case Unary::kClamp:
      if (std::isfinite(op.alpha)) x = std::max(x, int64_t(op.alpha));
      return std::isfinite(op.beta) ? std::min(x, int64_t(op.beta)) : x;
    case Unary::kNeg: return negated(x);
    case Unary::kAbs: return x < 0 ? negated(x) : x;
    default: return x;
  }
}

inline int64_t apply_integer(const Binary& op, int64_t a, int64_t b) {
  const auto rounds_up = [&] { return rest_of(a, b) != 0 && (a < 0) != (b < 0); };
  switch (op.kind) {
    case Binary::kAdd: break;
    case Binary::kSub: return wrapping_sum(a, negated(b));
    case Binary::kMul: return wrapping_product(a, b);
    case Binary::kDiv: return quotient(a, b);
    case Binary::kMin: return std::min(a, b);
    case Binary::kMax: return std::max(a, b);
    case Binary::kPow: return integer_power(a, b);
    case Binary::kFloorDiv: return quotient(a, b) - (rounds_up() ? 1 : 0);
    case Binary::kFmod: return rest_of(a, b);
    case Binary::kRemainder: return rest_of(a, b) + (rounds_up() ? b : 0);
    case Binary::kAnd: return a & b;
    case Binary::kOr: return a | b;
    case Binary::kXor: return a ^ b;
  }
  return wrapping_sum(a, b);
}

inline int64_t to_integer(double x, DType dtype) {
  if (dtype == DType::kBool) return x != 0;
  const double bound = dtype == DType::kInt32 ? 0x1p31 : 0x1p63;
  return int64_t(std::abs(x) < bound ? x : -bound);
}

}  // namespace refcnn::reference

#include "fast/steps/integers.hpp"

#include <cmath>
#include <functional>

namespace refcnn::fast {
namespace {

/// Calls visit(T*) with `data` as a pointer to the C++ type that holds `dtype`.
template <class Visit>
void with_integer_type(DType dtype, std::byte* data, const Visit& visit) {
  switch (dtype) {
    case DType::kInt64: return visit(reinterpret_cast<std::int64_t*>(data));
    case DType::kInt32: return visit(reinterpret_cast<std::int32_t*>(data));
    case DType::kInt16: return visit(reinterpret_cast<std::int16_t*>(data));
    case DType::kInt8: return visit(reinterpret_cast<std::int8_t*>(data));
    case DType::kUInt32: return visit(reinterpret_cast<std::uint32_t*>(data));
    case DType::kUInt16: return visit(reinterpret_cast<std::uint16_t*>(data));
    default: return visit(reinterpret_cast<std::uint8_t*>(data));
  }
}

struct Division {
  int64_t quotient, rest;
};

Division towards_zero(int64_t a, int64_t b) {
  if (b == 0) return {0, 0};
  // The least int64 over -1 traps on x86.
  if (b == -1) return {static_cast<int64_t>(0 - static_cast<std::uint64_t>(a)), 0};
  return {a / b, a % b};
}

Division downwards(int64_t a, int64_t b) {
  const Division near = towards_zero(a, b);
  return near.rest != 0 && (near.rest ^ b) < 0 ? Division{near.quotient - 1, near.rest + b} : near;
}

std::uint64_t raised(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1, square = base;
  for (std::uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

}  // namespace

void load_integers(DType dtype, std::byte* data, int64_t first, int64_t step, int64_t count,
                   int64_t* values) {
  with_integer_type(dtype, data, [&](const auto* in) {
    for (int64_t i = 0; i < count; ++i) values[i] = int64_t{in[first + i * step]};
  });
}

void store_integers(DType dtype, std::byte* data, int64_t first, int64_t step, int64_t count,
                    const int64_t* values) {
  const bool is_bool = dtype == DType::kBool;
  with_integer_type(dtype, data, [&]<class T>(T* out) {
    for (int64_t i = 0; i < count; ++i) {
      out[first + i * step] = static_cast<T>(is_bool ? values[i] != 0 : values[i]);
    }
  });
}

void apply_to_integers(const Unary& op, int64_t* a, int64_t count) {
  using Limits = std::numeric_limits<int64_t>;
  const bool bounded = op.kind == Unary::kClamp;
  const int64_t low = !bounded ? 0 : std::isinf(op.alpha) ? Limits::min() : int64_t(op.alpha);
  const int64_t high = op.kind == Unary::kRelu6          ? 6
                       : !bounded || std::isinf(op.beta) ? Limits::max()
                                                         : int64_t(op.beta);
  for (int64_t i = 0; i < count; ++i) {
    if (op.is_clamp()) a[i] = std::min(std::max(a[i], low), high);
    if (op.kind == Unary::kNeg || (op.kind == Unary::kAbs && a[i] < 0))
      a[i] = towards_zero(a[i], -1).quotient;
  }
}

void apply_to_integers(const Binary& op, int64_t* a, const int64_t* b, int64_t count) {
  const auto each = [&](auto function) {
    for (int64_t i = 0; i < count; ++i) a[i] = static_cast<int64_t>(function(a[i], b[i]));
  };
  switch (op.kind) {
    case Binary::kAdd: return each(std::plus<std::uint64_t>());
    case Binary::kSub: return each(std::minus<std::uint64_t>());
    case Binary::kMul: return each(std::multiplies<std::uint64_t>());
    case Binary::kDiv:
      return each([](int64_t x, int64_t y) { return towards_zero(x, y).quotient; });
    case Binary::kFmod: return each([](int64_t x, int64_t y) { return towards_zero(x, y).rest; });
    case Binary::kFloorDiv:
      return each([](int64_t x, int64_t y) { return downwards(x, y).quotient; });
    case Binary::kRemainder: return each([](int64_t x, int64_t y) { return downwards(x, y).rest; });
    case Binary::kMin: return each([](int64_t x, int64_t y) { return std::min(x, y); });
    case Binary::kMax: return each([](int64_t x, int64_t y) { return std::max(x, y); });
    case Binary::kPow: return each(raised);
    case Binary::kAnd: return each(std::bit_and<>());
    case Binary::kOr: return each(std::bit_or<>());
    case Binary::kXor: return each(std::bit_xor<>());
  }
}

}  // namespace refcnn::fast

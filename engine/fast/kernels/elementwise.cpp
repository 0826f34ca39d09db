// Arithmetic on rows of elements.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

HWY_INLINE Vec operand_at(const Operand& operand, int64_t row, int64_t i, int64_t count) {
  const float* data = operand.data + row * operand.row_stride;
  if (operand.step == 0) return splat(*data);
  return count == kLanes ? load(data + i) : load_first(data + i, count);
}

template <int kOperands, class Function>
HWY_NOINLINE void each_row(const ElementwiseCall call, Function function) {
  const Activation activation = *call.activation;
  const auto result = [&](int64_t row, int64_t i, int64_t count) REFCNN_LAMBDA {
    const Vec a = operand_at(call.a, row, i, count);
    const Vec b = kOperands > 1 ? operand_at(call.b, row, i, count) : a;
    const Vec c = kOperands > 2 ? operand_at(call.c, row, i, count) : a;
    return clamped(function(a, b, c), splat(activation.low), splat(activation.high));
  };
  const int64_t whole = call.length / kLanes * kLanes;
  const int64_t rest = call.length - whole;
  for (int64_t row = 0; row < call.rows; ++row) {
    float* out = call.out + row * call.out_stride;
    for (int64_t i = 0; i < whole; i += kLanes) store(result(row, i, kLanes), out + i);
    if (rest > 0) store_first(result(row, whole, rest), out + whole, rest);
    if (constexpr std::int32_t kStart = 0; activation.then != Unary::kIdentity) {
      activate(activation, out, out, &kStart, 1, call.length);
    }
  }
}

HWY_INLINE Vec power(Vec a, Vec b) {
  float bases[kLanes];
  float exponents[kLanes];
  store(a, bases);
  store(b, exponents);
  for (int64_t i = 0; i < kLanes; ++i) {
    bases[i] = exponents[i] == 2 ? bases[i] * bases[i] : std::pow(bases[i], exponents[i]);
  }
  return load(bases);
}

void elementwise(const ElementwiseCall& call) {
#define REFCNN_ROWS(operands, expression)                                            \
  each_row<operands>(call, [](Vec a, [[maybe_unused]] Vec b, [[maybe_unused]] Vec c) \
                               REFCNN_LAMBDA { return expression; })
  switch (call.function) {
    case ElementwiseCall::kCopy: return REFCNN_ROWS(1, a);
    case ElementwiseCall::kAdd: return REFCNN_ROWS(2, a + b);
    case ElementwiseCall::kSub: return REFCNN_ROWS(2, a - b);
    case ElementwiseCall::kMul: return REFCNN_ROWS(2, a * b);
    case ElementwiseCall::kDiv: return REFCNN_ROWS(2, a / b);
    case ElementwiseCall::kMin: return REFCNN_ROWS(2, smaller(a, b));
    case ElementwiseCall::kMax: return REFCNN_ROWS(2, larger(a, b));
    case ElementwiseCall::kPow: return REFCNN_ROWS(2, power(a, b));
    case ElementwiseCall::kMulAdd: return REFCNN_ROWS(3, hn::MulAdd(a, b, c));
    case ElementwiseCall::kPRelu:
      return REFCNN_ROWS(2, hn::IfThenElse(hn::Lt(a, splat(0)), a * b, a));
  }
#undef REFCNN_ROWS
}

/// The mean of `term` over the elements. Blocks are added in double, so a long row loses nothing.
template <class Term>
HWY_INLINE float mean_of(const float* in, int64_t length, Term term) {
  constexpr int64_t kBlock = 64 * kLanes;
  double total = 0;
  for (int64_t first = 0; first < length; first += kBlock) {
    const int64_t last = std::min(first + kBlock, length);
    Vec sum = splat(0);
    int64_t i = first;
    for (; i + kLanes <= last; i += kLanes) sum += term(load(in + i));
    if (i < last) {
      sum += hn::IfThenElseZero(hn::FirstN(Tag(), last - i), term(load_first(in + i, last - i)));
    }
    total += hn::GetLane(hn::SumOfLanes(Tag(), sum));
  }
  return static_cast<float>(total / double(length));
}

void normalize(const NormalizeCall& call) {
  const Vec mean = splat(mean_of(call.in, call.length, [](Vec x) REFCNN_LAMBDA { return x; }));
  const float variance =
      mean_of(call.in, call.length, [&](Vec x) REFCNN_LAMBDA { return (x - mean) * (x - mean); });
  const Vec factor = splat(1 / std::sqrt(variance + call.eps));
  for (int64_t i = 0; i < call.length; i += kLanes) {
    const int64_t count = call.length - i;
    const Vec x = count >= kLanes ? load(call.in + i) : load_first(call.in + i, count);
    const Vec y = hn::MulAdd((x - mean) * factor, load(call.weight + i), load(call.bias + i));
    count >= kLanes ? store(y, call.out + i) : store_first(y, call.out + i, count);
  }
}

}  // namespace

void add_elementwise(Kernels& kernels) {
  kernels.elementwise = elementwise;
  kernels.normalize = normalize;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

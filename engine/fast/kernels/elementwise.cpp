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
  // Rows that wait for the activation: enough to pay for its call, and still in the cache.
  constexpr int64_t kWaitingFloats = 512;
  std::int32_t waiting[32];
  int64_t count = 0;
  for (int64_t row = 0; row < call.rows; ++row) {
    float* out = call.out + row * call.out_stride;
    // The last vector steps back. It is computed first, because `out` may be an operand.
    const bool steps_back = rest > 0 && whole > 0;
    const Vec last = steps_back ? result(row, call.length - kLanes, kLanes) : splat(0);
    for (int64_t i = 0; i < whole; i += kLanes) store(result(row, i, kLanes), out + i);
    if (steps_back) store(last, out + call.length - kLanes);
    if (whole == 0) store_first(result(row, 0, rest), out, rest);
    if (activation.then == Unary::kIdentity) continue;
    waiting[count++] = static_cast<std::int32_t>(row * call.out_stride);
    if (count == std::ssize(waiting) || row + 1 == call.rows ||
        (count % 4 == 0 && count * call.length >= kWaitingFloats)) {
      activate(activation, call.out, call.out, waiting, count, call.length);
      count = 0;
    }
  }
}

HWY_INLINE Vec power(Vec a, Vec b) {
  // These two come up in norms and in GELU.
  const auto is_square = hn::Eq(b, splat(2));
  const Vec small = a * a * hn::IfThenElse(is_square, splat(1), a);
  const auto is_small = hn::Or(is_square, hn::Eq(b, splat(3)));
  if (hn::AllTrue(Tag(), is_small)) return small;
  float bases[kLanes];
  float exponents[kLanes];
  store(a, bases);
  store(b, exponents);
  for (int64_t i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return hn::IfThenElse(is_small, small, load(bases));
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

}  // namespace

void add_elementwise(Kernels& kernels) { kernels.elementwise = elementwise; }

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// The functions that networks use too seldom to earn a vector form.
#include <algorithm>
#include <cmath>

#include "fast/kernels/kernels.hpp"

namespace refcnn::fast {

Activation::Activation(const Unary& op) {
  if (op.kind == Unary::kRelu || op.kind == Unary::kRelu6) {
    low = 0;
    if (op.kind == Unary::kRelu6) high = 6;
  } else if (op.kind == Unary::kClamp) {
    low = static_cast<float>(op.alpha);
    high = static_cast<float>(op.beta);
  } else {
    then = op.kind;
    alpha = static_cast<float>(op.alpha);
    beta = static_cast<float>(op.beta);
  }
  has_low = low != Activation().low;
  has_high = high != Activation().high;
}

void activate_scalars(const Activation& activation, const float* in, float* out, int64_t length) {
  const auto each = [&](auto function) { std::transform(in, in + length, out, function); };
  switch (activation.then) {
    case Unary::kErf: return each([](float x) { return std::erf(x); });
    case Unary::kFloor: return each([](float x) { return std::floor(x); });
    case Unary::kCeil: return each([](float x) { return std::ceil(x); });
    case Unary::kRound: return each([](float x) { return std::nearbyint(x); });
    case Unary::kTrunc: return each([](float x) { return std::trunc(x); });
    case Unary::kLog1p: return each([](float x) { return std::log1p(x); });
    case Unary::kExpm1: return each([](float x) { return std::expm1(x); });
    case Unary::kLog2: return each([](float x) { return std::log2(x); });
    case Unary::kLog10: return each([](float x) { return std::log10(x); });
    case Unary::kSin: return each([](float x) { return std::sin(x); });
    case Unary::kCos: return each([](float x) { return std::cos(x); });
    // Listed, so that the compiler reports a new kind that has no form at all.
    // clang-format off
    case Unary::kIdentity: case Unary::kRelu: case Unary::kRelu6: case Unary::kClamp:
    case Unary::kLeakyRelu: case Unary::kElu: case Unary::kSelu: case Unary::kSigmoid:
    case Unary::kHardSigmoid: case Unary::kHardSwish: case Unary::kSilu: case Unary::kTanh:
    case Unary::kGelu: case Unary::kGeluTanh: case Unary::kMish: case Unary::kSoftplus:
    case Unary::kSqrt: case Unary::kRsqrt: case Unary::kExp: case Unary::kLog: case Unary::kNeg:
    case Unary::kAbs: case Unary::kReciprocal: return;
      // clang-format on
  }
}

}  // namespace refcnn::fast

// Depthwise convolution, and max pooling, which walks the same windows.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "window.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

template <bool kMaximum>
HWY_INLINE Vec combined(Vec sum, Vec x, Vec weight) {
  return kMaximum ? larger(sum, x) : hn::MulAdd(x, weight, sum);
}

/// One row of taps of a known width and stride: each input is loaded once for all that read it.
template <bool kMaximum, int kWidth, int kStride, int kCount>
HWY_INLINE void slide(const float* in, int64_t step, const float* taps, Vec (&sums)[kCount]) {
  Vec weights[kWidth];
  REFCNN_UNROLL for (int k = 0; k < kWidth; ++k) {
    weights[k] = kMaximum ? splat(0) : load(taps + k * kLanes);
  }
  REFCNN_UNROLL for (int i = 0; i < (kCount - 1) * kStride + kWidth; ++i, in += step) {
    const Vec x = load(in);
    REFCNN_UNROLL for (int k = 0; k < kWidth; ++k) {
      if (i >= k && (i - k) % kStride == 0 && (i - k) / kStride < kCount) {
        Vec& sum = sums[(i - k) / kStride];
        sum = combined<kMaximum>(sum, x, weights[k]);
      }
    }
  }
}

/// A kWidth of 0 takes any window.
template <bool kMaximum, int kWidth, int kStride, int kCount>
HWY_INLINE void strip(const WindowCall& call, const float* column, int64_t row,
                      const float* weights, const float* residual, float* out) {
  const Window& window = call.window;
  const int64_t step = call.in.pixel_stride;
  Vec sums[kCount];
  const Vec start = kMaximum ? splat(-std::numeric_limits<float>::infinity()) : load(weights);
  REFCNN_UNROLL for (Vec& sum : sums) sum = start;
  for (int64_t y = 0; y < window.height; ++y, row += window.dilation_y) {
    if (row >= call.ring_rows) row -= call.ring_rows;
    const float* in = column + row * call.in.row_stride;
    const float* taps = kMaximum ? nullptr : weights + (1 + y * window.width) * kLanes;
    if constexpr (kWidth > 0) {
      slide<kMaximum, kWidth, kStride>(in, step, taps, sums);
    } else {
      for (int64_t k = 0; k < window.width; ++k) {
        const Vec weight = kMaximum ? splat(0) : load(taps + k * kLanes);
        REFCNN_UNROLL for (int i = 0; i < kCount; ++i) {
          const Vec x = load(in + (i * window.stride_x + k * window.dilation_x) * step);
          sums[i] = combined<kMaximum>(sums[i], x, weight);
        }
      }
    }
  }
  if (!kMaximum && residual != nullptr) {
    REFCNN_UNROLL for (int i = 0; i < kCount; ++i) sums[i] +=
        load(residual + i * call.residual.pixel_stride);
  }
  if (call.activation->has_low || call.activation->has_high) {
    const Vec low = splat(call.activation->low);
    const Vec high = splat(call.activation->high);
    REFCNN_UNROLL for (Vec& sum : sums) sum = clamped(sum, low, high);
  }
  REFCNN_UNROLL for (int i = 0; i < kCount; ++i) store(sums[i], out + i * call.out.pixel_stride);
}

/// Pixels that wait for the activation: enough to pay for its call.
struct Waiting {
  std::int32_t offsets[64];
  int64_t count = 0;

  HWY_NOINLINE void add_row(const WindowCall& call, int64_t y) {
    const auto step = static_cast<std::int32_t>(call.out.pixel_stride);
    auto offset = static_cast<std::int32_t>(y * call.out.row_stride);
    for (int64_t left = call.columns; left > 0;) {
      const int64_t taken = std::min(left, std::ssize(offsets) - count);
      std::int32_t* next = offsets + count;
      for (int64_t i = 0; i < taken; ++i, offset += step) next[i] = offset;
      count += taken;
      left -= taken;
      if (count < std::ssize(offsets) && y + 1 < call.rows) continue;
      activate(*call.activation, call.out.data, call.out.data, offsets, count,
               call.vectors * kLanes);
      count = 0;
    }
  }
};

template <bool kMaximum, int kWidth, int kStride, int kCount>
HWY_NOINLINE void windows(const WindowCall& given) {
  const WindowCall call = given;  // A copy that stores cannot alias stays in registers.
  const Window& window = call.window;
  const int64_t weight_stride = kMaximum ? 0 : (1 + window.height * window.width) * kLanes;
  Waiting waiting;
  for (int64_t y = 0; y < call.rows; ++y) {
    const int64_t row = (call.first_row + y * window.stride_y) % call.ring_rows;
    for (int64_t next = 0; next < call.columns; next += kCount) {
      // The last strip steps back over the one before it, which gives the same values again.
      const int64_t x = std::min(next, call.columns - kCount);
      const float* in = call.in.at(0, x * window.stride_x);
      float* out = call.out.at(y, x);
      const float* residual = call.residual.data != nullptr ? call.residual.at(y, x) : nullptr;
      for (int64_t v = 0; v < call.vectors; ++v) {
        strip<kMaximum, kWidth, kStride, kCount>(
            call, in + v * kLanes, row, call.weights + v * weight_stride,
            residual != nullptr ? residual + v * kLanes : nullptr, out + v * kLanes);
      }
    }
    if (call.activation->then != Unary::kIdentity) waiting.add_row(given, y);
  }
}

/// With the strip of outputs that covers a row at the least cost.
template <bool kMaximum, int kWidth, int kStride>
void strips(const WindowCall& call) {
  // A strip costs about one output more than it holds.
  const auto cost = [&](int64_t count) {
    return count > call.columns ? INT64_MAX : ceil_div(call.columns, count) * (count + 1);
  };
  const int64_t least = std::min({cost(8), cost(7), cost(5), cost(4)});
  if (least == INT64_MAX)
    return call.columns == 3 ? windows<kMaximum, 0, 0, 3>(call) : windows<kMaximum, 0, 0, 1>(call);
  if (cost(8) == least) return windows<kMaximum, kWidth, kStride, 8>(call);
  if (cost(7) == least) return windows<kMaximum, kWidth, kStride, 7>(call);
  if (cost(5) == least) return windows<kMaximum, kWidth, kStride, 5>(call);
  windows<kMaximum, kWidth, kStride, 4>(call);
}

void window(const WindowCall& call) {
  const auto is = [&](int64_t width, int64_t stride) {
    return call.window.width == width && call.window.stride_x == stride &&
           call.window.dilation_x == 1;
  };
  if (call.weights == nullptr)
    return is(3, 2) ? strips<true, 3, 2>(call) : strips<true, 0, 0>(call);
  // Without vectors, loads are not what takes the time.
  if constexpr (kLanes > 1) {
    if (is(3, 1)) return strips<false, 3, 1>(call);
    if (is(3, 2)) return strips<false, 3, 2>(call);
    if (is(5, 1)) return strips<false, 5, 1>(call);
    if (is(5, 2)) return strips<false, 5, 2>(call);
    if (is(7, 1)) return strips<false, 7, 1>(call);
  }
  strips<false, 0, 0>(call);
}

}  // namespace

void add_window(Kernels& kernels) { kernels.window = window; }

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

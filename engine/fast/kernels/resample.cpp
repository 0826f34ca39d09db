// Pooling and resizing over rows and columns.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "resample.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

/// Sums each row of taps apart, which keeps a global average accurate and its chains short.
template <bool kLargest, int kVectors>
HWY_INLINE void resample_pixel(const ResampleCall& call, int64_t y, int64_t x, int64_t channel) {
  const Vec start = splat(kLargest ? -std::numeric_limits<float>::infinity() : 0);
  Vec totals[kVectors];
  REFCNN_UNROLL for (Vec& total : totals) total = start;
  for (int64_t i = call.y.first[y]; i < call.y.first[y + 1]; ++i) {
    Vec row[kVectors];
    REFCNN_UNROLL for (Vec& sum : row) sum = start;
    for (int64_t j = call.x.first[x]; j < call.x.first[x + 1]; ++j) {
      const float* in = call.in.at(call.y.index[i], call.x.index[j]) + channel;
      const Vec weight = splat(call.x.weight[j]);
      REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec value = load(in + v * kLanes);
        row[v] = kLargest ? larger(row[v], value) : hn::MulAdd(value, weight, row[v]);
      }
    }
    const Vec weight = splat(call.y.weight[i]);
    REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) {
      totals[v] = kLargest ? larger(totals[v], row[v]) : hn::MulAdd(row[v], weight, totals[v]);
    }
  }
  float* out = call.out.at(y, x) + channel;
  REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) store(totals[v], out + v * kLanes);
}

/// The same sums for a pixel with so many taps on each axis, as nearest and bilinear resizes have.
template <int kTaps>
HWY_INLINE void blend_pixel(const ResampleCall& call, int64_t y, int64_t x) {
  const int64_t top = call.y.first[y], left = call.x.first[x];
  const float* in[kTaps][kTaps];
  Vec down[kTaps], across[kTaps];
  REFCNN_UNROLL for (int i = 0; i < kTaps; ++i) {
    down[i] = splat(call.y.weight[top + i]);
    across[i] = splat(call.x.weight[left + i]);
    REFCNN_UNROLL for (int j = 0; j < kTaps; ++j) in[i][j] =
        call.in.at(call.y.index[top + i], call.x.index[left + j]);
  }
  float* out = call.out.at(y, x);
  for (int64_t c = 0; c < call.vectors * kLanes; c += kLanes) {
    Vec total = splat(0);
    REFCNN_UNROLL for (int i = 0; i < kTaps; ++i) {
      Vec row = splat(0);
      REFCNN_UNROLL for (int j = 0; j < kTaps; ++j) row =
          hn::MulAdd(load(in[i][j] + c), across[j], row);
      total = hn::MulAdd(row, down[i], total);
    }
    store(total, out + c);
  }
}

template <bool kLargest>
void resample_rows(const ResampleCall& given) {
  const ResampleCall call = given;  // A copy that stores cannot alias stays in registers.
  for (int64_t y = call.first_row; y < call.last_row; ++y) {
    const int64_t taps = call.y.first[y + 1] - call.y.first[y];
    const bool has_few = !kLargest && (taps == 1 || taps == 2);
    for (int64_t x = 0; x < call.columns; ++x) {
      if (has_few && call.x.first[x + 1] - call.x.first[x] == taps) {
        taps == 2 ? blend_pixel<2>(call, y, x) : blend_pixel<1>(call, y, x);
        continue;
      }
      int64_t v = 0;
      for (; v + 4 <= call.vectors; v += 4) resample_pixel<kLargest, 4>(call, y, x, v * kLanes);
      if ((call.vectors & 2) != 0) resample_pixel<kLargest, 2>(call, y, x, v * kLanes);
      if ((call.vectors & 1) != 0)
        resample_pixel<kLargest, 1>(call, y, x, (call.vectors - 1) * kLanes);
    }
  }
}

void resample(const ResampleCall& call) {
  call.largest ? resample_rows<true>(call) : resample_rows<false>(call);
}

}  // namespace

void add_resample(Kernels& kernels) { kernels.resample = resample; }

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Kernels whose vectors go along a row of pixels, for values with too few channels to fill them.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "planar.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {
namespace {

template <int kOutputs, int kVectors>
HWY_NOINLINE void convolve_planes(const PlanarCall& given) {
  const PlanarCall call = given;
  const Vec low = splat(call.activation->low), high = splat(call.activation->high);
  for (int64_t next = 0; next < call.pixels; next += kVectors * kLanes) {
    // The last tile steps back over the one before it.
    const int64_t first = std::min(next, call.pixels - kVectors * kLanes);
    Vec sums[kOutputs * kVectors];
    REFCNN_UNROLL for (int i = 0; i < kOutputs * kVectors; ++i) sums[i] =
        splat(call.bias[i / kVectors]);
    const float* weights = call.weights;
    const float* const window = opaque(call.in + first);
    for (int64_t k = 0; k < call.depth; ++k, weights += kOutputs) {
      const float* in = window + call.taps[k];
      Vec w[kOutputs];
      REFCNN_UNROLL for (int o = 0; o < kOutputs; ++o) w[o] = splat(weights[o]);
      REFCNN_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Vec x = load(in + v * kLanes);
        REFCNN_UNROLL for (int o = 0; o < kOutputs; ++o) sums[o * kVectors + v] =
            hn::MulAdd(x, w[o], sums[o * kVectors + v]);
        keep(x);
      }
      REFCNN_UNROLL for (const Vec weight : w) keep(weight);
    }
    REFCNN_UNROLL for (int i = 0; i < kOutputs * kVectors; ++i)
        store(clamped(sums[i], low, high),
              call.out + i / kVectors * call.plane_stride + first + i % kVectors * kLanes);
  }
  for (int o = 0; o < kOutputs && call.activation->then != Unary::kIdentity; ++o) {
    const auto plane = std::int32_t(o * call.plane_stride);
    activate(*call.activation, call.out, call.out, &plane, 1, call.pixels);
  }
}

void planar(const PlanarCall& call) {
  constexpr decltype(&planar) kByOutputs[PlanarCall::kMostOutputs] = {
      convolve_planes<1, PlanarCall::kFewestVectors>, convolve_planes<2, 4>, convolve_planes<3, 4>};
  kByOutputs[call.outputs - 1](call);
}

void blend_rows(const BlendCall& given) {
  const BlendCall call = given;
  for (int64_t next = 0; next < call.length; next += kLanes) {
    const int64_t at = std::min(next, call.length - kLanes);
    Vec total = splat(call.largest ? -HUGE_VALF : 0);
    for (int64_t i = 0; i < call.taps; ++i) {
      const Vec x = load(call.in + call.index[i] * call.row_stride + at);
      total = call.largest ? larger(total, x) : hn::MulAdd(x, splat(call.weight[i]), total);
    }
    store(total, call.out + at);
  }
}

void transpose(const TransposeCall& given) {
  const TransposeCall call = given;
  for (int64_t next_row = 0; next_row < call.rows; next_row += 4) {
    const int64_t row = std::min(next_row, call.rows - 4);
    for (int64_t next = 0; next < call.columns; next += 4) {
      const int64_t column = std::min(next, call.columns - 4);
      const float* in = call.in + column * call.in_stride + row;
      float* out = call.out + row * call.out_stride + column;
#if HWY_TARGET == HWY_SCALAR
      for (int i = 0; i < 16; ++i)
        std::memcpy(&out[i / 4 * call.out_stride + i % 4], &in[i % 4 * call.in_stride + i / 4],
                    sizeof(float));
#else
      const hn::Full128<float> tag;
      hn::Vec<decltype(tag)> x[4], pairs[4];
      REFCNN_UNROLL for (int i = 0; i < 4; ++i) x[i] = hn::LoadU(tag, in + i * call.in_stride);
      REFCNN_UNROLL for (int64_t i = 0; i < 2; ++i) {
        pairs[2 * i] = hn::InterleaveLower(tag, x[i], x[i + 2]);
        pairs[2 * i + 1] = hn::InterleaveUpper(tag, x[i], x[i + 2]);
      }
      REFCNN_UNROLL for (int64_t i = 0; i < 2; ++i) {
        hn::StoreU(hn::InterleaveLower(tag, pairs[i], pairs[i + 2]), tag,
                   out + 2 * i * call.out_stride);
        hn::StoreU(hn::InterleaveUpper(tag, pairs[i], pairs[i + 2]), tag,
                   out + (2 * i + 1) * call.out_stride);
      }
#endif
    }
  }
}

}  // namespace

void add_planar(Kernels& kernels) {
  kernels.planar = planar;
  kernels.blend_rows = blend_rows;
  kernels.transpose = transpose;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

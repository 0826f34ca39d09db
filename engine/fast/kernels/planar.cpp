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

/// A square with one 128-bit vector for each row.
template <class Word>
HWY_INLINE void transpose_square(const Word* in, int64_t in_stride, Word* out, int64_t out_stride) {
  constexpr int64_t kSide = TransposeCall::kFewestBytes / sizeof(Word);
#if HWY_TARGET == HWY_SCALAR
  for (int64_t i = 0; i < kSide * kSide; ++i)
    std::memcpy(&out[i / kSide * out_stride + i % kSide], &in[i % kSide * in_stride + i / kSide],
                sizeof(Word));
#else
  const hn::Full128<Word> tag;
  hn::Vec<decltype(tag)> x[kSide], pairs[kSide];
  REFCNN_UNROLL for (int64_t i = 0; i < kSide; ++i) x[i] = hn::LoadU(tag, in + i * in_stride);
  REFCNN_UNROLL for (int round = 0; round < (kSide == 4 ? 2 : 4); ++round) {
    REFCNN_UNROLL for (int64_t i = 0; i < kSide / 2; ++i) {
      pairs[2 * i] = hn::InterleaveLower(tag, x[i], x[i + kSide / 2]);
      pairs[2 * i + 1] = hn::InterleaveUpper(tag, x[i], x[i + kSide / 2]);
    }
    REFCNN_UNROLL for (int64_t i = 0; i < kSide; ++i) x[i] = pairs[i];
  }
  REFCNN_UNROLL for (int64_t i = 0; i < kSide; ++i) hn::StoreU(x[i], tag, out + i * out_stride);
#endif
}

template <class Word>
void transpose_words(const TransposeCall call) {
  constexpr int64_t kSide = TransposeCall::kFewestBytes / sizeof(Word);
  for (int64_t next_row = 0; next_row < call.rows; next_row += kSide) {
    const int64_t row = std::min(next_row, call.rows - kSide);
    for (int64_t next = 0; next < call.columns; next += kSide) {
      const int64_t column = std::min(next, call.columns - kSide);
      transpose_square(
          static_cast<const Word*>(call.in) + column * call.in_stride + row, call.in_stride,
          static_cast<Word*>(call.out) + row * call.out_stride + column, call.out_stride);
    }
  }
}

void transpose(const TransposeCall& call) {
  (call.element_size == 1 ? transpose_words<std::uint8_t> : transpose_words<float>)(call);
}

}  // namespace

void add_planar(Kernels& kernels) {
  kernels.planar = planar;
  kernels.blend_rows = blend_rows;
  kernels.transpose = transpose;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

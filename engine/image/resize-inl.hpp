// The kernels of the two resizers. Highway includes it once for each instruction set.
#if defined(REFCNN_RESIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_RESIZE_INL
#undef REFCNN_RESIZE_INL
#else
#define REFCNN_RESIZE_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "image/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::pixels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
constexpr int64_t kTile = 16;

/// Shuffling the first half of the rows into the second, four times over, transposes them.
HWY_INLINE void transpose_tile(ByteRows in, uint8_t* out, int64_t out_stride) {
  const hn::Full128<uint8_t> d;
  hn::Vec<decltype(d)> rows[kTile], mixed[kTile];
#pragma GCC unroll 16
  for (int i = 0; i < kTile; ++i) rows[i] = hn::LoadU(d, in[i]);
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kTile / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kTile / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kTile / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kTile; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kTile; ++i) hn::StoreU(rows[i], d, out + i * out_stride);
}
#endif

inline void transpose(ByteRows in, int64_t rows, int64_t length, uint8_t* out) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= kTile && length >= kTile) {
    // The last tile of each axis overlaps the one before it.
    for (int64_t row = 0; row < rows; row += kTile) {
      const int64_t y = std::min(row, rows - kTile);
      for (int64_t column = 0; column < length; column += kTile) {
        const int64_t x = std::min(column, length - kTile);
        transpose_tile({in[y] + x, in.stride}, out + x * rows + y, rows);
      }
    }
    return;
  }
#endif
  for (int64_t y = 0; y < rows; ++y) {
    for (int64_t x = 0; x < length; ++x) out[x * rows + y] = in[y][x];
  }
}

HWY_INLINE void resample_row(ByteRows in, const int32_t* weights, int64_t count, int64_t length,
                             uint8_t* out) {
  constexpr int32_t kHalf = 1 << (kPillowFractionBits - 1);
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int32_t> ints;
  const hn::Rebind<uint8_t, decltype(ints)> bytes;
  constexpr int64_t kLanes = hn::MaxLanes(ints), kVectors = 4, kBlock = kVectors * kLanes;
  if (length >= kBlock) {
    for (int64_t start = 0; start < length; start += kBlock) {
      const int64_t x = std::min(start, length - kBlock);
      hn::Vec<decltype(ints)> sums[kVectors];
#pragma GCC unroll 4
      for (auto& sum : sums) sum = hn::Set(ints, kHalf);
      for (int64_t tap = 0; tap < count; ++tap) {
        const auto weight = hn::Set(ints, weights[tap]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const auto levels = hn::PromoteTo(ints, hn::LoadU(bytes, in[tap] + x + v * kLanes));
          sums[v] = hn::Add(sums[v], hn::Mul(levels, weight));
        }
      }
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kPillowFractionBits>(sums[v])), bytes,
                   out + x + v * kLanes);
      }
    }
    return;
  }
#endif
  for (int64_t x = 0; x < length; ++x) {
    int32_t sum = kHalf;
    for (int64_t tap = 0; tap < count; ++tap) sum += weights[tap] * in[tap][x];
    out[x] = static_cast<uint8_t>(std::clamp(sum >> kPillowFractionBits, 0, 255));
  }
}

inline void resample_rows(ByteRows in, int64_t length, const ResizeTaps<int32_t>& taps,
                          uint8_t* out) {
  for (int64_t i = 0; i < taps.outputs(); ++i) {
    resample_row({in[taps.first[i] - taps.first[0]], in.stride}, &taps.weights[i * taps.count],
                 taps.count, length, out + i * length);
  }
}

template <class Weight>
void blend_plainly(const uint8_t* in, int64_t channels, const ResizeTaps<Weight>& taps,
                   int64_t start, float* out) {
  for (int64_t i = start; i < taps.outputs(); ++i) {
    for (int c = 0; c < channels; ++c) {
      float sum = 0;
      for (int64_t tap = 0; tap < taps.count; ++tap)
        sum += float(in[(taps.first[i] + tap) * channels + c]) * taps.weights[i * taps.count + tap];
      out[i * channels + c] = sum;
    }
  }
}

/// A vector holds one pixel and what follows it. This many outputs can read `reach` bytes and
/// write four floats inside their rows.
template <class Weight>
int64_t outputs_with_room(const ResizeTaps<Weight>& taps, int64_t channels, int64_t reach) {
  int64_t count = taps.outputs() - 3 / channels;
  while (count > 0 && (taps.length - taps.first[count - 1]) * channels < reach) --count;
  return count;
}

inline void blend_pixels(const uint8_t* in, int channels, const ResizeTaps<float>& taps,
                         float* out) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> floats;
  const hn::Full128<int32_t> ints;
  const hn::Rebind<uint8_t, decltype(ints)> bytes;
  const int64_t count = taps.count;
  const int64_t end = outputs_with_room(taps, channels, (count - 1) * channels + 4);
  for (const float* weight = taps.weights.data(); i < end; ++i) {
    const uint8_t* pixel = in + taps.first[i] * channels;
    auto sum = hn::Zero(floats);
    for (int64_t tap = 0; tap < count; ++tap, pixel += channels) {
      const auto levels = hn::ConvertTo(floats, hn::PromoteTo(ints, hn::LoadU(bytes, pixel)));
      sum = hn::Add(sum, hn::Mul(levels, hn::Set(floats, *weight++)));
    }
    hn::StoreU(sum, floats, out + i * channels);
  }
#endif
  blend_plainly(in, channels, taps, i, out);
}

inline void blend_pairs(const uint8_t* in, int channels, const ResizeTaps<int16_t>& taps,
                        float* out) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> floats;
  const hn::Full128<int32_t> ints;
  const hn::Full128<int16_t> shorts;
  // Puts each channel of the two pixels side by side, as 16-bit numbers.
  constexpr int32_t kZeroBytes = ~0x7FFF7FFF;
  const auto channel = hn::Iota(ints, 0);
  const auto order = hn::Or(hn::Or(channel, hn::Set(ints, kZeroBytes)),
                            hn::ShiftLeft<16>(hn::Add(channel, hn::Set(ints, channels))));
  const int64_t end = taps.count == 2 ? outputs_with_room(taps, channels, 16) : 0;
  const int64_t* first = taps.first.data();
  const int16_t* weights = taps.weights.data();
#pragma GCC unroll 4
  for (; i < end; ++i) {
    const auto pixels = hn::LoadU(hn::Full128<uint8_t>(), in + first[i] * channels);
    int32_t pair = 0;
    std::memcpy(&pair, weights + 2 * i, sizeof pair);
    auto others = hn::Zero(ints);
    const auto sums = hn::ReorderWidenMulAccumulate(
        ints, hn::BitCast(shorts, hn::TableLookupBytesOr0(pixels, order)),
        hn::BitCast(shorts, hn::Set(ints, pair)), hn::Zero(ints), others);
    hn::StoreU(hn::ConvertTo(floats, hn::RearrangeToOddPlusEven(sums, others)), floats,
               out + i * channels);
  }
#endif
  blend_plainly(in, channels, taps, i, out);
}

inline void blend_rows(const float* const* rows, const float* weights, int64_t count,
                       int64_t length, uint8_t* out) {
  int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const hn::Rebind<uint8_t, decltype(ints)> bytes;
  constexpr int64_t kLanes = hn::MaxLanes(floats), kVectors = 4;
  for (; x + kVectors * kLanes <= length; x += kVectors * kLanes) {
    hn::Vec<decltype(floats)> sums[kVectors];
#pragma GCC unroll 4
    for (auto& sum : sums) sum = hn::Set(floats, 0.5F);
    for (int64_t tap = 0; tap < count; ++tap) {
      const auto weight = hn::Set(floats, weights[tap]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::Add(sums[v], hn::Mul(hn::LoadU(floats, rows[tap] + x + v * kLanes), weight));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v)
      hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(ints, sums[v])), bytes, out + x + v * kLanes);
  }
#endif
  for (; x < length; ++x) {
    float sum = 0.5F;
    for (int64_t tap = 0; tap < count; ++tap) sum += rows[tap][x] * weights[tap];
    out[x] = static_cast<uint8_t>(std::clamp(sum, 0.0F, 255.0F));
  }
}

}  // namespace refcnn::pixels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// The kernels that change a pixel format. Highway includes it once for each instruction set.
#if defined(REFCNN_COLOUR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_COLOUR_INL
#undef REFCNN_COLOUR_INL
#else
#define REFCNN_COLOUR_INL
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "image/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::pixels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// The luma of ITU-R BT.601 with 16 fraction bits, as in Pillow.
constexpr int kRedShare = 19595, kGreenShare = 38470, kBlueShare = 7471;

template <int kFrom, int kTo>
void recolour_as(const uint8_t* in, bool blue_first, int64_t width, uint8_t* out) {
  int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int32_t> ints;
  const hn::CappedTag<uint8_t, kTo == 1 ? hn::MaxLanes(ints) : 32> bytes;
  const int64_t lanes = hn::Lanes(bytes);
  for (; x + lanes <= width; x += lanes) {
    auto alpha = hn::Set(bytes, 255), first = alpha, green = alpha, third = alpha;
    if constexpr (kFrom == 1) first = green = third = hn::LoadU(bytes, in + x);
    if constexpr (kFrom == 3) hn::LoadInterleaved3(bytes, in + 3 * x, first, green, third);
    if constexpr (kFrom == 4) hn::LoadInterleaved4(bytes, in + 4 * x, first, green, third, alpha);
    const auto red = blue_first ? third : first, blue = blue_first ? first : third;
    if constexpr (kTo == 1) {
      auto sum = hn::Set(ints, 0x8000);
      sum = hn::Add(sum, hn::Mul(hn::PromoteTo(ints, red), hn::Set(ints, kRedShare)));
      sum = hn::Add(sum, hn::Mul(hn::PromoteTo(ints, green), hn::Set(ints, kGreenShare)));
      sum = hn::Add(sum, hn::Mul(hn::PromoteTo(ints, blue), hn::Set(ints, kBlueShare)));
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<16>(sum)), bytes, out + x);
    }
    if constexpr (kTo == 3) hn::StoreInterleaved3(red, green, blue, bytes, out + 3 * x);
    if constexpr (kTo == 4) hn::StoreInterleaved4(red, green, blue, alpha, bytes, out + 4 * x);
  }
#endif
  for (; x < width; ++x) {
    const uint8_t* pixel = in + kFrom * x;
    const int red = kFrom > 1 && blue_first ? 2 : 0;
    const uint8_t rgba[] = {pixel[red], pixel[kFrom > 1 ? 1 : 0], pixel[kFrom > 1 ? 2 - red : 0],
                            kFrom == 4 ? pixel[kFrom - 1] : uint8_t{255}};
    if constexpr (kTo == 1) {
      out[x] = static_cast<uint8_t>(
          (rgba[0] * kRedShare + rgba[1] * kGreenShare + rgba[2] * kBlueShare + 0x8000) >> 16);
    } else {
      std::copy_n(rgba, kTo, out + kTo * x);
    }
  }
}

template <int kFrom>
void recolour_from(const uint8_t* in, bool blue_first, int64_t width, uint8_t* out, int to) {
  if (to == 1) return recolour_as<kFrom, 1>(in, blue_first, width, out);
  if (to == 3) return recolour_as<kFrom, 3>(in, blue_first, width, out);
  recolour_as<kFrom, 4>(in, blue_first, width, out);
}

inline void recolour(const uint8_t* in, int from, bool blue_first, int64_t width, uint8_t* out,
                     int to) {
  if (from == 1) return recolour_from<1>(in, blue_first, width, out, to);
  if (from == 3) return recolour_from<3>(in, blue_first, width, out, to);
  recolour_from<4>(in, blue_first, width, out, to);
}

/// BT.601 with Y from 16 to 235, as OpenCV rounds it: to three decimals, then to 20 fraction bits.
constexpr int kYuvBits = 20, kYuvHalf = 1 << (kYuvBits - 1);
constexpr int kGainOfY = 1220542, kRedOfV = 1673527, kGreenOfU = -409993, kGreenOfV = -852492,
              kBlueOfU = 2116026;

HWY_INLINE void yuv_pixel(int y, int u, int v, uint8_t* out) {
  const int gray = std::max(y - 16, 0) * kGainOfY + kYuvHalf;
  u -= 128;
  v -= 128;
  for (const int colour : {kRedOfV * v, kGreenOfU * u + kGreenOfV * v, kBlueOfU * u})
    *out++ = static_cast<uint8_t>(std::clamp((gray + colour) >> kYuvBits, 0, 255));
  *out = 255;
}

#if HWY_TARGET != HWY_SCALAR
using PairTag = hn::ScalableTag<int32_t>;
/// Each lane belongs to two neighbouring pixels, which share their colour.
using Pairs = hn::Vec<PairTag>;
constexpr int64_t kPixelsOfPairs = 2 * hn::MaxLanes(PairTag());

HWY_INLINE Pairs times(Pairs values, int factor) {
  return hn::Mul(values, hn::Set(PairTag(), factor));
}

template <int kIndex>
HWY_INLINE Pairs byte_at(Pairs words) {
  return hn::And(hn::ShiftRight<8 * kIndex>(words), hn::Set(PairTag(), 255));
}

template <int kIndex>
HWY_INLINE Pairs as_byte(Pairs fixed) {
  const PairTag d;
  return hn::ShiftLeft<8 * kIndex>(
      hn::Clamp(hn::ShiftRight<kYuvBits>(fixed), hn::Zero(d), hn::Set(d, 255)));
}

HWY_INLINE Pairs packed_rgba(Pairs y, Pairs red, Pairs green, Pairs blue) {
  const PairTag d;
  const Pairs level = hn::Max(hn::Sub(y, hn::Set(d, 16)), hn::Zero(d));
  const Pairs gray = hn::Add(times(level, kGainOfY), hn::Set(d, kYuvHalf));
  return hn::Or(hn::Or(as_byte<0>(hn::Add(gray, red)), as_byte<1>(hn::Add(gray, green))),
                hn::Or(as_byte<2>(hn::Add(gray, blue)), hn::Set(d, ~0xFFFFFF)));
}

HWY_INLINE void yuv_pairs(Pairs left, Pairs right, Pairs u, Pairs v, uint8_t* out) {
  const PairTag d;
  u = hn::Sub(u, hn::Set(d, 128));
  v = hn::Sub(v, hn::Set(d, 128));
  const Pairs red = times(v, kRedOfV), blue = times(u, kBlueOfU);
  const Pairs green = hn::Add(times(u, kGreenOfU), times(v, kGreenOfV));
  hn::StoreInterleaved2(packed_rgba(left, red, green, blue), packed_rgba(right, red, green, blue),
                        d, reinterpret_cast<int32_t*>(out));
}

HWY_INLINE Pairs load_byte_pairs(const uint8_t* in) {
  const hn::Rebind<uint16_t, PairTag> halves;
  const hn::Repartition<uint8_t, decltype(halves)> bytes;
  return hn::PromoteTo(PairTag(), hn::BitCast(halves, hn::LoadU(bytes, in)));
}
#endif

inline void from_nv12(const uint8_t* luma, const uint8_t* chroma, int64_t width, uint8_t* out) {
  int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; x + kPixelsOfPairs <= width; x += kPixelsOfPairs) {
    const Pairs y = load_byte_pairs(luma + x), uv = load_byte_pairs(chroma + x);
    yuv_pairs(byte_at<0>(y), byte_at<1>(y), byte_at<0>(uv), byte_at<1>(uv), out + 4 * x);
  }
#endif
  for (; x < width; ++x) yuv_pixel(luma[x], chroma[x & ~1], chroma[x | 1], out + 4 * x);
}

inline void from_yuyv(const uint8_t* in, int64_t width, uint8_t* out) {
  int64_t x = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; x + kPixelsOfPairs <= width; x += kPixelsOfPairs) {
    const Pairs yuyv = hn::BitCast(PairTag(), hn::LoadU(hn::ScalableTag<uint8_t>(), in + 2 * x));
    yuv_pairs(byte_at<0>(yuyv), byte_at<2>(yuyv), byte_at<1>(yuyv), byte_at<3>(yuyv), out + 4 * x);
  }
#endif
  for (; x < width; ++x) yuv_pixel(in[2 * x], in[x / 2 * 4 + 1], in[x / 2 * 4 + 3], out + 4 * x);
}

}  // namespace refcnn::pixels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Vectors of int32: from bytes, rescaled, and back. Highway includes it once for each target.
#if defined(REFCNN_REQUANTIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_REQUANTIZE_INL
#undef REFCNN_REQUANTIZE_INL
#else
#define REFCNN_REQUANTIZE_INL
#endif

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<Tag>;
using ByteTag = hn::Rebind<std::uint8_t, Tag>;
using ShortTag = hn::Rebind<std::int16_t, Tag>;
using Ints = hn::Vec<IntTag>;

HWY_INLINE Ints ints(std::int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Ints load(const std::int32_t* from) { return hn::LoadU(IntTag(), from); }
HWY_INLINE void store(Ints value, std::int32_t* to) { hn::StoreU(value, IntTag(), to); }
HWY_INLINE Ints one_where(hn::Mask<IntTag> mask) { return hn::IfThenElseZero(mask, ints(1)); }

/// Stores a vector of smaller elements, or only its first `count`.
template <class NarrowTag>
HWY_INLINE void store_some(hn::Vec<NarrowTag> value, hn::TFromD<NarrowTag>* to, int64_t count) {
  if (count >= kLanes) return hn::StoreU(value, NarrowTag(), to);
  hn::TFromD<NarrowTag> lanes[kLanes];
  hn::StoreU(value, NarrowTag(), lanes);
  std::copy_n(lanes, count, to);
}

/// A vector of the stored integers less their zero point, or only its first `count`.
HWY_INLINE Ints load_bytes(const ByteInput& in, int64_t offset, int64_t count) {
  std::uint8_t lanes[kLanes] = {};
  if (count < kLanes) std::copy_n(in.data + offset, count, lanes);
  const Ints bytes =
      hn::PromoteTo(IntTag(), hn::LoadU(ByteTag(), count < kLanes ? lanes : in.data + offset));
  // A signed byte with its top bit flipped is its value plus 128.
  const std::int32_t flip = in.is_signed ? 128 : 0;
  return hn::Xor(bytes, ints(flip)) - ints(flip + in.zero_point);
}

HWY_INLINE void store_bytes(Ints steps, const ByteOutput& output, std::uint8_t* to, int64_t count) {
  const Ints bounded = hn::Min(hn::Max(steps, ints(output.low - output.zero_point)),
                               ints(output.high - output.zero_point));
  store_some<ByteTag>(
      hn::DemoteTo(ByteTag(), hn::And(bounded + ints(output.zero_point), ints(255))), to, count);
}

/// (a * b + nudge) / 2^31, rounded down.
HWY_INLINE Ints high_products(Ints a, Ints b, int64_t nudge) {
#if HWY_TARGET == HWY_SCALAR
  return ints(static_cast<std::int32_t>((int64_t{hn::GetLane(a)} * hn::GetLane(b) + nudge) >> 31));
#else
  const hn::Repartition<std::uint64_t, IntTag> wide;
  const auto odd_lanes = [&](Ints x) REFCNN_LAMBDA {
    return hn::BitCast(IntTag(), hn::ShiftRight<32>(hn::BitCast(wide, x)));
  };
  const auto even = hn::BitCast(wide, hn::MulEven(a, b)) + hn::Set(wide, nudge);
  const auto odd =
      hn::BitCast(wide, hn::MulEven(odd_lanes(a), odd_lanes(b))) + hn::Set(wide, nudge);
  return hn::OddEven(hn::BitCast(IntTag(), hn::ShiftLeft<1>(odd)),
                     hn::BitCast(IntTag(), hn::ShiftRight<31>(even)));
#endif
}

/// Far beyond any stored value, and exact in float32.
constexpr float kLargestSteps = 0x1p30F;

HWY_INLINE Ints rescaled_in_float64(Ints x, const double* factors) {
  std::int32_t lanes[kLanes];
  store(x, lanes);
  for (int64_t i = 0; i < kLanes; ++i) {
    lanes[i] = static_cast<std::int32_t>(
        std::round(std::clamp<double>(lanes[i] * factors[i], -kLargestSteps, kLargestSteps)));
  }
  return load(lanes);
}

/// `first` is the index of the vector's first element.
HWY_INLINE Ints rescaled(Ints x, const Rescaler& by, int64_t first) {
  const int64_t at = first * by.step;
  if (by.rounding == Rescaling::kFloat64) return rescaled_in_float64(x, by.doubles + at);
  if (by.rounding == Rescaling::kFloat32) {
    return hn::NearestInt(clamped(hn::ConvertTo(Tag(), x) * load(by.singles + at),
                                  splat(-kLargestSteps), splat(kLargestSteps)));
  }
  const Ints fraction = load(by.fractions + at), exponent = load(by.exponents + at);
  const Ints left = hn::Max(exponent, ints(0)), right = left - exponent;
  const Ints greatest = ints(hwy::LimitsMax<std::int32_t>());
  if (by.rounding == Rescaling::kSingle) {
    // What the shift would overflow is far beyond any stored value, and stays so.
    const Ints room = hn::Shr(greatest, left);
    const Ints unshifted =
        high_products(hn::Shl(hn::Min(hn::Max(x, hn::Not(room)), room), left), fraction, 1 << 30);
    const Ints doubled = hn::Shr(high_products(x, fraction, 0), hn::Max(right - ints(1), ints(0)));
    return hn::IfThenElse(hn::Gt(right, ints(0)), hn::ShiftRight<1>(doubled + ints(1)), unshifted);
  }
  const Ints high = high_products(hn::Shl(x, left), fraction, 1 << 30);
  const Ints mask = hn::Shr(greatest, ints(31) - right);
  Ints half = hn::ShiftRight<1>(mask);
  if (by.rounding == Rescaling::kDouble) half = half - hn::BroadcastSignBit(high);
  return hn::Shr(high, right) + one_where(hn::Gt(hn::And(high, mask), half));
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

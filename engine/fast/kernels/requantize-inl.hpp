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

/// Does what store_bytes() does for four vectors at once, in a quarter of the instructions.
struct BytePacker {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  using Shorts = hn::Repartition<std::int16_t, Tag>;
  using Bytes = hn::Repartition<std::uint8_t, Tag>;
  // Signed bytes are 128 too large until `flip` is applied.
  hn::Vec<Shorts> zero;
  hn::Vec<Bytes> low, high, flip;
  Ints order;

  HWY_INLINE explicit BytePacker(const ByteOutput& output) {
    const int shift = output.low < 0 ? 128 : 0;
    zero = hn::Set(Shorts(), std::int16_t(output.zero_point + shift));
    low = hn::Set(Bytes(), std::uint8_t(output.low + shift));
    high = hn::Set(Bytes(), std::uint8_t(output.high + shift));
    flip = hn::Set(Bytes(), std::uint8_t(shift));
    // Packing works within blocks of 16 bytes, so each holds four lanes of every vector.
    static constexpr std::int32_t kOrders[3][16] = {
        {0, 1, 2, 3},
        {0, 4, 1, 5, 2, 6, 3, 7},
        {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}};
    order = load(kOrders[kLanes / 8]);
  }

  HWY_INLINE void store(const Ints (&steps)[4], std::uint8_t* to) const {
    const auto first = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), steps[0], steps[1]), zero);
    const auto second = hn::SaturatedAdd(hn::ReorderDemote2To(Shorts(), steps[2], steps[3]), zero);
#if HWY_TARGET == HWY_AVX3
    const hn::Vec<Bytes> bytes{
        _mm512_permutexvar_epi32(order.raw, _mm512_packus_epi16(first.raw, second.raw))};
#elif HWY_TARGET == HWY_AVX2
    const hn::Vec<Bytes> bytes{
        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first.raw, second.raw), order.raw)};
#else
    const hn::Vec<Bytes> bytes{_mm_packus_epi16(first.raw, second.raw)};
#endif
    hn::StoreU(hn::Xor(hn::Min(hn::Max(bytes, low), high), flip), Bytes(), to);
  }
#else
  ByteOutput output;

  HWY_INLINE explicit BytePacker(const ByteOutput& range) : output(range) {}

  HWY_INLINE void store(const Ints (&steps)[4], std::uint8_t* to) const {
    REFCNN_UNROLL for (int i = 0; i < 4; ++i)
        store_bytes(steps[i], output, to + i * kLanes, kLanes);
  }
#endif
};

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
inline HWY_NOINLINE Ints rescaled(Ints x, const Rescaler& by, int64_t first) {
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

/// Rescales by one vector of multipliers, from the element `first` on.
template <Rescaler::Form kForm>
struct VectorRescaler {
  const Rescaler& by;
  int64_t first;

  HWY_INLINE VectorRescaler(const Rescaler& all, int64_t start) : by(all), first(start) {}
  HWY_INLINE Ints operator()(Ints x) const { return rescaled(x, by, first); }
};

#if HWY_TARGET != HWY_SCALAR
template <>
struct VectorRescaler<Rescaler::kFloat32> {
  Vec factors;

  HWY_INLINE VectorRescaler(const Rescaler& by, int64_t first)
      : factors(load(by.singles + first * by.step)) {}
  HWY_INLINE Ints operator()(Ints x) const {
    return hn::NearestInt(hn::ConvertTo(Tag(), x) * factors);
  }
};

/// Rounding to 31 bits and then by `right` more is one shift of the product plus both halves.
template <Rescaler::Form kForm>
requires(kForm == Rescaler::kTiesUp || kForm == Rescaler::kTiesAway) struct VectorRescaler<kForm> {
  using WideTag = hn::Repartition<std::uint64_t, IntTag>;
  using Wide = hn::Vec<WideTag>;
  Ints even_fractions, odd_fractions, shifts;
  Wide even_halves, odd_halves;

  static HWY_INLINE Ints odd_lanes(Ints x) {
    return hn::BitCast(IntTag(), hn::ShiftRight<32>(hn::BitCast(WideTag(), x)));
  }
  static HWY_INLINE Wide low_lanes(Ints x, std::uint64_t mask = 0xFFFFFFFF) {
    return hn::And(hn::BitCast(WideTag(), x), hn::Set(WideTag(), mask));
  }

  HWY_INLINE VectorRescaler(const Rescaler& by, int64_t first) {
    even_fractions = load(by.fractions + first * by.step);
    odd_fractions = odd_lanes(even_fractions);
    // One less than `right`, because taking the high half shifts by 32.
    shifts = hn::Max(hn::Not(load(by.exponents + first * by.step)), ints(0));
    const Ints halves = hn::Shl(ints(1), shifts);
    const Wide nudge = hn::Set(WideTag(), by.rounding == Rescaling::kSingle ? 0 : 1 << 30);
    even_halves = hn::ShiftLeft<31>(low_lanes(halves)) + nudge;
    odd_halves = hn::ShiftLeft<31>(low_lanes(odd_lanes(halves))) + nudge;
  }

  static HWY_INLINE Ints product(Ints x, Ints fractions, Wide halves) {
    Wide sum = hn::BitCast(WideTag(), hn::MulEven(x, fractions)) + halves;
    // The sign bit is worth one unit of the first rounding's result.
    if constexpr (kForm == Rescaler::kTiesAway) sum = sum - low_lanes(x, 0x80000000);
    return hn::BitCast(IntTag(), sum);
  }

  HWY_INLINE Ints operator()(Ints x) const {
    const Ints even = product(x, even_fractions, even_halves);
    const Ints odd = product(odd_lanes(x), odd_fractions, odd_halves);
    return hn::Shr(hn::OddEven(odd, odd_lanes(even)), shifts);
  }
};
#endif

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

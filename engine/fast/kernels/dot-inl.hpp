// Exact dot products of the integers in each 32-bit lane. Highway includes it once for each target.
//
// Debian's Highway has neither VNNI nor NEON's dot product. Assembly lets one build hold them
// without another target, and has_byte_products() says whether they may run.
#if defined(REFCNN_DOT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_DOT_INL
#undef REFCNN_DOT_INL
#else
#define REFCNN_DOT_INL
#endif

#include "fast/kernels/requantize-inl.hpp"

#if HWY_ARCH_X86
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64 && defined(__linux__)
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {

/// Adds products of two pairs of int16. NEON keeps each sum in two registers.
struct PairSums {
  static HWY_INLINE void add(Ints inputs, Ints weights, Ints& first,
                             [[maybe_unused]] Ints& second) {
#if HWY_TARGET == HWY_SCALAR
    std::int16_t x[2], w[2];
    std::memcpy(x, &inputs.raw, sizeof(x));
    std::memcpy(w, &weights.raw, sizeof(w));
    first = first + ints(x[0] * w[0] + x[1] * w[1]);
#elif HWY_TARGET == HWY_AVX2
    // As one piece, because g++ would start all the products first, and run out of registers.
    __m256i products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(first.raw), "=&x"(products)
        : "x"(inputs.raw), "x"(weights.raw));
#else
    const hn::Repartition<std::int16_t, IntTag> shorts;
    first = hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(shorts, inputs),
                                          hn::BitCast(shorts, weights), first, second);
#endif
  }

  static HWY_INLINE Ints total(Ints first, Ints second) {
    return hn::RearrangeToOddPlusEven(first, second);
  }
};

constexpr auto kByteInputs =
    HWY_ARCH_ARM_A64 ? IntegerProduct::kSignedBytes : IntegerProduct::kUnsignedBytes;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
/// Adds products of four uint8 and four int8, as two pairs.
struct SplitByteSums : PairSums {
  static HWY_INLINE void add(Ints inputs, Ints weights, Ints& sum, Ints& second) {
    const hn::Repartition<std::uint16_t, IntTag> naturals;
    const auto x = hn::BitCast(naturals, inputs);
    const auto w = hn::BitCast(hn::RebindToSigned<decltype(naturals)>(), weights);
    PairSums::add(hn::BitCast(IntTag(), hn::And(x, hn::Set(naturals, 255))),
                  hn::BitCast(IntTag(), hn::ShiftRight<8>(hn::ShiftLeft<8>(w))), sum, second);
    PairSums::add(hn::BitCast(IntTag(), hn::ShiftRight<8>(x)),
                  hn::BitCast(IntTag(), hn::ShiftRight<8>(w)), sum, second);
  }
};
#endif

/// Adds products of four kByteInputs and four int8.
struct ByteSums {
  static HWY_INLINE void add([[maybe_unused]] Ints inputs, [[maybe_unused]] Ints weights,
                             [[maybe_unused]] Ints& sum, [[maybe_unused]] Ints& second) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(inputs.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(inputs.raw), "x"(weights.raw));
#elif HWY_TARGET == HWY_SSE4
    // No slower than pairs, and it lets any x86 machine test the steps that multiply bytes.
    SplitByteSums::add(inputs, weights, sum, second);
#elif (HWY_TARGET & HWY_BASELINE_NEON) != 0 && defined(__ARM_FEATURE_DOTPROD)
    sum.raw =
        vdotq_s32(sum.raw, vreinterpretq_s8_s32(inputs.raw), vreinterpretq_s8_s32(weights.raw));
#elif (HWY_TARGET & HWY_BASELINE_NEON) != 0 && HWY_ARCH_ARM_A64
    // The directive holds for the rest of the file, so it must allow all that g++ may write for a
    // machine without sdot.
    asm(".arch armv8.4-a+dotprod+fp16+sha3+sve\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(inputs.raw), "w"(weights.raw));
#endif
  }

  static HWY_INLINE Ints total(Ints sum, Ints /*second*/) { return sum; }
};

inline bool has_byte_products() {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  constexpr unsigned kAvx512Vnni = 1U << 11, kAvxVnni = 1U << 4;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __get_cpuid_count(7, HWY_TARGET == HWY_AVX3 ? 0 : 1, &eax, &ebx, &ecx, &edx);
  return (HWY_TARGET == HWY_AVX3 ? ecx & kAvx512Vnni : eax & kAvxVnni) != 0;
#elif (HWY_TARGET & HWY_BASELINE_NEON) != 0 && defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif (HWY_TARGET & HWY_BASELINE_NEON) != 0 && defined(HWCAP_ASIMDDP)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return HWY_TARGET == HWY_SSE4;
#endif
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

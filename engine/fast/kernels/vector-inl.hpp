// What every kernel shares. Highway includes it once for each instruction set.
#if defined(REFCNN_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef REFCNN_VECTOR_INL
#undef REFCNN_VECTOR_INL
#else
#define REFCNN_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "fast/kernels/kernels.hpp"

// Arrays of vectors stay in registers only where their loops are unrolled completely. On x86,
// only machines from before 2009 lack the vectors, and their kernels are better kept small.
#undef REFCNN_UNROLL
#if HWY_ARCH_X86 && HWY_TARGET > HWY_SSE4
#define REFCNN_UNROLL
#else
#define REFCNN_UNROLL _Pragma("GCC unroll 32")
#endif
// A lambda does not inherit the instruction set of the function around it.
#define REFCNN_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());
constexpr bool kHas32Registers = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

// Each kernel file enters its functions in the table.
void add_gemm(Kernels& kernels);
void add_window(Kernels& kernels);
void add_resample(Kernels& kernels);
void add_winograd(Kernels& kernels);
void add_elementwise(Kernels& kernels);
void add_masks(Kernels& kernels);
void add_lines(Kernels& kernels);
void add_planar(Kernels& kernels);
void add_quantized(Kernels& kernels);
void add_quantized_products(Kernels& kernels);

/// Applies `activation.then` to exactly `length` floats at each of `count` offsets.
void activate(const Activation& activation, const float* in, float* out,
              const std::int32_t* offsets, int64_t count, int64_t length);

/// Hides where a pointer came from. g++ would otherwise take it apart, and add the parts up again
/// in the inner loop.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Keeps a factor's register taken until here. g++ would otherwise move the sum into it, and with
/// 16 registers soon has to spill.
HWY_INLINE void keep([[maybe_unused]] Vec factor) {
#if HWY_TARGET == HWY_AVX2 && !HWY_COMPILER_CLANG
  asm volatile("" : : "x"(factor.raw));
#endif
}

HWY_INLINE Vec splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vec value, float* to) { hn::StoreU(value, Tag(), to); }

/// Touch only the first `count` floats. Below AVX-512, Highway's masked forms may touch the rest.
HWY_INLINE Vec load_first(const float* from, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#else
  float lanes[kLanes] = {};
  std::memcpy(lanes, from, count * sizeof(float));
  return load(lanes);
#endif
}

HWY_INLINE void store_first(Vec value, float* to, int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#else
  float lanes[kLanes];
  store(value, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
#endif
}

// A NaN in `x` stays NaN: a ReLU must not hide a broken input. x86 gives the second operand then.
#if HWY_TARGET <= HWY_SSE4 && HWY_ARCH_X86
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec at_least(Vec x, Vec low) { return hn::IfThenElse(hn::Lt(x, low), low, x); }
HWY_INLINE Vec at_most(Vec x, Vec high) { return hn::IfThenElse(hn::Gt(x, high), high, x); }
#endif

HWY_INLINE Vec clamped(Vec x, Vec low, Vec high) { return at_most(at_least(x, low), high); }

/// NaN where either is.
HWY_INLINE Vec larger(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), at_least(b, a), a); }
HWY_INLINE Vec smaller(Vec a, Vec b) { return hn::IfThenElse(hn::Eq(a, a), at_most(b, a), a); }

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

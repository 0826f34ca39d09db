/* What the quantized kernels ask of the compiler and the processor. real.h says how the emitter
 * reads these files. */
#pragma once
#include <stdint.h>
#include <string.h>

/* USE_DSP: whether there are instructions on pairs of int16, as on Cortex-M4, M7, M33 and M55.
 * GCC has their intrinsics from version 10 on. */
#if defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN) && \
    (defined(__clang__) || !defined(__GNUC__) || __GNUC__ >= 10)
#include <arm_acle.h>
#define USE_DSP 1
#else
#define USE_DSP 0
#endif

/* ONE_COPY: keeps a kernel from being copied for each layer, and its registers to itself. */
#if defined(__clang__)
#define ONE_COPY __attribute__((noinline))
#elif defined(__GNUC__)
#define ONE_COPY __attribute__((noinline, noclone))
#else
#define ONE_COPY
#endif

/* INLINED: for a function that is fast only where its caller's constants reach it. */
#if defined(__GNUC__)
#define INLINED inline __attribute__((always_inline))
#else
#define INLINED inline
#endif

/* UNROLLED: for a loop of a few constant rounds, even where the compiler is told to save flash. */
#if defined(__GNUC__) && __GNUC__ >= 8 && !defined(__clang__)
#define UNROLLED _Pragma("GCC unroll 9")
#else
#define UNROLLED
#endif

/* IN_ORDER: keeps GCC from moving loads up from below here, for which it has no registers. */
#if defined(__GNUC__)
#define IN_ORDER() __asm__ volatile("")
#else
#define IN_ORDER()
#endif

/* WORD_ALIGNED: lets two words of constants be loaded at once. */
#if defined(__GNUC__)
#define WORD_ALIGNED(pointer) __builtin_assume_aligned(pointer, 4)
#else
#define WORD_ALIGNED(pointer) (pointer)
#endif

/* word_at: four bytes, at any address. */
#if USE_DSP
static INLINED int32_t word_at(const void* bytes) {
  int32_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}
#endif

/* odd_bytes: bytes 1 and 3 as a pair of int16. __sxtb16 gives bytes 0 and 2. */
#if USE_DSP
static INLINED int32_t odd_bytes(int32_t word) {
#if defined(__GNUC__) && defined(__arm__) /* GCC would rotate in an instruction of its own. */
  int32_t pair;
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
  return pair;
#else
  return __sxtb16((int32_t)((uint32_t)word >> 8 | (uint32_t)word << 24));
#endif
}
#endif

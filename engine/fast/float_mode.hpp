// The floating-point mode of a run.
#pragma once

#include <cstdint>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace refcnn::fast {

/// While it lives, this thread rounds to nearest, traps nothing, and treats denormals as 0: they
/// can make a multiplication a hundred times slower. It then restores the caller's mode and flags.
class FloatMode {
 public:
  /// Only the long sums of products flush them. A comparison, a logarithm or a quotient tells the
  /// smallest numbers from 0.
  enum Denormals { kFlushed, kKept };

  explicit FloatMode(Denormals denormals = kFlushed) {
    write(kPlain | (denormals == kFlushed ? kFlush : 0));
  }
  ~FloatMode() { write(saved_); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
#if defined(__SSE__)
  // MXCSR: every exception masked; FTZ and DAZ.
  static constexpr std::uint64_t kPlain = 0x1F80, kFlush = 0x8040;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kPlain = 0, kFlush = 1 << 24;  // FPCR: FZ.
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  static constexpr std::uint64_t kPlain = 0, kFlush = 0;
  static std::uint64_t read() { return 0; }
  static void write(std::uint64_t /*mode*/) {}
#endif

  std::uint64_t saved_ = read();
};

}  // namespace refcnn::fast

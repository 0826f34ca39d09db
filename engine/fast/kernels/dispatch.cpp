// Builds the table of each instruction set, and picks one for this machine.
#include "fast/kernels/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "dispatch.cpp"
#include <hwy/foreach_target.h>

#include "fast/kernels/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::fast::HWY_NAMESPACE {

Kernels make_kernels() {
  Kernels kernels{};
  kernels.isa = HWY_TARGET == HWY_AVX3                  ? "avx512"
                : HWY_TARGET == HWY_AVX2                ? "avx2"
                : HWY_TARGET == HWY_SSE4                ? "sse4"
                : (HWY_TARGET & HWY_BASELINE_NEON) != 0 ? "neon"
                                                        : "portable";
  kernels.lanes = kLanes;
  kernels.registers = kHas32Registers ? 32 : 16;
  add_gemm(kernels);
  add_window(kernels);
  add_resample(kernels);
  add_winograd(kernels);
  add_elementwise(kernels);
  add_masks(kernels);
  add_lines(kernels);
  add_planar(kernels);
  add_quantized(kernels);
  add_quantized_products(kernels);
  return kernels;
}

}  // namespace refcnn::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace refcnn::fast {

// Highway's own dispatch keeps one choice for the whole process, but each plan has its own.
const std::vector<Kernels>& supported_kernels() {
  static const std::vector<Kernels> supported = [] {
    const std::pair<int64_t, Kernels (*)()> targets[] = {{HWY_AVX3, HWY_CHOOSE_AVX3(make_kernels)},
                                                         {HWY_AVX2, HWY_CHOOSE_AVX2(make_kernels)},
                                                         {HWY_SSE4, HWY_CHOOSE_SSE4(make_kernels)}};
    const int64_t available = hwy::SupportedTargets() & HWY_TARGETS & ~HWY_STATIC_TARGET;
    std::vector<Kernels> tables;
    for (const auto& [target, make] : targets) {
      if ((available & target) != 0) tables.push_back(make());
    }
    // What the compiler may assume of every machine. On AArch64 that is NEON.
    tables.push_back(HWY_STATIC_DISPATCH(make_kernels)());
    return tables;
  }();
  return supported;
}

}  // namespace refcnn::fast
#endif

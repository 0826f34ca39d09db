// Each kernel takes whole vectors as far as they go, and ends with a plain loop. A machine without
// vectors runs that loop alone.
#include "image/kernels.hpp"

// Memory limits these loops, so AVX-512 would add only build time.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE4 | HWY_BASELINE_NEON | HWY_EMU128 | HWY_SCALAR))

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>

#include "image/colour-inl.hpp"
#include "image/resize-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace refcnn::pixels::HWY_NAMESPACE {

PictureKernels make_kernels() {
  return {recolour,      from_nv12,    from_yuyv,   transpose,
          resample_rows, blend_pixels, blend_pairs, blend_rows};
}

}  // namespace refcnn::pixels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace refcnn {

const std::vector<PictureKernels>& supported_picture_kernels() {
  static const std::vector<PictureKernels> supported = [] {
    using namespace pixels;
    const std::pair<int64_t, PictureKernels (*)()> targets[] = {
        {HWY_AVX2, HWY_CHOOSE_AVX2(make_kernels)}, {HWY_SSE4, HWY_CHOOSE_SSE4(make_kernels)}};
    const int64_t available = hwy::SupportedTargets() & HWY_TARGETS & ~HWY_STATIC_TARGET;
    std::vector<PictureKernels> tables;
    for (const auto& [target, make] : targets) {
      if ((available & target) != 0) tables.push_back(make());
    }
    tables.push_back(HWY_STATIC_DISPATCH(make_kernels)());
    return tables;
  }();
  return supported;
}

}  // namespace refcnn
#endif

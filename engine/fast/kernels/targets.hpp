// The instruction sets that kernels are compiled for. Include it before any Highway header.
#pragma once

// Each target costs build time and size. SSE4 also stands in for NEON's four lanes in tests, and
// SVE's vectors cannot be put in arrays. Of NEON's targets, newer Highway keeps HWY_NEON for
// machines with AES, which a Raspberry Pi 4 lacks. The baseline is the right one in every release.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_BASELINE_NEON | HWY_EMU128 | HWY_SCALAR))

#include "fast/kernels/kernels.hpp"

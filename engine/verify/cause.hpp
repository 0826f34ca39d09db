// The causes that a finding can have. docs/verify.md says what each means.
#pragma once

#include <array>
#include <string>

namespace refcnn::verify {

enum class Cause {
  kAccumulator,
  kActivationMissing,
  kActivationVariant,
  kAvgpoolPaddingCount,
  kBatchnormEpsilon,
  kBatchnormTraining,
  kBiasMissing,
  kBiasWrong,
  kBufferReuse,
  kCeilMode,
  kChannelsSwapped,
  kFixedOverflow,
  kFixedScale,
  kFlattenOrder,
  kIndexArithmetic,
  kInputDecoding,
  kInputLayout,
  kInputScale,
  kKernelFlipped,
  kKernelTransposed,
  kMaxpoolZeroPadding,
  kNormalizationMissing,
  kOperationWrong,
  kPaddingMode,
  kPaddingSide,
  kReducedPrecision,
  kResidualMissing,
  kResizeConvention,
  kRoundingMode,
  kTermsMissing,
  kUnknown,
  kVarianceAsStd,
  kWeightLayout,
  kWeightsWrong,
  kZeroPoint
};

/// As reports spell it.
inline std::string name_of(Cause cause) {
  constexpr std::array kNames = {"accumulator",
                                 "activation-missing",
                                 "activation-variant",
                                 "avgpool-padding-count",
                                 "batchnorm-epsilon",
                                 "batchnorm-training",
                                 "bias-missing",
                                 "bias-wrong",
                                 "buffer-reuse",
                                 "ceil-mode",
                                 "channels-swapped",
                                 "fixed-overflow",
                                 "fixed-scale",
                                 "flatten-order",
                                 "index-arithmetic",
                                 "input-decoding",
                                 "input-layout",
                                 "input-scale",
                                 "kernel-flipped",
                                 "kernel-transposed",
                                 "maxpool-zero-padding",
                                 "normalization-missing",
                                 "operation-wrong",
                                 "padding-mode",
                                 "padding-side",
                                 "reduced-precision",
                                 "residual-missing",
                                 "resize-convention",
                                 "rounding-mode",
                                 "terms-missing",
                                 "unknown",
                                 "variance-as-std",
                                 "weight-layout",
                                 "weights-wrong",
                                 "zero-point"};
  static_assert(kNames.size() == std::size_t(Cause::kZeroPoint) + 1);
  return kNames[std::size_t(cause)];
}

}  // namespace refcnn::verify

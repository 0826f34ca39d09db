// The operators' options in TensorFlow Lite's schema: the number of each table in the union
// BuiltinOptions, and the numbers of its fields.
#pragma once

namespace refcnn::tflite {

// clang-format off
struct ConvOptions { enum { kTable = 1, kPadding = 0, kStrideW, kStrideH, kActivation, kDilationW, kDilationH }; };
struct DepthwiseOptions { enum { kTable = 2, kPadding = 0, kStrideW, kStrideH, kActivation = 4, kDilationW, kDilationH }; };
struct PoolOptions { enum { kTable = 5, kPadding = 0, kStrideW, kStrideH, kWidth, kHeight, kActivation }; };
struct DenseOptions { enum { kTable = 8, kActivation = 0, kWeightsFormat, kKeepDims }; };
struct SoftmaxOptions { enum { kTable = 9, kBeta = 0 }; };
struct ConcatOptions { enum { kTable = 10, kAxis = 0, kActivation }; };
struct AddOptions { enum { kTable = 11, kActivation = 0 }; };
struct L2NormOptions { enum { kTable = 12, kActivation = 0 }; };
struct ResponseNormOptions { enum { kTable = 13, kRadius = 0, kBias, kAlpha, kBeta }; };
struct BilinearOptions { enum { kTable = 15, kAlignCorners = 2, kHalfPixel }; };
struct ReshapeOptions { enum { kTable = 17, kShape = 0 }; };
struct SpaceToDepthOptions { enum { kTable = 19, kBlock = 0 }; };
struct MulOptions { enum { kTable = 21, kActivation = 0 }; };
struct GatherOptions { enum { kTable = 23, kAxis = 0, kBatchDims }; };
struct ReduceOptions { enum { kTable = 27, kKeepDims = 0 }; };
struct SubOptions { enum { kTable = 28, kActivation = 0 }; };
struct DivOptions { enum { kTable = 29, kActivation = 0 }; };
struct SqueezeOptions { enum { kTable = 30, kAxes = 0 }; };
struct StridedSliceOptions { enum { kTable = 32, kBeginMask = 0, kEndMask, kEllipsisMask, kNewAxisMask, kShrinkMask, kEndIsOffset }; };
struct TransposeConvOptions { enum { kTable = 49, kPadding = 0, kStrideW, kStrideH, kActivation }; };
struct PackOptions { enum { kTable = 59, kAxis = 1 }; };
struct UnpackOptions { enum { kTable = 64, kAxis = 1 }; };
struct NearestOptions { enum { kTable = 74, kAlignCorners = 0, kHalfPixel }; };
struct LeakyReluOptions { enum { kTable = 75, kAlpha = 0 }; };
struct MirrorPadOptions { enum { kTable = 77, kIsSymmetric = 0 }; };
struct DepthToSpaceOptions { enum { kTable = 94, kBlock = 0 }; };
struct MatMulOptions { enum { kTable = 101, kTransposeLeft = 0, kTransposeRight }; };
struct GeluOptions { enum { kTable = 116, kApproximate = 0 }; };
// clang-format on

}  // namespace refcnn::tflite

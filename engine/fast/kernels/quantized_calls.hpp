// What the kernels for quantized values are given. Unless a call says otherwise, they touch no byte
// beyond those that it names.
#pragma once

#include <cstdint>

#include "graph/types.hpp"

namespace refcnn::fast {

/// Stored integers, which are read as their distance from `zero_point`.
struct ByteInput {
  const std::uint8_t* data;
  bool is_signed;
  std::int32_t zero_point;
};

/// Multipliers as arrays, which can be read up to a vector past their end.
struct Rescaler {
  /// The shortest arithmetic that gives the rounding's results for these multipliers. The first two
  /// take one 64-bit product and one shift, and differ in where a negative tie goes.
  enum Form { kTiesUp, kTiesAway, kFloat32, kGeneral };
  Form form;
  Rescaling rounding;
  const std::int32_t* fractions;
  const std::int32_t* exponents;
  const float* singles;
  const double* doubles;
  /// 1 where each element has its own; 0 where one vector of them serves all.
  int64_t step;
};

/// How rescaled sums become stored integers.
struct ByteOutput {
  std::int32_t zero_point, low, high;
};

/// Where the sums of some channels go, once they have their bias and are rescaled.
struct QuantizedEpilogue {
  const std::int32_t* bias;
  Rescaler rescaler;
  ByteOutput output;
  /// A multiple of the lanes is much faster.
  int64_t channels;
  std::uint8_t* out;
  /// From `out` to each pixel.
  const std::int32_t* out_offsets;
};

/// Elements of a padded map, from `start` up to the next segment's, and where they lie in the
/// input.
struct Segment {
  static constexpr std::int32_t kPadding = -1;
  std::int32_t start, source;
};

/// Puts the elements of a padded map from `first` up to `last` in the form that a product reads.
/// It may write up to a vector past them.
struct StageCall {
  ByteInput in;
  /// How many bytes of `in` may be read.
  int64_t readable;
  /// The one that holds `first`.
  const Segment* segments;
  int64_t first, last;
  void* out;
};

/// Sums of products for some pixels and one panel of output channels. Inputs and weights come in
/// words of four bytes: two int16, or four of 8 bits.
struct QuantizedProductCall {
  const std::byte* in;
  /// In bytes: from `in` to each pixel's window, and from there to each run of words.
  const std::int32_t* windows;
  int64_t pixels;
  const std::int32_t* runs;
  int64_t run_count, run_words;
  /// [runs][words][channels in whole vectors].
  const std::int32_t* weights;
  /// Whether the weights that follow should be fetched into the cache meanwhile.
  bool fetches_next;
  QuantizedEpilogue epilogue;
};

/// A way to multiply, with the form in which it takes its inputs.
struct IntegerProduct {
  /// Pairs of int16 are the inputs less their zero point. Bytes keep the zero point.
  enum Inputs { kInt16, kUnsignedBytes, kSignedBytes };
  Inputs inputs;
  /// The most output channels, and the pixels, that it takes at a time.
  int panel, tile;
  void (*stage)(const StageCall&);
  void (*multiply)(const QuantizedProductCall&);

  int64_t element_size() const { return inputs == kInt16 ? 2 : 1; }
};

/// Whole vectors of channels as floats, less their zero point, pixel after pixel.
struct RealPixelsCall {
  ByteInput in;
  int64_t pixel_stride, pixels, vectors;
  float* out;
};

/// A sum as (a * first + b * second + offset) >> bits, which is right unless the bits that it drops
/// are at most `doubt`. Without `bits` there is no such estimate.
struct SumEstimate {
  std::int32_t first = 0, second = 0, offset = 0, doubt = 0;
  int bits = 0;
};

struct QuantizedBinaryCall {
  enum Function { kAdd, kSub, kMul };
  Function function;
  ByteInput a, b;
  /// 1, or 0 for an operand that is broadcast.
  int64_t a_step, b_step;
  Rescaler first, second, result;
  SumEstimate estimate;
  ByteOutput output;
  std::uint8_t* out;
  int64_t rows, length, a_stride, b_stride, out_stride;
};

/// Each output pixel of `length` channels is made from a list of input pixels.
struct QuantizedWindowCall {
  enum Ending { kLargest, kAverage, kInterpolation, kRescaling };
  Ending ending;
  ByteInput in;
  /// Pixel i reads the entries of `offsets` and `weights` from starts[i] up to starts[i + 1].
  const std::int32_t *starts, *offsets, *weights;
  int64_t pixels, length;
  Rescaler rescaler;
  ByteOutput output;
  std::uint8_t* out;
  const std::int32_t* out_offsets;
};

struct QuantizedKernels {
  /// For any weights, and for those that fit int8. Without a dot product of bytes they are the
  /// same.
  IntegerProduct wide, narrow;
  /// For one pixel and weights that fit int8. Reading those takes the time, so they stay bytes.
  IntegerProduct single;
  void (*real_pixels)(const RealPixelsCall&);
  /// Reads each pixel's sums in whole vectors.
  void (*requantize)(const std::int32_t* sums, int64_t stride, int64_t pixels,
                     const QuantizedEpilogue&);
  void (*binary)(const QuantizedBinaryCall&);
  void (*window)(const QuantizedWindowCall&);
  void (*look_up)(const std::uint8_t* table, const std::uint8_t* in, std::uint8_t* out,
                  int64_t length);
  void (*quantize)(const float* in, const Requantization&, std::uint8_t* out, int64_t length);
  void (*dequantize)(const ByteInput& in, float scale, float* out, int64_t length);
};

}  // namespace refcnn::fast

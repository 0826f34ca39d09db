// What the kernels for quantized values are given. They touch no byte beyond those that they name.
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

/// Sums of products for some pixels and one panel of output channels.
struct QuantizedProductCall {
  const std::int16_t* in;
  /// From `in` to each pixel's window, and from there to each tap.
  const std::int32_t *windows, *taps;
  int64_t pixels, tap_count;
  /// Pairs of channels at each tap. A depthwise layer has none: its channel is the output's.
  int64_t pairs;
  /// [taps][pairs][channels in whole vectors][2], or for a depthwise layer [taps][the same].
  const std::int16_t* weights;
  const std::int32_t* bias;
  int64_t channels;
  Rescaler rescaler;
  ByteOutput output;
  std::uint8_t* out;
  const std::int32_t* out_offsets;
};

struct QuantizedBinaryCall {
  enum Function { kAdd, kSub, kMul };
  Function function;
  ByteInput a, b;
  /// 1, or 0 for an operand that is broadcast.
  int64_t a_step, b_step;
  Rescaler first, second, result;
  ByteOutput output;
  std::uint8_t* out;
  int64_t length;
};

/// The weighted sum, or the largest, of `count` pixels of `length` channels.
struct QuantizedWindowCall {
  ByteInput in;
  const std::int32_t* offsets;
  /// Null for the largest.
  const std::int32_t* weights;
  int64_t count, length;
  /// Written in whole vectors.
  std::int32_t* sums;
};

struct QuantizedKernels {
  /// The most output channels and the pixels that `product` takes at a time.
  int panel, tile;
  void (*widen)(const ByteInput& in, std::int16_t* out, int64_t length);
  void (*product)(const QuantizedProductCall&);
  void (*depthwise)(const QuantizedProductCall&);
  void (*binary)(const QuantizedBinaryCall&);
  void (*window)(const QuantizedWindowCall&);
  /// Reads `sums` in whole vectors.
  void (*requantize)(const std::int32_t* sums, const Rescaler&, const ByteOutput&,
                     std::uint8_t* out, int64_t length);
  void (*quantize)(const float* in, const Requantization&, std::uint8_t* out, int64_t length);
};

}  // namespace refcnn::fast

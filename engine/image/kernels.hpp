// The inner loops of preparing a picture. Every instruction set gives the same bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "image/taps.hpp"

namespace refcnn {

/// Rows of bytes that lie `stride` apart.
struct ByteRows {
  const std::uint8_t* first;
  std::int64_t stride;

  const std::uint8_t* operator[](std::int64_t row) const { return first + row * stride; }
};

/// Pillow's fixed point: 32 bits, less 8 for the pixel and 2 for a filter that overshoots.
constexpr int kPillowFractionBits = 22;

/// Each kernel reads and writes only the elements that it is told of.
struct PictureKernels {
  /// From `from` channels to `to`, each 1, 3 or 4. Gray is Pillow's, and a new alpha is opaque.
  /// `out` may be `in`, unless it has more channels.
  void (*recolour)(const std::uint8_t* in, int from, bool blue_first, std::int64_t width,
                   std::uint8_t* out, int to);
  /// These give RGBA, as OpenCV's cvtColor does. The width is even.
  void (*from_nv12)(const std::uint8_t* luma, const std::uint8_t* chroma, std::int64_t width,
                    std::uint8_t* out);
  void (*from_yuyv)(const std::uint8_t* in, std::int64_t width, std::uint8_t* out);

  /// `out` gets `length` rows of `rows` bytes.
  void (*transpose)(ByteRows in, std::int64_t rows, std::int64_t length, std::uint8_t* out);
  /// A row of `length` bytes for each of the taps' outputs, in Pillow's fixed point. `in` starts
  /// at the first row that they read.
  void (*resample_rows)(ByteRows in, std::int64_t length, const ResizeTaps<std::int32_t>& taps,
                        std::uint8_t* out);

  /// A pixel of floats for each of the taps' outputs, from a row of their source length.
  void (*blend_pixels)(const std::uint8_t* in, int channels, const ResizeTaps<float>& taps,
                       float* out);
  /// The same in half the time, for at most two taps with whole weights.
  void (*blend_pairs)(const std::uint8_t* in, int channels, const ResizeTaps<std::int16_t>& taps,
                      float* out);
  /// The weighted sum of `count` rows, rounded to bytes.
  void (*blend_rows)(const float* const* rows, const float* weights, std::int64_t count,
                     std::int64_t length, std::uint8_t* out);
};

/// The best comes first, and the last runs on every machine.
const std::vector<PictureKernels>& supported_picture_kernels();

inline const PictureKernels& picture_kernels() { return supported_picture_kernels().front(); }

}  // namespace refcnn

// Resizing that gives the same bytes as Pillow.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// `image` is gray or RGB.
Image resized(Image image, std::int64_t height, std::int64_t width, Interpolation interpolation);

inline std::int64_t channels_of(const Image& image) {
  return image.format == PixelFormat::kGray ? 1 : 3;
}

}  // namespace refcnn

// Pixel formats and their numbers of channels.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// The bytes of one pixel; for NV12, those in its first plane.
int channels_of(PixelFormat format);
inline std::int64_t channels_of(const Image& image) { return channels_of(image.format); }

inline bool is_blue_first(PixelFormat format) {
  return format == PixelFormat::kBgr || format == PixelFormat::kBgra;
}

/// Gray, RGB or RGBA.
PixelFormat format_with(std::int64_t channels);

Image blank_image(std::int64_t height, std::int64_t width, PixelFormat format);

}  // namespace refcnn

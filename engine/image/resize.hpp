// Resizing as the libraries that training uses do it. Pictures are gray or RGB.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// The same bytes as Pillow's. Its box filter stands for `kArea`.
Image resized_as_pillow(Image image, std::int64_t height, std::int64_t width,
                        Interpolation interpolation);

/// Within one level of `cv::resize`, whose own builds differ by as much.
Image resized_as_opencv(const Image& image, std::int64_t height, std::int64_t width,
                        Interpolation interpolation);

inline std::int64_t channels_of(const Image& image) {
  return image.format == PixelFormat::kGray ? 1 : 3;
}

}  // namespace refcnn

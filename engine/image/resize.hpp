// Resizing as the libraries that training uses do it. Each channel is resized on its own.
#pragma once

#include "image/pixel_rows.hpp"

namespace refcnn {

/// One axis of a resize. Only the part that a crop keeps is computed.
struct ResizedAxis {
  std::int64_t from;
  std::int64_t to;
  /// The first pixel of that part, and their number.
  std::int64_t start;
  std::int64_t kept;
};

/// The source pixel of each kept pixel, for `Interpolation::kNearest`.
std::vector<std::int64_t> nearest_as_pillow(const ResizedAxis& axis);
std::vector<std::int64_t> nearest_as_opencv(const ResizedAxis& axis);

/// The same bytes as Pillow's other filters. Its box filter stands for `kArea`.
Image resized_as_pillow(PixelRows& source, const ResizedAxis& rows, const ResizedAxis& columns,
                        Interpolation interpolation);

/// Within one level of `cv::resize`, whose own builds differ by as much.
Image resized_as_opencv(PixelRows& source, const ResizedAxis& rows, const ResizedAxis& columns,
                        Interpolation interpolation);

/// Pillow weighs colours by their alpha while it resizes, so that hidden ones do not bleed.
void multiply_by_alpha(Image& rgba);
void divide_by_alpha(Image& rgba);

}  // namespace refcnn

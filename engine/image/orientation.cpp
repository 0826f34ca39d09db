#include "image/orientation.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "image/pixel_format.hpp"

namespace refcnn {

Image upright(Image image, int orientation) {
  if (orientation == 1) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t channels = channels_of(image);
  Image turned{std::vector<std::uint8_t>(image.pixels.size()), image.width, image.height,
               image.format};
  if (transposed) std::swap(turned.width, turned.height);
  std::uint8_t* out = turned.pixels.data();
  for (int64_t y = 0; y < turned.height; ++y) {
    for (int64_t x = 0; x < turned.width; ++x) {
      int64_t column = transposed ? y : x;
      int64_t row = transposed ? x : y;
      if (from_right) column = image.width - 1 - column;
      if (from_bottom) row = image.height - 1 - row;
      out = std::copy_n(&image.pixels[(row * image.width + column) * channels], channels, out);
    }
  }
  return turned;
}

}  // namespace refcnn

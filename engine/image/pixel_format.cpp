#include "image/pixel_format.hpp"

#include "core/fail.hpp"
#include "core/shape.hpp"

namespace refcnn {

int channels_of(PixelFormat format) {
  switch (format) {
    case PixelFormat::kGray:
    case PixelFormat::kNv12: return 1;
    case PixelFormat::kYuyv: return 2;
    case PixelFormat::kRgb:
    case PixelFormat::kBgr: return 3;
    case PixelFormat::kRgba:
    case PixelFormat::kBgra: return 4;
  }
  fail("{} is not a pixel format", static_cast<int>(format));
}

PixelFormat format_with(int64_t channels) {
  if (channels == 1) return PixelFormat::kGray;
  if (channels == 3) return PixelFormat::kRgb;
  if (channels == 4) return PixelFormat::kRgba;
  fail("a picture gives 1, 3 or 4 channels, but the input has {}", channels);
}

Image blank_image(int64_t height, int64_t width, PixelFormat format) {
  return {std::vector<std::uint8_t>(element_count(Shape{height, width, channels_of(format)})),
          width, height, format};
}

}  // namespace refcnn

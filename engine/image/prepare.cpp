#include "image/prepare.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "image/resize.hpp"

namespace refcnn {
namespace {

struct Size {
  int64_t height;
  int64_t width;
};

void check_size(Size size, std::string_view what, const Limits& limits) {
  if (size.height < 1 || size.width < 1) {
    fail("{} of {} by {} has no pixels", what, size.height, size.width);
  }
  if (size.height > limits.max_pixels / size.width) {
    fail("{} of {} by {} is over the limit of {} pixels (max_pixels)", what, size.height,
         size.width, limits.max_pixels);
  }
}

Size size_from(const std::vector<int64_t>& sides, std::string_view what, const Limits& limits) {
  if (sides.size() > 2) fail("{} takes one side, or a height and a width", what);
  const Size size{sides.front(), sides.back()};
  check_size(size, what, limits);
  return size;
}

Image blank(Size size, int64_t channels) {
  return {std::vector<std::uint8_t>(size.height * size.width * channels), size.width, size.height,
          channels == 1 ? PixelFormat::kGray : PixelFormat::kRgb};
}

/// Pillow's convert("L") or convert("RGB").
Image converted(const ImageView& view, int64_t channels) {
  const bool gray = view.format == PixelFormat::kGray;
  const bool blue_first = view.format == PixelFormat::kBgr || view.format == PixelFormat::kBgra;
  const bool alpha = view.format == PixelFormat::kRgba || view.format == PixelFormat::kBgra;
  const int64_t step = gray ? 1 : alpha ? 4 : 3;
  const int64_t stride = view.row_stride != 0 ? view.row_stride : view.width * step;
  if (view.pixels == nullptr) fail("the picture's pixels are null");
  if (stride < view.width * step) {
    fail("a row stride of {} bytes is less than a row of {}", stride, view.width * step);
  }
  Image image = blank({view.height, view.width}, channels);
  std::uint8_t* out = image.pixels.data();
  for (int64_t y = 0; y < view.height; ++y) {
    for (int64_t x = 0; x < view.width; ++x) {
      const std::uint8_t* pixel = view.pixels + y * stride + x * step;
      const std::uint8_t red = pixel[blue_first ? 2 : 0];
      const std::uint8_t green = pixel[gray ? 0 : 1];
      const std::uint8_t blue = pixel[gray || blue_first ? 0 : 2];
      if (channels == 1) {
        // The luma of ITU-R BT.601 with 16 fraction bits.
        *out++ =
            static_cast<std::uint8_t>((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16);
      } else {
        *out++ = red;
        *out++ = green;
        *out++ = blue;
      }
    }
  }
  return image;
}

Size resize_target(const Image& image, const std::vector<int64_t>& sides, const Limits& limits) {
  Size size = size_from(sides, "a resize", limits);
  if (sides.size() == 1) {
    if (image.width <= image.height) {
      size.height = element_count(Shape{sides[0], image.height}) / image.width;
    } else {
      size.width = element_count(Shape{sides[0], image.width}) / image.height;
    }
  }
  check_size(size, "a resize", limits);
  if (image.height <= 100 * image.width) check_size({image.height, size.width}, "a resize", limits);
  return size;
}

Image resized(Image image, Size size, const ImageSettings& settings) {
  const Interpolation filter = settings.interpolation.value_or(Interpolation::kBilinear);
  return settings.resizer == Resizer::kOpenCv
             ? resized_as_opencv(image, size.height, size.width, filter)
             : resized_as_pillow(std::move(image), size.height, size.width, filter);
}

/// torchvision rounds half a margin to even, and pads less before than after.
int64_t crop_start(int64_t length, int64_t wanted) {
  const int64_t margin = length - wanted;
  return margin / 2 + (margin % 4 == 3 ? 1 : 0);
}

/// A crop larger than the picture is padded with black.
Image centre_cropped(const Image& image, Size size) {
  const int64_t channels = channels_of(image);
  const int64_t top = crop_start(image.height, size.height);
  const int64_t left = crop_start(image.width, size.width);
  const int64_t first = std::max<int64_t>(left, 0);
  Image crop = blank(size, channels);
  for (int64_t y = std::max<int64_t>(top, 0); y < std::min(image.height, top + size.height); ++y) {
    std::copy_n(&image.pixels[(y * image.width + first) * channels],
                std::min(image.width, size.width) * channels,
                &crop.pixels[((y - top) * size.width + first - left) * channels]);
  }
  return crop;
}

std::vector<double> per_channel(const std::vector<double>& values, std::string_view what,
                                int64_t channels, double otherwise) {
  if (values.size() <= 1)
    return std::vector<double>(channels, values.empty() ? otherwise : values[0]);
  if (static_cast<int64_t>(values.size()) != channels) {
    fail("{} has {} values, but the input has {} channels", what, values.size(), channels);
  }
  return values;
}

/// The mean of each element of an input of C x H x W.
std::vector<double> cropped_mean(const Tensor& mean, int64_t channels, Size size) {
  Shape shape = mean.shape();
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() == 2 && channels == 1) shape.insert(shape.begin(), 1);
  const bool one_each = mean.size() == channels;
  if (!one_each && (shape.size() != 3 || shape[0] != channels || shape[1] < size.height ||
                    shape[2] < size.width)) {
    fail("the mean picture is {}, but it must be channels by height by width, and cover {}",
         shape_text(mean.shape()), shape_text(Shape{channels, size.height, size.width}));
  }
  const std::vector<double> values = mean.to_vector<double>();
  std::vector<double> crop;
  for (int64_t c = 0; c < channels; ++c) {
    if (one_each) {
      crop.insert(crop.end(), size.height * size.width, values[c]);
      continue;
    }
    // Caffe rounds half a margin down.
    const int64_t top = c * shape[1] + (shape[1] - size.height) / 2;
    for (int64_t y = top; y < top + size.height; ++y) {
      const double* row = &values[y * shape[2] + (shape[2] - size.width) / 2];
      crop.insert(crop.end(), row, row + size.width);
    }
  }
  return crop;
}

}  // namespace

ImageSettings overridden(ImageSettings base, const ImageSettings& overrides) {
  if (!overrides.resize.empty()) base.resize = overrides.resize;
  if (overrides.interpolation) base.interpolation = overrides.interpolation;
  if (!overrides.crop.empty()) base.crop = overrides.crop;
  if (overrides.bgr) base.bgr = overrides.bgr;
  if (overrides.scale) base.scale = overrides.scale;
  if (!overrides.mean.empty() || overrides.mean_image) {
    base.mean = overrides.mean;
    base.mean_image = overrides.mean_image;
  }
  if (!overrides.std.empty()) base.std = overrides.std;
  if (overrides.resizer) base.resizer = overrides.resizer;
  if (overrides.letterbox) base.letterbox = overrides.letterbox;
  if (overrides.fill) base.fill = overrides.fill;
  return base;
}

Image letterboxed(Image image, const ImageSettings& settings, Placement placement,
                  const Limits& limits) {
  constexpr int64_t kUsualFill = 114;
  const int64_t fill = settings.fill.value_or(kUsualFill);
  if (fill < 0 || fill > 255)
    fail("the fill of a letterbox is a byte, from 0 to 255, not {}", fill);
  if (settings.resize.empty()) {
    fail("the model takes pictures of any size, so give the letterbox's with {}", option::kResize);
  }
  const Size box = size_from(settings.resize, "a letterbox", limits);
  const double factor =
      std::min(double(box.height) / double(image.height), double(box.width) / double(image.width));
  const auto scaled = [&](int64_t side) {
    return std::max<int64_t>(std::llrint(double(side) * factor), 1);
  };
  const Size size{scaled(image.height), scaled(image.width)};
  image = resized(std::move(image), size, settings);
  const auto before = [&](int64_t margin) -> int64_t {
    if (placement == Placement::kCorner) return 0;
    return (margin + (placement == Placement::kOddPixelFirst ? 1 : 0)) / 2;
  };
  const int64_t top = before(box.height - size.height), left = before(box.width - size.width);
  const int64_t channels = channels_of(image);
  Image boxed = blank(box, channels);
  std::ranges::fill(boxed.pixels, static_cast<std::uint8_t>(fill));
  for (int64_t y = 0; y < size.height; ++y) {
    std::copy_n(&image.pixels[y * size.width * channels], size.width * channels,
                &boxed.pixels[((top + y) * box.width + left) * channels]);
  }
  return boxed;
}

Image frame_image(const ImageView& image, const ImageSettings& settings, int64_t channels,
                  const Limits& limits) {
  if (channels != 1 && channels != 3) {
    fail("a picture gives 1 or 3 channels, but the input has {}", channels);
  }
  check_size({image.height, image.width}, "a picture", limits);
  Image framed = converted(image, channels);
  if (settings.letterbox == true)
    return letterboxed(std::move(framed), settings, Placement::kOddPixelLast, limits);
  if (!settings.resize.empty()) {
    const Size size = resize_target(framed, settings.resize, limits);
    framed = resized(std::move(framed), size, settings);
  }
  if (settings.crop.empty()) return framed;
  return centre_cropped(framed, size_from(settings.crop, "a crop", limits));
}

Tensor normalize_image(const Image& framed, const ImageSettings& settings) {
  const int64_t channels = channels_of(framed);
  const int64_t area = framed.height * framed.width;
  const double scale = settings.scale.value_or(1.0 / 255);
  const std::vector<double> deviations = per_channel(settings.std, "std", channels, 1);
  // Each element starts as its mean.
  std::vector<double> values = cropped_mean(
      settings.mean_image ? *settings.mean_image
                          : Tensor({channels}, per_channel(settings.mean, "mean", channels, 0)),
      channels, {framed.height, framed.width});
  for (int64_t c = 0; c < channels; ++c) {
    if (!std::isfinite(scale / deviations[c]) || !std::isfinite(values[c * area])) {
      fail("scale, mean and std must be finite, and std must not be 0");
    }
    const int64_t source = settings.bgr.value_or(false) ? channels - 1 - c : c;
    for (int64_t i = 0; i < area; ++i) {
      double& value = values[c * area + i];
      value = (framed.pixels[i * channels + source] * scale - value) / deviations[c];
    }
  }
  return {{1, channels, framed.height, framed.width}, std::move(values)};
}

}  // namespace refcnn

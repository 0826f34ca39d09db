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

Size resize_target(const ImageView& image, const std::vector<int64_t>& sides,
                   const Limits& limits) {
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

Image sampled(PixelRows& source, const std::vector<int64_t>& rows,
              const std::vector<int64_t>& columns) {
  const int channels = channels_of(source.format());
  Image result = blank_image(std::ssize(rows), std::ssize(columns), source.format());
  std::uint8_t* out = result.pixels.data();
  for (const int64_t y : rows) {
    const std::uint8_t* row = source.get(y)[0];
    for (const int64_t x : columns) {
      for (int c = 0; c < channels; ++c) *out++ = row[x * channels + c];
    }
  }
  return result;
}

Image cut_out(PixelRows source, const ResizedAxis& rows, const ResizedAxis& columns) {
  const int channels = channels_of(source.format());
  Image result = blank_image(rows.kept, columns.kept, source.format());
  for (int64_t y = 0; y < rows.kept; ++y) {
    std::copy_n(source.get(rows.start + y)[0] + columns.start * channels, columns.kept * channels,
                &result.pixels[y * columns.kept * channels]);
  }
  return result;
}

Image filtered(PixelRows source, const ResizedAxis& rows, const ResizedAxis& columns,
               const ImageSettings& settings) {
  const Interpolation filter = settings.interpolation.value_or(Interpolation::kBilinear);
  const bool as_opencv = settings.resizer == Resizer::kOpenCv;
  if (filter != Interpolation::kNearest)
    return (as_opencv ? resized_as_opencv : resized_as_pillow)(source, rows, columns, filter);
  const auto nearest = as_opencv ? nearest_as_opencv : nearest_as_pillow;
  return sampled(source, nearest(rows), nearest(columns));
}

/// As if the picture were converted to `format` first.
Image resized(const ImageView& image, PixelFormat format, const ResizedAxis& rows,
              const ResizedAxis& columns, const ImageSettings& settings) {
  if (rows.from == rows.to && columns.from == columns.to)
    return cut_out({image, format}, rows, columns);
  if (format == PixelFormat::kRgba && channels_of(image.format) == 4 &&
      settings.resizer != Resizer::kOpenCv && settings.interpolation != Interpolation::kNearest) {
    Image weighted = copy_image(image, format);
    multiply_by_alpha(weighted);
    weighted = filtered({weighted.view(), format}, rows, columns, settings);
    divide_by_alpha(weighted);
    return weighted;
  }
  // Channels that are only moved, copied or dropped can wait until the picture is small.
  const bool is_yuv = image.format == PixelFormat::kNv12 || image.format == PixelFormat::kYuyv;
  const PixelFormat meanwhile = format == PixelFormat::kGray ? format
                                : is_yuv                     ? PixelFormat::kRgba
                                                             : image.format;
  Image result = filtered({image, meanwhile}, rows, columns, settings);
  if (channels_of(meanwhile) < channels_of(format)) return copy_image(result.view(), format);
  if (meanwhile == format) return result;
  const int64_t area = result.height * result.width;
  picture_kernels().recolour(result.pixels.data(), channels_of(meanwhile), is_blue_first(meanwhile),
                             area, result.pixels.data(), channels_of(format));
  result.pixels.resize(area * channels_of(format));
  result.format = format;
  return result;
}

/// torchvision rounds half a margin to even, and pads less before than after.
int64_t crop_start(int64_t length, int64_t wanted, const ImageSettings& settings) {
  const int64_t margin = length - wanted;
  return margin / 2 + (margin % 4 == 3 && settings.crop_rounds_down != true ? 1 : 0);
}

void paste(const Image& image, int64_t top, int64_t left, Image& canvas) {
  const int64_t channels = channels_of(image);
  for (int64_t y = 0; y < image.height; ++y) {
    std::copy_n(&image.pixels[y * image.width * channels], image.width * channels,
                &canvas.pixels[((top + y) * canvas.width + left) * channels]);
  }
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
  if (overrides.crop_rounds_down) base.crop_rounds_down = overrides.crop_rounds_down;
  return base;
}

Image letterboxed(const ImageView& image, PixelFormat format, const ImageSettings& settings,
                  Placement placement, const Limits& limits) {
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
  const Image fitted = resized(image, format, {image.height, size.height, 0, size.height},
                               {image.width, size.width, 0, size.width}, settings);
  const auto before = [&](int64_t margin) -> int64_t {
    if (placement == Placement::kCorner) return 0;
    return (margin + (placement == Placement::kOddPixelFirst ? 1 : 0)) / 2;
  };
  Image boxed = blank_image(box.height, box.width, format);
  std::ranges::fill(boxed.pixels, static_cast<std::uint8_t>(fill));
  for (size_t alpha = 3; format == PixelFormat::kRgba && alpha < boxed.pixels.size(); alpha += 4)
    boxed.pixels[alpha] = 255;
  paste(fitted, before(box.height - size.height), before(box.width - size.width), boxed);
  return boxed;
}

Image frame_image(const ImageView& image, const ImageSettings& settings, int64_t channels,
                  const Limits& limits) {
  const PixelFormat format = format_with(channels);
  Size size{image.height, image.width};
  check_size(size, "a picture", limits);
  if (settings.letterbox == true)
    return letterboxed(image, format, settings, Placement::kOddPixelLast, limits);
  if (!settings.resize.empty()) size = resize_target(image, settings.resize, limits);
  const Size crop = settings.crop.empty() ? size : size_from(settings.crop, "a crop", limits);
  const int64_t top = crop_start(size.height, crop.height, settings);
  const int64_t left = crop_start(size.width, crop.width, settings);
  Image kept = resized(
      image, format,
      {image.height, size.height, std::max<int64_t>(top, 0), std::min(size.height, crop.height)},
      {image.width, size.width, std::max<int64_t>(left, 0), std::min(size.width, crop.width)},
      settings);
  if (kept.height == crop.height && kept.width == crop.width) return kept;
  // A crop larger than the picture is padded with black.
  Image padded = blank_image(crop.height, crop.width, format);
  paste(kept, std::max<int64_t>(-top, 0), std::max<int64_t>(-left, 0), padded);
  return padded;
}

}  // namespace refcnn

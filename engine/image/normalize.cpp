#include <cmath>
#include <cstring>

#include "core/fail.hpp"
#include "core/shape.hpp"
#include "image/prepare.hpp"

namespace refcnn {
namespace {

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
std::vector<double> cropped_mean(const Tensor& mean, int64_t channels, int64_t height,
                                 int64_t width) {
  Shape shape = mean.shape();
  if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() == 2 && channels == 1) shape.insert(shape.begin(), 1);
  const bool one_each = mean.size() == channels;
  if (!one_each &&
      (shape.size() != 3 || shape[0] != channels || shape[1] < height || shape[2] < width)) {
    fail("the mean picture is {}, but it must be channels by height by width, and cover {}",
         shape_text(mean.shape()), shape_text(Shape{channels, height, width}));
  }
  const std::vector<double> values = mean.to_vector<double>();
  std::vector<double> crop;
  for (int64_t c = 0; c < channels; ++c) {
    if (one_each) {
      crop.insert(crop.end(), height * width, values[c]);
      continue;
    }
    // Caffe rounds half a margin down.
    const int64_t top = c * shape[1] + (shape[1] - height) / 2;
    for (int64_t y = top; y < top + height; ++y) {
      const double* row = &values[y * shape[2] + (shape[2] - width) / 2];
      crop.insert(crop.end(), row, row + width);
    }
  }
  return crop;
}

/// The picture's channel that the input's channel `c` takes. Alpha stays last.
int64_t source_channel(int64_t c, int64_t channels, bool bgr) {
  return bgr && channels > 1 && c < 3 ? 2 - c : c;
}

template <size_t kSize>
void look_up_as(const std::uint8_t* levels, int64_t channels, int64_t area, const std::byte* table,
                std::byte* out, int64_t out_step) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < area; ++i)
    std::memcpy(out + i * out_step, table + levels[i * channels] * kSize, kSize);
}

}  // namespace

Tensor normalize_image(const Image& framed, const ImageSettings& settings) {
  const int64_t channels = channels_of(framed);
  const int64_t area = framed.height * framed.width;
  const double scale = settings.scale.value_or(1.0 / 255);
  const std::vector<double> deviations = per_channel(settings.std, "std", channels, 1);
  // Each element starts as its mean.
  std::vector<double> values = cropped_mean(
      settings.mean_image ? *settings.mean_image
                          : Tensor({channels}, per_channel(settings.mean, "mean", channels, 0)),
      channels, framed.height, framed.width);
  for (int64_t c = 0; c < channels; ++c) {
    if (!std::isfinite(scale / deviations[c]) || !std::isfinite(values[c * area])) {
      fail("scale, mean and std must be finite, and std must not be 0");
    }
    const int64_t source = source_channel(c, channels, settings.bgr == true);
    for (int64_t i = 0; i < area; ++i) {
      double& value = values[c * area + i];
      value = (framed.pixels[i * channels + source] * scale - value) / deviations[c];
    }
  }
  return {{1, channels, framed.height, framed.width}, std::move(values)};
}

Image every_level(PixelFormat format) {
  Image ramp = blank_image(1, 256, format);
  auto out = ramp.pixels.begin();
  const int channels = channels_of(format);
  for (int level = 0; level < 256; ++level) out = std::fill_n(out, channels, level);
  return ramp;
}

void look_up(const Image& framed, const Tensor& table, bool bgr, bool channels_last, void* out) {
  const int64_t channels = channels_of(framed), area = framed.height * framed.width;
  const auto size = static_cast<int64_t>(dtype_size(table.dtype()));
  const auto of_size = size == 1   ? look_up_as<1>
                       : size == 2 ? look_up_as<2>
                       : size == 4 ? look_up_as<4>
                                   : look_up_as<8>;
  for (int64_t c = 0; c < channels; ++c) {
    of_size(&framed.pixels[source_channel(c, channels, bgr)], channels, area,
            &table.bytes()[c * 256 * size],
            static_cast<std::byte*>(out) + c * size * (channels_last ? 1 : area),
            channels_last ? channels * size : size);
  }
}

}  // namespace refcnn

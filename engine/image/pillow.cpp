#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "image/resize.hpp"

namespace refcnn {
namespace {

using FixedTaps = ResizeTaps<std::int32_t>;

double box(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }
double triangle(double x) { return std::max(0.0, 1 - std::abs(x)); }

/// Keys' cubic with a = -0.5. PyTorch's and OpenCV's own bicubic take -0.75.
double cubic(double x) {
  constexpr double kA = -0.5;
  x = std::abs(x);
  if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * kA : 0;
}

FixedTaps pillow_taps(const ResizedAxis& axis, Interpolation interpolation) {
  constexpr std::int32_t kOne = 1 << kPillowFractionBits;
  // Pillow leaves an axis that keeps its length alone, and so does a box of one pixel.
  if (axis.from == axis.to) interpolation = Interpolation::kArea;
  const auto [filter, radius] = interpolation == Interpolation::kBicubic ? std::pair(&cubic, 2.0)
                                : interpolation == Interpolation::kArea  ? std::pair(&box, 0.5)
                                                                        : std::pair(&triangle, 1.0);
  const double step = static_cast<double>(axis.from) / static_cast<double>(axis.to);
  const double widening = std::max(step, 1.0);  // Shrinking widens the filter, which antialiases.
  const double reach = radius * widening;
  const auto centre = [&](int64_t i) { return (static_cast<double>(axis.start + i) + 0.5) * step; };
  const auto edge = [&](int64_t i, double offset) {
    return std::clamp<int64_t>(static_cast<int64_t>(std::floor(centre(i) + offset + 0.5)), 0,
                               axis.from);
  };
  int64_t most = 1;
  for (int64_t i = 0; i < axis.kept; ++i) most = std::max(most, edge(i, reach) - edge(i, -reach));
  FixedTaps taps(axis.from, most);
  std::vector<double> exact;
  for (int64_t i = 0; i < axis.kept; ++i) {
    const int64_t first = edge(i, -reach), end = edge(i, reach);
    exact.clear();
    double sum = 0;
    for (int64_t x = first; x < end; ++x) {
      const double distance = (static_cast<double>(x) - centre(i) + 0.5) * (1 / widening);
      sum += exact.emplace_back(filter(distance));
    }
    taps.start(first);
    for (int64_t x = first; x < end && sum != 0; ++x)
      taps.add(x, static_cast<std::int32_t>(std::lround(exact[x - first] / sum * kOne)));
  }
  return taps;
}

/// Resamples `count` rows across. A band of them is transposed, so that the kernel that sums rows
/// does this too, with full vectors for any filter and any number of channels.
Image with_columns_resampled(PixelRows& source, int64_t first, int64_t count,
                             const FixedTaps& taps) {
  constexpr int64_t kBand = 32;  // The bytes that the kernel takes at a time.
  const PictureKernels& kernels = picture_kernels();
  const int64_t channels = channels_of(source.format()), band = std::min(kBand, count);
  const int64_t read = taps.span() * channels, written = taps.outputs() * channels;
  Image result = blank_image(count, taps.outputs(), source.format());
  std::vector<std::uint8_t> columns(read * band), resampled(written * band);
  for (int64_t start = 0; start < count; start += band) {
    const int64_t y = std::min(start, count - band);
    const ByteRows rows = source.get(first + y, band);
    kernels.transpose({rows[0] + taps.first[0] * channels, rows.stride}, band, read,
                      columns.data());
    kernels.resample_rows({columns.data(), channels * band}, channels * band, taps,
                          resampled.data());
    kernels.transpose({resampled.data(), band}, written, band, &result.pixels[y * written]);
  }
  return result;
}

/// `rows` starts at the first row that the taps read.
Image with_rows_resampled(ByteRows rows, int64_t width, PixelFormat format, const FixedTaps& taps) {
  Image result = blank_image(taps.outputs(), width, format);
  picture_kernels().resample_rows(rows, width * channels_of(format), taps, result.pixels.data());
  return result;
}

}  // namespace

std::vector<int64_t> nearest_as_pillow(const ResizedAxis& axis) {
  const double step = static_cast<double>(axis.from) / static_cast<double>(axis.to);
  std::vector<int64_t> pixels;
  // Summed and not multiplied, because the rounding decides ties as it does in Pillow.
  double position = step / 2;
  for (int64_t i = 0; i < axis.start + axis.kept; ++i, position += step) {
    if (i >= axis.start) pixels.push_back(std::min(static_cast<int64_t>(position), axis.from - 1));
  }
  return pixels;
}

Image resized_as_pillow(PixelRows& source, const ResizedAxis& rows, const ResizedAxis& columns,
                        Interpolation interpolation) {
  const FixedTaps down = pillow_taps(rows, interpolation);
  const FixedTaps across = pillow_taps(columns, interpolation);
  const PixelFormat format = source.format();
  // Each pass rounds to bytes, so the order shows. Pillow shrinks a very tall picture's height
  // first, and otherwise starts with the width.
  if (rows.from > 100 * columns.from && rows.to < rows.from) {
    const Image lower =
        with_rows_resampled(source.get(down.first[0], down.span()), columns.from, format, down);
    PixelRows lower_rows(lower.view(), format);
    return with_columns_resampled(lower_rows, 0, lower.height, across);
  }
  const Image narrower = with_columns_resampled(source, down.first[0], down.span(), across);
  return with_rows_resampled({narrower.pixels.data(), narrower.width * channels_of(format)},
                             narrower.width, format, down);
}

void multiply_by_alpha(Image& rgba) {
  for (size_t i = 0; i < rgba.pixels.size(); i += 4) {
    std::uint8_t* pixel = &rgba.pixels[i];
    for (int c = 0; c < 3; ++c)
      pixel[c] = static_cast<std::uint8_t>((pixel[c] * pixel[3] + 127) / 255);
  }
}

void divide_by_alpha(Image& rgba) {
  for (size_t i = 0; i < rgba.pixels.size(); i += 4) {
    std::uint8_t* pixel = &rgba.pixels[i];
    for (int c = 0; c < 3 && pixel[3] != 0; ++c)
      pixel[c] = static_cast<std::uint8_t>(std::min(pixel[c] * 255 / pixel[3], 255));
  }
}

}  // namespace refcnn

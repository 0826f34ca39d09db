#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "image/resize.hpp"

namespace refcnn {
namespace {

/// The source pixels of one output pixel, each with its weight.
using Blend = std::vector<std::pair<int64_t, double>>;

double opencv_cubic(double x) {
  constexpr double kA = -0.75;
  x = std::abs(x);
  return x < 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * kA;
}

/// Each source pixel by the share of the span that it covers.
Blend covered_by(double start, double end) {
  Blend blend;
  for (auto x = static_cast<int64_t>(start); double(x) < end; ++x) {
    blend.emplace_back(x,
                       (std::min(double(x + 1), end) - std::max(double(x), start)) / (end - start));
  }
  return blend;
}

/// `averages` says that both axes shrink. Otherwise `kArea` blends two pixels along each.
Blend blend_for(int64_t i, double growth, Interpolation interpolation, bool averages) {
  const double step = 1 / growth;  // By way of the growth, because that decides ties.
  const double start = double(i) * step;
  const auto first = static_cast<int64_t>(start);
  if (interpolation == Interpolation::kNearest) return {{first, 1}};
  if (interpolation == Interpolation::kArea) {
    if (averages) return covered_by(start, start + step);
    const double over = std::max(double(i + 1) - double(first + 1) * growth, 0.0);
    const double share = float(over) - std::floor(float(over));
    return {{first, 1 - share}, {first + 1, share}};
  }
  const double centre = float((double(i) + 0.5) * step - 0.5);
  const auto left = static_cast<int64_t>(std::floor(centre));
  const double share = centre - double(left);
  if (interpolation == Interpolation::kBilinear) return {{left, 1 - share}, {left + 1, share}};
  Blend blend;
  for (int64_t x = left - 1; x <= left + 2; ++x)
    blend.emplace_back(x, opencv_cubic(double(x) - centre));
  return blend;
}

std::vector<Blend> blends_for(int64_t from, int64_t to, Interpolation interpolation,
                              bool averages) {
  std::vector<Blend> blends;
  for (int64_t i = 0; i < to; ++i) {
    blends.push_back(blend_for(i, double(to) / double(from), interpolation, averages));
    for (auto& [x, weight] : blends.back()) x = std::clamp<int64_t>(x, 0, from - 1);
  }
  return blends;
}

}  // namespace

Image resized_as_opencv(const Image& image, int64_t height, int64_t width,
                        Interpolation interpolation) {
  const bool averages = height <= image.height && width <= image.width;
  const std::vector<Blend> columns = blends_for(image.width, width, interpolation, averages);
  const int64_t channels = channels_of(image), length = image.width * channels;
  Image result{{}, width, height, image.format};
  result.pixels.reserve(height * width * channels);
  std::vector<double> row;
  for (const Blend& rows : blends_for(image.height, height, interpolation, averages)) {
    row.assign(length, 0);
    for (const auto& [y, weight] : rows) {
      for (int64_t i = 0; i < length; ++i) row[i] += weight * image.pixels[y * length + i];
    }
    for (int64_t i = 0; i < width * channels; ++i) {
      double sum = 0.5;
      for (const auto& [x, weight] : columns[i / channels])
        sum += weight * row[x * channels + i % channels];
      result.pixels.push_back(static_cast<std::uint8_t>(std::clamp(sum, 0.0, 255.0)));
    }
  }
  return result;
}

}  // namespace refcnn

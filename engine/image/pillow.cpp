#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "image/resize.hpp"

namespace refcnn {
namespace {

/// Pillow's fixed point: 32 bits, less 8 for the pixel and 2 for a filter that overshoots.
constexpr int kFractionBits = 22;
constexpr std::int32_t kOne = 1 << kFractionBits;

/// One output pixel: a weighted sum of consecutive input pixels.
struct Taps {
  int64_t first;
  std::vector<std::int32_t> weights;
};

double box(double x) { return x > -0.5 && x <= 0.5 ? 1 : 0; }
double triangle(double x) { return std::max(0.0, 1 - std::abs(x)); }

/// Keys' cubic with a = -0.5. PyTorch's and OpenCV's own bicubic take -0.75.
double cubic(double x) {
  constexpr double kA = -0.5;
  x = std::abs(x);
  if (x < 1) return ((kA + 2) * x - (kA + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * kA : 0;
}

std::vector<Taps> nearest_taps(int64_t from, int64_t to) {
  const double step = static_cast<double>(from) / static_cast<double>(to);
  std::vector<Taps> taps;
  // Summed and not multiplied, because the rounding decides ties as it does in Pillow.
  double position = step / 2;
  for (int64_t i = 0; i < to; ++i, position += step) {
    taps.push_back({std::min(static_cast<int64_t>(position), from - 1), {kOne}});
  }
  return taps;
}

std::vector<Taps> taps_for(int64_t from, int64_t to, Interpolation interpolation) {
  if (interpolation == Interpolation::kNearest) return nearest_taps(from, to);
  const auto [filter, radius] = interpolation == Interpolation::kBicubic ? std::pair(&cubic, 2.0)
                                : interpolation == Interpolation::kArea  ? std::pair(&box, 0.5)
                                                                        : std::pair(&triangle, 1.0);
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double widening = std::max(step, 1.0);  // Shrinking widens the filter, which antialiases.
  const double reach = radius * widening;
  std::vector<Taps> taps(to);
  std::vector<double> exact;
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * step;
    const auto first = static_cast<int64_t>(std::max(0.0, std::floor(centre - reach + 0.5)));
    const int64_t end = std::min(from, static_cast<int64_t>(std::floor(centre + reach + 0.5)));
    exact.clear();
    double sum = 0;
    for (int64_t x = first; x < end; ++x) {
      const double distance = (static_cast<double>(x) - centre + 0.5) * (1 / widening);
      sum += exact.emplace_back(filter(distance));
    }
    taps[i].first = first;
    for (const double weight : exact) {
      taps[i].weights.push_back(static_cast<std::int32_t>(std::lround(weight / sum * kOne)));
    }
  }
  return taps;
}

/// Resamples the middle axis of pixels laid out as [outer][length][inner].
std::vector<std::uint8_t> resample(const std::vector<std::uint8_t>& pixels, int64_t length,
                                   int64_t inner, const std::vector<Taps>& taps) {
  std::vector<std::uint8_t> result(pixels.size() / length * taps.size());
  std::uint8_t* out = result.data();
  for (size_t start = 0; start < pixels.size(); start += length * inner) {
    for (const Taps& tap : taps) {
      for (int64_t i = 0; i < inner; ++i) {
        size_t in = start + tap.first * inner + i;
        std::int32_t sum = kOne / 2;
        for (const std::int32_t weight : tap.weights) {
          sum += weight * pixels[in];
          in += inner;
        }
        *out++ = static_cast<std::uint8_t>(std::clamp(sum >> kFractionBits, 0, 255));
      }
    }
  }
  return result;
}

}  // namespace

Image resized_as_pillow(Image image, int64_t height, int64_t width, Interpolation interpolation) {
  const auto resize_axis = [&](int64_t& length, int64_t wanted, int64_t inner) {
    if (length == wanted) return;
    image.pixels = resample(image.pixels, length, inner, taps_for(length, wanted, interpolation));
    length = wanted;
  };
  // Each pass rounds to bytes, so the order shows. Pillow shrinks a very tall picture's height
  // first, and otherwise starts with the width.
  const int64_t channels = channels_of(image);
  if (image.height > 100 * image.width && height < image.height) {
    resize_axis(image.height, height, image.width * channels);
  }
  resize_axis(image.width, width, channels);
  resize_axis(image.height, height, image.width * channels);
  return image;
}

}  // namespace refcnn

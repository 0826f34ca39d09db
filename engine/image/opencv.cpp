#include <algorithm>
#include <cmath>

#include "core/shape.hpp"
#include "image/resize.hpp"

namespace refcnn {
namespace {

double opencv_cubic(double x) {
  constexpr double kA = -0.75;
  x = std::abs(x);
  return x < 1 ? ((kA + 2) * x - (kA + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * kA;
}

double growth_of(const ResizedAxis& axis) { return double(axis.to) / double(axis.from); }

/// By way of the growth, because that decides ties.
double step_of(const ResizedAxis& axis) { return 1 / growth_of(axis); }

/// Each source pixel by the share of an output pixel that it covers.
ResizeTaps<float> averaging_taps(const ResizedAxis& axis) {
  const double step = step_of(axis);
  ResizeTaps<float> taps(axis.from, static_cast<int64_t>(step) + 2);
  for (int64_t i = axis.start; i < axis.start + axis.kept; ++i) {
    const double start = double(i) * step, end = start + step;
    taps.start(static_cast<int64_t>(start));
    for (auto x = static_cast<int64_t>(start); double(x) < end; ++x)
      taps.add(x, float((std::min(double(x + 1), end) - std::max(double(x), start)) / step));
  }
  return taps;
}

double centre_of(int64_t i, double step) { return float((double(i) + 0.5) * step - 0.5); }

ResizeTaps<float> cubic_taps(const ResizedAxis& axis) {
  ResizeTaps<float> taps(axis.from, 4);
  for (int64_t i = axis.start; i < axis.start + axis.kept; ++i) {
    const double centre = centre_of(i, step_of(axis));
    const auto left = static_cast<int64_t>(std::floor(centre));
    taps.start(left - 1);
    for (int64_t x = left - 1; x <= left + 2; ++x)
      taps.add(x, float(opencv_cubic(double(x) - centre)));
  }
  return taps;
}

/// What the two weights of a pair add up to, as in OpenCV.
constexpr int kWholePair = 1 << 11;

/// Bilinear taps, and those of `kArea` where either axis grows. Each weight is whole `unit`s.
template <class Weight>
ResizeTaps<Weight> pair_taps(const ResizedAxis& axis, Interpolation interpolation, Weight unit) {
  const double growth = growth_of(axis), step = step_of(axis);
  ResizeTaps<Weight> taps(axis.from, 2);
  for (int64_t i = axis.start; i < axis.start + axis.kept; ++i) {
    const double centre = centre_of(i, step);
    auto left = static_cast<int64_t>(std::floor(centre));
    double share = centre - double(left);
    if (interpolation == Interpolation::kArea) {
      left = static_cast<int64_t>(double(i) * step);
      const auto over = float(std::max(double(i + 1) - double(left + 1) * growth, 0.0));
      share = over - std::floor(over);
    }
    const double units = std::rint(share * kWholePair);
    taps.start(left);
    taps.add(left, static_cast<Weight>((kWholePair - units) * unit));
    taps.add(left + 1, static_cast<Weight>(units * unit));
  }
  return taps;
}

template <class Weight, class Kernel>
Image blended(PixelRows& source, const ResizeTaps<float>& down, const ResizeTaps<Weight>& across,
              Kernel blend_across) {
  const int channels = channels_of(source.format());
  const int64_t length = across.outputs() * channels;
  Image result = blank_image(down.outputs(), across.outputs(), source.format());
  // The source rows that one output row reads, already resized across.
  std::vector<float> ring(down.count * length);
  std::vector<const float*> read(down.count);
  int64_t unread = 0;
  for (int64_t y = 0; y < down.outputs(); ++y) {
    for (int64_t tap = 0; tap < down.count; ++tap) {
      const int64_t row = down.first[y] + tap;
      float* slot = &ring[row % down.count * length];
      if (row >= unread) {
        blend_across(source.get(row)[0], channels, across, slot);
        unread = row + 1;
      }
      read[tap] = slot;
    }
    picture_kernels().blend_rows(read.data(), &down.weights[y * down.count], down.count, length,
                                 &result.pixels[y * length]);
  }
  return result;
}

}  // namespace

std::vector<int64_t> nearest_as_opencv(const ResizedAxis& axis) {
  const double step = step_of(axis);
  std::vector<int64_t> pixels;
  for (int64_t i = axis.start; i < axis.start + axis.kept; ++i)
    pixels.push_back(std::min(static_cast<int64_t>(double(i) * step), axis.from - 1));
  return pixels;
}

Image resized_as_opencv(PixelRows& source, const ResizedAxis& rows, const ResizedAxis& columns,
                        Interpolation interpolation) {
  const PictureKernels& kernels = picture_kernels();
  if (interpolation == Interpolation::kBicubic)
    return blended(source, cubic_taps(rows), cubic_taps(columns), kernels.blend_pixels);
  if (interpolation == Interpolation::kArea && rows.to <= rows.from && columns.to <= columns.from)
    return blended(source, averaging_taps(rows), averaging_taps(columns), kernels.blend_pixels);
  // The second pass divides out the whole weights of both.
  return blended(source, pair_taps(rows, interpolation, 1.0F / kWholePair / kWholePair),
                 pair_taps<std::int16_t>(columns, interpolation, 1), kernels.blend_pairs);
}

}  // namespace refcnn

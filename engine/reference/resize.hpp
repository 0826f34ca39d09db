// Resizing, one axis after another. Only evaluate.cpp includes this.
#pragma once

#include "reference/elementwise.hpp"

namespace refcnn::reference {

struct ResizedAxis {
  const Resize& op;
  int64_t in, out;
  /// Empty where the op states the size.
  std::optional<double> scale_factor;

  /// Input pixels for each output pixel.
  double step() const { return scale_factor ? 1 / *scale_factor : double(in) / double(out); }

  /// Where output `i` lies in the input, with each step rounded to `precision`.
  double position(int64_t i, DType precision) const {
    const auto rounded = [&](double value) { return rounded_to(precision, value); };
    const auto scaled = [&](double value) {
      if (op.arithmetic == Resize::Arithmetic::kPytorch) return rounded(value * rounded(step()));
      return rounded(value / rounded(scale_factor.value_or(double(out) / double(in))));
    };
    if (op.coordinates == Resize::Coordinates::kAsymmetric) return scaled(double(i));
    if (op.coordinates != Resize::Coordinates::kHalfPixel && out == 1) return 0;
    if (op.coordinates == Resize::Coordinates::kAlignCorners) {
      return rounded(rounded(double(i * (in - 1))) / double(out - 1));
    }
    return rounded(scaled(double(i) + 0.5) - 0.5);
  }

  /// The frameworks choose the pixel in float32, which decides the ties.
  int64_t nearest(int64_t i) const {
    const double at = position(i, DType::kFloat32), below = std::floor(at);
    const bool up = op.rounding == Resize::Rounding::kCeil       ? at > below
                    : op.rounding == Resize::Rounding::kHalfDown ? at > below + 0.5
                    : op.rounding == Resize::Rounding::kHalfUp   ? at >= below + 0.5
                                                                 : false;
    return std::clamp<int64_t>(int64_t(below) + (up ? 1 : 0), 0, in - 1);
  }

  /// A triangle, or Keys' cubic.
  double filter(double t) const {
    const double a = op.cubic_coefficient;
    if (op.mode == Resize::Mode::kLinear) return t < 1 ? 1 - t : 0;
    if (t < 1) return (t - 1) * ((a + 2) * t * t - t - 1);
    return t < 2 ? a * (t - 1) * (t - 2) * (t - 2) : 0;
  }

  /// The pixels that output `i` is a mean of, and the weight of each.
  std::vector<std::pair<int64_t, double>> sources(int64_t i) const {
    if (op.mode == Resize::Mode::kNearest) return {{nearest(i), 1}};
    const double centre = position(i, DType::kFloat64);
    const double width = op.antialias && step() > 1 ? step() : 1;
    std::vector<std::pair<int64_t, double>> pixels;
    for (auto j = int64_t(std::floor(centre - 2 * width)); double(j) <= centre + 2 * width; ++j) {
      const double weight = filter(std::abs(double(j) - centre) / width);
      if (weight == 0 || (op.exclude_outside && (j < 0 || j >= in))) continue;
      pixels.emplace_back(std::clamp<int64_t>(j, 0, in - 1), weight);
    }
    return pixels;
  }
};

inline Array resized_along(const Array& x, int64_t axis, const ResizedAxis& resize) {
  Shape shape = x.shape;
  shape[axis] = resize.out;
  Array y(shape);
  const AxisView from(x.shape, axis), to(shape, axis);
  for (int64_t i = 0; i < resize.out; ++i) {
    const auto pixels = resize.sources(i);
    double total = 0;
    for (const auto& pixel : pixels) total += pixel.second;
    for (int64_t outer = 0; outer < to.outer; ++outer) {
      for (const auto& [pixel, weight] : pixels) {
        for (int64_t inner = 0; inner < to.inner; ++inner) {
          y[to.at(outer, i, inner)] += weight / total * x[from.at(outer, pixel, inner)];
        }
      }
    }
  }
  return y;
}

inline Array compute(const Resize& op, Array x, const Shape& shape) {
  const int64_t first = std::ssize(shape) - std::ssize(op.size) - std::ssize(op.scale_factor);
  for (int64_t axis = first; axis < std::ssize(shape); ++axis) {
    ResizedAxis resize{op, x.shape[axis], shape[axis], {}};
    if (op.size.empty()) resize.scale_factor = op.scale_factor[axis - first];
    x = resized_along(x, axis, resize);
  }
  return x;
}

}  // namespace refcnn::reference

// The ops that multiply and sum: convolutions and matrix products. Only evaluate.cpp includes this.
#pragma once

#include <Eigen/Core>

#include "graph/geometry.hpp"
#include "reference/array.hpp"

namespace refcnn::reference {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using MatrixView = Eigen::Map<Matrix>;
using ConstMatrixView = Eigen::Map<const Matrix>;

inline Shape spatial(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

/// For each kernel tap (rows) and each place of the window (columns), the pixel under the tap:
/// place * stride + tap * dilation - padding on every axis, or kOutside.
template <class ConvOp>
Shape window_pixels(const ConvOp& op, const Shape& places, const Shape& image, PadMode mode) {
  const Shape kernel = spatial(op.weight.tensor.shape());
  Shape pixels;
  Shape tap(kernel.size(), 0);
  do {
    Shape place(kernel.size(), 0);
    do {
      int64_t pixel = 0;
      for (size_t axis = 0; axis < kernel.size() && pixel != kOutside; ++axis) {
        const int64_t index = padded_index(
            place[axis] * op.stride[axis] + tap[axis] * op.dilation[axis] - op.padding[axis],
            image[axis], mode);
        pixel = index == kOutside ? kOutside : pixel * image[axis] + index;
      }
      pixels.push_back(pixel);
    } while (next_index(place, places));
  } while (next_index(tap, kernel));
  return pixels;
}

/// An output that starts as its bias along `axis`.
inline Array filled_with_bias(const Shape& shape, int64_t axis, const Weight& bias) {
  Array y(shape);
  if (!bias) return y;
  const Array b(bias.tensor);
  const AxisView view(shape, axis);
  for (int64_t row = 0; row < view.outer * view.size; ++row) {
    std::fill_n(&y[row * view.inner], view.inner, b[row % view.size]);
  }
  return y;
}

/// y[o, place] = bias[o] + sum over c and tap of weight[o, c, tap] * x[c, pixel(tap, place)].
inline Array compute(const Conv& op, const Array& x, const Shape& shape) {
  const Array w(op.weight.tensor);
  const Shape pixels = window_pixels(op, spatial(shape), spatial(x.shape), op.padding_mode);
  const int64_t image = element_count(spatial(x.shape));
  const int64_t places = element_count(spatial(shape));
  const int64_t taps = element_count(spatial(w.shape));
  const int64_t ins = w.shape[1];
  const int64_t outs = w.shape[0] / op.groups;
  constexpr int64_t kPlacesAtOnce = 512;  // Bounds the memory that the patches take.

  Array y = filled_with_bias(shape, 1, op.bias);
  Matrix patches;
  for (int64_t part = 0; part < shape[0] * op.groups; ++part) {
    const double* in = &x.values[part * ins * image];
    const ConstMatrixView filters(&w.values[part % op.groups * outs * ins * taps], outs,
                                  ins * taps);
    MatrixView out(&y[part * outs * places], outs, places);
    for (int64_t first = 0; first < places; first += kPlacesAtOnce) {
      const int64_t count = std::min(kPlacesAtOnce, places - first);
      patches.resize(ins * taps, count);
      for (int64_t row = 0; row < ins * taps; ++row) {
        const double* channel = in + row / taps * image;
        const int64_t* pixel = &pixels[row % taps * places + first];
        double* patch = &patches(row, 0);
        for (int64_t i = 0; i < count; ++i) patch[i] = pixel[i] == kOutside ? 0 : channel[pixel[i]];
      }
      out.middleCols(first, count).noalias() += filters * patches;
    }
  }
  return y;
}

/// Each input place adds weight[c, o, tap] * x[c, place] to y[o, pixel(tap, place)].
inline Array compute(const ConvTranspose& op, const Array& x, const Shape& shape) {
  const Array w(op.weight.tensor);
  const Shape pixels = window_pixels(op, spatial(x.shape), spatial(shape), PadMode::kConstant);
  const int64_t image = element_count(spatial(shape));
  const int64_t places = element_count(spatial(x.shape));
  const int64_t taps = element_count(spatial(w.shape));
  const int64_t ins = w.shape[0] / op.groups;
  const int64_t outs = w.shape[1];

  Array y = filled_with_bias(shape, 1, op.bias);
  for (int64_t part = 0; part < shape[0] * op.groups; ++part) {
    const Matrix filters =
        ConstMatrixView(&w.values[part % op.groups * ins * outs * taps], ins, outs * taps)
            .transpose();
    const Matrix terms = filters * ConstMatrixView(&x.values[part * ins * places], ins, places);
    for (int64_t row = 0; row < outs * taps; ++row) {
      double* channel = &y[(part * outs + row / taps) * image];
      const int64_t* pixel = &pixels[row % taps * places];
      for (int64_t i = 0; i < places; ++i) {
        if (pixel[i] != kOutside) channel[pixel[i]] += terms(row, i);
      }
    }
  }
  return y;
}

inline Array compute(const Linear& op, const Array& x, const Shape& shape) {
  const Array w(op.weight.tensor);
  const int64_t outs = w.shape[0];
  const int64_t ins = w.shape[1];
  const int64_t rows = x.size() / ins;
  Array y = filled_with_bias(shape, std::ssize(shape) - 1, op.bias);
  MatrixView(y.values.data(), rows, outs).noalias() +=
      ConstMatrixView(x.values.data(), rows, ins) *
      ConstMatrixView(w.values.data(), outs, ins).transpose();
  return y;
}

inline Array compute(const MatMul& /*op*/, const Array& a, const Array& b, const Shape& shape) {
  const auto leading = [](const Shape& s) { return Shape(s.begin(), s.end() - 2); };
  const Shape batches = leading(shape);
  const Shape a_strides = broadcast_strides(leading(a.shape), batches);
  const Shape b_strides = broadcast_strides(leading(b.shape), batches);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t depth = a.shape.back();
  const int64_t columns = shape.back();
  Array y(shape);
  Shape index(batches.size(), 0);
  for (int64_t at = 0; at < y.size(); at += rows * columns, next_index(index, batches)) {
    MatrixView(&y[at], rows, columns).noalias() +=
        ConstMatrixView(&a.values[offset_of(index, a_strides) * rows * depth], rows, depth) *
        ConstMatrixView(&b.values[offset_of(index, b_strides) * depth * columns], depth, columns);
  }
  return y;
}

}  // namespace refcnn::reference

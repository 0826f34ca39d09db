// Pools. Only evaluate.cpp includes this.
#pragma once

#include "reference/elementwise.hpp"

namespace refcnn::reference {

/// What one output pixel covers, along one spatial axis or along all.
struct PoolWindow {
  /// The positions that lie inside the input.
  Shape cells;
  /// What their sum is divided by in an average.
  int64_t divisor;
};

inline PoolWindow window_along(const Pool& op, size_t axis, int64_t place, int64_t size,
                               int64_t /*outputs*/) {
  const int64_t padded_end = size + op.padding[axis + op.stride.size()];
  PoolWindow window{{}, 0};
  for (int64_t tap = 0; tap < op.kernel_size[axis]; ++tap) {
    const int64_t cell = place * op.stride[axis] + tap * op.dilation[axis] - op.padding[axis];
    // With ceil_mode a window can reach past the padding, and that part never counts.
    if (cell >= padded_end) break;
    const bool inside = cell >= 0 && cell < size;
    if (inside) window.cells.push_back(cell);
    if (inside || op.count_include_pad) ++window.divisor;
  }
  return window;
}

/// Every cell that overlaps this one of `outputs` equal parts of the axis.
inline PoolWindow window_along(const AdaptivePool& /*op*/, size_t /*axis*/, int64_t place,
                               int64_t size, int64_t outputs) {
  PoolWindow window{{}, 0};
  for (int64_t cell = place * size / outputs; cell * outputs < (place + 1) * size; ++cell) {
    window.cells.push_back(cell);
    ++window.divisor;
  }
  return window;
}

/// The cells are offsets within one channel of the input.
template <class PoolOp>
PoolWindow window_at(const PoolOp& op, const Shape& place, const Shape& in, const Shape& out) {
  PoolWindow window{{0}, 1};
  for (size_t axis = 0; axis < place.size(); ++axis) {
    const PoolWindow along = window_along(op, axis, place[axis], in[axis + 2], out[axis + 2]);
    for (const int64_t row : std::exchange(window.cells, {})) {
      for (const int64_t cell : along.cells) window.cells.push_back(row * in[axis + 2] + cell);
    }
    window.divisor *= along.divisor;
  }
  return window;
}

template <class PoolOp>
Array pooled(const PoolOp& op, const Array& x, const Shape& shape) {
  const bool largest = op.kind == PoolOp::kMax;
  const int64_t planes = shape[0] * shape[1];
  const Shape places(shape.begin() + 2, shape.end());
  Array y(shape);
  Shape place(places.size(), 0);
  for (int64_t pixel = 0; pixel < y.size() / planes; ++pixel, next_index(place, places)) {
    const PoolWindow window = window_at(op, place, x.shape, shape);
    const auto divisor = double(std::max<int64_t>(window.divisor, 1));
    for (int64_t plane = 0; plane < planes; ++plane) {
      const double* in = &x.values[plane * (x.size() / planes)];
      double result = largest ? -HUGE_VAL : 0;
      for (const int64_t cell : window.cells) {
        result = largest ? maximum(result, in[cell]) : result + in[cell];
      }
      y[plane * (y.size() / planes) + pixel] = largest ? result : result / divisor;
    }
  }
  return y;
}

inline Array compute(const Pool& op, const Array& x, const Shape& shape) {
  return pooled(op, x, shape);
}

inline Array compute(const AdaptivePool& op, const Array& x, const Shape& shape) {
  return pooled(op, x, shape);
}

}  // namespace refcnn::reference

// Pooling and resizing, one axis after another. Only evaluate.cpp includes this.
#pragma once

#include "graph/geometry.hpp"
#include "reference/elementwise.hpp"

namespace refcnn::reference {

/// Each output is the weighted sum of its taps, or the largest of them.
template <class SeparableOp>
Array resampled(const SeparableOp& op, Array x, const Shape& shape, bool largest) {
  const Shape input = x.shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Taps taps = axis_taps(op, axis, input, shape);
    if (is_identity(taps, input[axis])) continue;
    Shape next = x.shape;
    next[axis] = shape[axis];
    Array y(next, largest ? -HUGE_VAL : 0);
    const AxisView from(x.shape, axis);
    const AxisView to(next, axis);
    for (int64_t o = 0; o < to.outer; ++o) {
      for (int64_t position = 0; position < to.size; ++position) {
        for (const Tap& tap : taps[position]) {
          for (int64_t i = 0; i < to.inner; ++i) {
            const double value = x[from.at(o, tap.index, i)];
            double& result = y[to.at(o, position, i)];
            result = largest ? maximum(result, value) : result + tap.weight * value;
          }
        }
      }
    }
    x = std::move(y);
  }
  return x;
}

inline Array compute(const Pool& op, const Array& x, const Shape& shape) {
  return resampled(op, x, shape, op.kind == Pool::kMax);
}

inline Array compute(const AdaptivePool& op, const Array& x, const Shape& shape) {
  return resampled(op, x, shape, op.kind == AdaptivePool::kMax);
}

inline Array compute(const Resize& op, const Array& x, const Shape& shape) {
  return resampled(op, x, shape, false);
}

}  // namespace refcnn::reference

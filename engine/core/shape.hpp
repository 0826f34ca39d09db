// Arithmetic on shapes, and walking over their elements.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn {

using std::int64_t;
using std::size_t;

/// The product of the sizes. Throws where one is negative, or the bytes of so many doubles
/// overflow.
int64_t element_count(std::span<const int64_t> shape);

/// The product of the sizes of axes [first, last).
int64_t element_count(const Shape& shape, int64_t first, int64_t last);

/// Row-major strides, in elements.
Shape strides_of(const Shape& shape);

/// Strides that read a tensor of `shape` at the indices of the `target` that it broadcasts to.
Shape broadcast_strides(const Shape& shape, const Shape& target);

/// "1x3x224x224", or "scalar".
std::string shape_text(std::span<const int64_t> shape);

/// Reads "1x3x224x224".
Shape parse_shape(std::string_view text);

/// Steps `index` to the next element of `shape` in row-major order; false after the last one.
inline bool next_index(Shape& index, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

inline int64_t offset_of(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

constexpr int64_t ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr int64_t round_up(int64_t value, int64_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace refcnn

// The reference's working type.
#pragma once

#include <utility>
#include <vector>

#include "graph/types.hpp"

namespace refcnn {

/// Row-major doubles.
struct Array {
  Shape shape;
  std::vector<double> values;
  /// Integers and booleans are held as doubles too; a quantized value holds its stored integers.
  ElementType element;

  Array() = default;
  explicit Array(Shape sizes, double fill = 0)
      : shape(std::move(sizes)), values(element_count(shape), fill) {}
  explicit Array(const Tensor& tensor)
      : shape(tensor.shape()), values(tensor.to_vector<double>()) {}

  int64_t size() const { return static_cast<int64_t>(values.size()); }
  double& operator[](int64_t index) { return values[index]; }
  double operator[](int64_t index) const { return values[index]; }
};

inline Tensor to_tensor(Array array) { return {std::move(array.shape), std::move(array.values)}; }

/// A shape seen as [outer, size, inner] around one axis.
struct AxisView {
  int64_t outer, size, inner;

  AxisView(const Shape& shape, int64_t axis)
      : outer(element_count(shape, 0, axis)),
        size(shape[axis]),
        inner(element_count(shape, axis + 1, std::ssize(shape))) {}

  int64_t at(int64_t o, int64_t position, int64_t i) const {
    return (o * size + position) * inner + i;
  }
};

}  // namespace refcnn

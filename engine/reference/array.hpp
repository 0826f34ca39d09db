// The reference's working type.
#pragma once

#include <utility>
#include <vector>

#include "graph/types.hpp"

namespace refcnn {

/// A row-major value of any type.
struct Array {
  Shape shape;
  /// Integers and booleans are held here too; a quantized value holds its stored integers.
  std::vector<double> values;
  ElementType element;
  /// What each of `values` lacks of its integer. Empty until one is too large for a double.
  std::vector<double> remainders;

  Array() = default;
  explicit Array(Shape sizes, double fill = 0)
      : shape(std::move(sizes)), values(element_count(shape), fill) {}
  /// As real numbers, whatever the tensor's type.
  explicit Array(const Tensor& tensor)
      : shape(tensor.shape()), values(tensor.to_vector<double>()) {}
  Array(const Tensor& tensor, const ElementType& type);

  int64_t size() const { return static_cast<int64_t>(values.size()); }
  double& operator[](int64_t index) { return values[index]; }
  double operator[](int64_t index) const { return values[index]; }

  int64_t integer(int64_t index) const;
  /// Wraps the value around into the array's type.
  void set_integer(int64_t index, int64_t value);
};

/// In float64, or in the array's own integer type.
Tensor to_tensor(Array array);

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

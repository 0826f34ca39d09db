// The ops that only move elements. Only evaluate.cpp includes this.
#pragma once

#include <algorithm>

#include "graph/geometry.hpp"
#include "reference/array.hpp"

namespace refcnn::reference {

inline Array gathered(const Array& x, const IndexMaps& maps, const Shape& shape, double fill = 0) {
  const Shape strides = strides_of(x.shape);
  Array y(shape);
  Shape index(shape.size(), 0);
  for (double& value : y.values) {
    int64_t offset = 0;
    bool inside = true;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      inside &= maps[axis][index[axis]] != kOutside;
      offset += maps[axis][index[axis]] * strides[axis];
    }
    value = inside ? x[offset] : fill;
    next_index(index, shape);
  }
  return y;
}

inline Array compute(const Slice& op, const Array& x, const Shape& shape) {
  return gathered(x, index_maps(op, x.shape), shape);
}

inline Array compute(const IndexSelect& op, const Array& x, const Shape& shape) {
  return gathered(x, index_maps(op, x.shape), shape);
}

inline Array compute(const Repeat& op, const Array& x, const Shape& shape) {
  return gathered(x, index_maps(op, x.shape), shape);
}

inline Array compute(const Pad& op, const Array& x, const Shape& shape) {
  return gathered(x, index_maps(op, x.shape), shape, op.value);
}

inline Array compute(const Reshape& /*op*/, Array x, const Shape& shape) {
  x.shape = shape;
  return x;
}

inline Array compute(const Permute& op, const Array& x, const Shape& shape) {
  const Shape own = strides_of(x.shape);
  Shape strides;
  for (const int64_t axis : op.dims) strides.push_back(own[axis]);
  Array y(shape);
  Shape index(shape.size(), 0);
  for (double& value : y.values) {
    value = x[offset_of(index, strides)];
    next_index(index, shape);
  }
  return y;
}

inline Array compute(const Concat& op, const std::vector<const Array*>& inputs,
                     const Shape& shape) {
  const int64_t outer = AxisView(shape, op.dim).outer;
  Array y(shape);
  double* out = y.values.data();
  for (int64_t o = 0; o < outer; ++o) {
    for (const Array* x : inputs) {
      const int64_t length = x->size() / outer;
      out = std::copy_n(&x->values[o * length], length, out);
    }
  }
  return y;
}

}  // namespace refcnn::reference

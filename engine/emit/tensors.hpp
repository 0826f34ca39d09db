// The statements that several ops are made of.
#pragma once

#include "emit/writer.hpp"
#include "graph/geometry.hpp"

namespace refcnn::emit {

/// y = function(a, b), for operands that broadcast to `shape`. So does `y`, in a reduction.
void combine(Writer& writer, const std::string& function, const Value& y, const Value& a,
             const Value& b, const Shape& shape);

/// Copies `shape` elements between places given by their offsets and strides.
struct Place {
  Value value;
  int64_t offset;
  Shape strides;
};
void copy(Writer& writer, const Place& to, const Place& from, const Shape& shape);
void copy(Writer& writer, const Value& to, const Value& from);

/// The value with its axes in this order, copied only if they are not.
Value arranged(Writer& writer, Value value, const Shape& order);

/// y = op(x). They may be the same value.
void activate(Writer& writer, const Unary& op, const Value& y, const Value& x);

/// Applies the taps of each axis: their weighted sum, or the largest. No taps give `empty`.
Value resampled(Writer& writer, Value x, const std::vector<Taps>& taps, bool largest, double empty);
Value gathered(Writer& writer, const Value& x, const IndexMaps& maps, double fill = 0);

}  // namespace refcnn::emit

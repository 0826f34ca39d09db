// The statements that several ops are made of.
#pragma once

#include "emit/loops.hpp"
#include "graph/geometry.hpp"

namespace refcnn::emit {

/// y = function(a, b), for operands that broadcast to `shape`. So does `y`, in a reduction.
void combine(Writer& writer, const std::string& function, const CTensor& y, const CTensor& a,
             const CTensor& b, const Shape& shape);

/// Copies `shape` elements, and converts them where the types differ.
void copy(Writer& writer, const Place& to, const Place& from, const Shape& shape);
void copy(Writer& writer, const CTensor& to, const CTensor& from);

/// The value with its axes in this order, copied only if they are not.
CTensor arranged(Writer& writer, CTensor value, const Shape& order);

/// y = op(x). They may be the same value.
void activate(Writer& writer, const Unary& op, const CTensor& y, const CTensor& x);

/// Applies the taps of each axis: their weighted sum, or the largest. No taps give `empty`.
CTensor resampled(Writer& writer, CTensor x, const std::vector<Taps>& taps, bool largest,
                  double empty);
CTensor gathered(Writer& writer, const CTensor& x, const IndexMaps& maps, double fill = 0);

}  // namespace refcnn::emit

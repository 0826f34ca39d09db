// What TensorFlow's operations mean, for both Keras and TensorFlow Lite.
#pragma once

#include "models/import/algebra.hpp"

namespace refcnn {

/// One item between Python's square brackets.
struct Subscript {
  enum Kind { kRange, kIndex, kNewAxis, kEllipsis };
  Kind kind = kRange;
  std::optional<int64_t> start, stop;
  int64_t step = 1;
};

Value subscripted(Algebra& math, Value x, const std::vector<Subscript>& items);

/// Cuts `x` into parts of these sizes, of which one may be -1 for the rest.
std::vector<Value> split_by_sizes(Algebra& math, const Value& x, int64_t axis, Shape sizes);
std::vector<Value> split_evenly(Algebra& math, const Value& x, int64_t axis, int64_t parts);
Value stacked(Algebra& math, std::vector<Value> parts, int64_t axis);

/// `amounts` has a pair for each axis: before and after.
Pad pad_by_pairs(const Shape& amounts, int64_t rank);
/// Mirrors the borders, with the outermost cell twice.
Value padded_symmetrically(Algebra& math, Value x, const Pad& amounts);

/// These two take channels last.
Value depth_to_space(Algebra& math, const Value& x, int64_t block);
Value space_to_depth(Algebra& math, const Value& x, int64_t block);

Resize tensorflow_resize(Resize::Mode mode, Shape size, bool align_corners,
                         bool half_pixel_centers);

/// The padding of a transposed convolution that leads from the spatial sizes `from` to `to`.
Shape transposed_padding(const ConvTranspose& op, const Shape& from, const Shape& to, bool same);

/// A channels-last shape in the graph's order.
Shape channels_first_shape(Shape shape);

/// Axis i of the result is axis `order[i]` of the weights.
Weight reordered_weight(Algebra& math, const Tensor& weights, const Shape& order);

/// x where it is positive, and elsewhere x times constant `slopes`, which broadcast.
Value sloped_below_zero(Algebra& math, const Value& x, const Value& slopes);

/// Gives `result` the name of the layer that made it. A layer that made no node since `first`
/// gets an identity, so that it can still be asked for.
Value named_layer(Algebra& math, Value result, NodeId first, const std::string& name);

}  // namespace refcnn

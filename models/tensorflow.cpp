#include "models/tensorflow.hpp"

#include <algorithm>

#include <utility>
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "graph/shapes.hpp"

namespace refcnn {
namespace {

Value sliced_by(Algebra& math, const Value& x, int64_t axis, const Subscript& item) {
  if (item.kind == Subscript::kIndex) {
    const int64_t size = x.size(axis), index = item.start.value_or(0);
    if (index < -size || index >= size) fail("index {} lies outside an axis of {}", index, size);
    return math.slice(x, axis, (index + size) % size, (index + size) % size + 1);
  }
  if (item.start.value_or(0) == 0 && !item.stop && item.step == 1) return x;
  const bool forwards = item.step > 0;
  return math.apply(Slice{axis, item.start.value_or(forwards ? 0 : Slice::kEnd),
                          item.stop.value_or(forwards ? Slice::kEnd : -Slice::kEnd), item.step},
                    {x});
}

void require_block(const Value& x, int64_t block) {
  if (x.rank() != 4) fail("its input is {}, but must have 4 axes", shape_text(x.shape));
  if (block < 1 || block > 1 << 15) fail("the block size {} is out of range", block);
}

}  // namespace

Value subscripted(Algebra& math, Value x, const std::vector<Subscript>& items) {
  const int64_t unnamed =
      x.rank() - std::count_if(items.begin(), items.end(), [](const Subscript& item) {
        return item.kind == Subscript::kRange || item.kind == Subscript::kIndex;
      });
  if (unnamed < 0) fail("it has more subscripts than {} has axes", shape_text(x.shape));
  Shape shape;
  int64_t axis = 0;
  for (const Subscript& item : items) {
    if (item.kind == Subscript::kNewAxis) {
      shape.push_back(1);
    } else if (item.kind == Subscript::kEllipsis) {
      for (int64_t i = 0; i < unnamed; ++i) shape.push_back(x.size(axis++));
    } else {
      x = sliced_by(math, x, axis, item);
      if (item.kind == Subscript::kRange) shape.push_back(x.size(axis));
      ++axis;
    }
  }
  shape.insert(shape.end(), x.shape.begin() + axis, x.shape.end());
  return shape == x.shape ? x : math.reshape(x, shape);
}

std::vector<Value> split_by_sizes(Algebra& math, const Value& x, int64_t axis, Shape sizes) {
  int64_t rest = x.size(axis);
  for (const int64_t size : sizes) {
    if (size < -1 || size > rest)
      fail("a part of {} does not fit an axis of {}", size, x.size(axis));
    rest -= std::max<int64_t>(size, 0);
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    if (size == -1) size = std::exchange(rest, 0);
    parts.push_back(math.slice(x, axis, start, start + size));
    start += size;
  }
  if (rest != 0) fail("its parts do not add up to an axis of {}", x.size(axis));
  return parts;
}

std::vector<Value> split_evenly(Algebra& math, const Value& x, int64_t axis, int64_t parts) {
  if (parts < 1 || parts > x.size(axis) || x.size(axis) % parts != 0) {
    fail("an axis of {} does not divide into {} parts", x.size(axis), parts);
  }
  math.spend(parts);
  return split_by_sizes(math, x, axis, Shape(parts, x.size(axis) / parts));
}

Value stacked(Algebra& math, std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = math.reshape(part, Algebra::unsqueezed(part.shape, {axis}));
  return math.concat(std::move(parts), axis);
}

Pad pad_by_pairs(const Shape& amounts, int64_t rank) {
  if (std::ssize(amounts) != 2 * rank) fail("it has {} amounts for {} axes", amounts.size(), rank);
  Pad pad;
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (amounts[i] < 0) fail("an amount is {}, but must not be negative", amounts[i]);
    (i % 2 == 0 ? pad.before : pad.after).push_back(amounts[i]);
  }
  return pad;
}

Value padded_symmetrically(Algebra& math, Value x, const Pad& amounts) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.size(axis), before = amounts.before[axis], after = amounts.after[axis];
    if (before == 0 && after == 0) continue;
    if (std::max(before, after) > size) fail("it mirrors more than an axis of {} holds", size);
    math.spend(before + size + after);
    Shape indices;
    for (int64_t i = -before; i < size + after; ++i)
      indices.push_back(i < 0 ? -1 - i : std::min(i, 2 * size - 1 - i));
    x = math.apply(IndexSelect{axis, std::move(indices)}, {x});
  }
  return x;
}

Value depth_to_space(Algebra& math, const Value& x, int64_t block) {
  require_block(x, block);
  const int64_t n = x.size(0), h = x.size(1), w = x.size(2);
  const Value blocks = math.reshape(x, {n, h, w, block, block, -1});
  return math.reshape(math.transpose(blocks, 2, 3), {n, h * block, w * block, -1});
}

Value space_to_depth(Algebra& math, const Value& x, int64_t block) {
  require_block(x, block);
  const int64_t n = x.size(0), h = x.size(1) / block, w = x.size(2) / block;
  const Value blocks = math.reshape(x, {n, h, block, w, block, x.size(3)});
  return math.reshape(math.transpose(blocks, 2, 3), {n, h, w, -1});
}

Resize tensorflow_resize(Resize::Mode mode, Shape size, bool align_corners,
                         bool half_pixel_centers) {
  if (align_corners && half_pixel_centers) fail("it has both align_corners and half_pixel_centers");
  Resize op{.size = std::move(size), .mode = mode};
  if (align_corners) op.coordinates = Resize::Coordinates::kAlignCorners;
  if (half_pixel_centers) op.coordinates = Resize::Coordinates::kHalfPixel;
  if (mode == Resize::Mode::kNearest && (align_corners || half_pixel_centers))
    op.rounding = Resize::Rounding::kHalfUp;
  return op;
}

Shape transposed_padding(const ConvTranspose& op, const Shape& from, const Shape& to, bool same) {
  const Shape kernel = kernel_of(op.weight);
  const size_t axes = kernel.size();
  if (from.size() != axes || to.size() != axes)
    fail("its sizes do not fit a kernel of {}", shape_text(kernel));
  Shape padding(2 * axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t stride = op.stride[axis], span = (kernel[axis] - 1) * op.dilation[axis] + 1;
    // It is the gradient of a convolution, which must lead back from the output to the input.
    if (to[axis] < 1 || to[axis] > 1 << 30 ||
        ceil_div(same ? to[axis] : to[axis] - span + 1, stride) != from[axis]) {
      fail("an output of {} does not fit an input of {}", shape_text(to), shape_text(from));
    }
    const int64_t excess = (from[axis] - 1) * stride + span - to[axis];
    padding[axis] = std::max<int64_t>(excess, 0) / 2;
    padding[axis + axes] = excess - padding[axis];
  }
  return padding;
}

Shape channels_first_shape(Shape shape) {
  if (shape.size() > 2) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
  return shape;
}

Weight reordered_weight(Algebra& math, const Tensor& weights, const Shape& order) {
  if (weights.rank() != std::ssize(order) || weights.size() == 0) {
    fail("its weights are {}, but must have {} axes", shape_text(weights.shape()), order.size());
  }
  math.spend(weights.size());
  return {permuted(weights, order)};
}

Value sloped_below_zero(Algebra& math, const Value& x, const Value& slopes) {
  const bool by_channel =
      slopes.rank() > 0 && slopes.size() == slopes.size(-1) && slopes.size() == x.size(-1);
  if (slopes.is_constant() && slopes.rank() <= x.rank() && x.rank() > 1 &&
      (by_channel || slopes.size() == 1)) {
    return math.apply_channels_last(PRelu{{slopes.weight().tensor.reshaped({slopes.size()})}}, x);
  }
  return math.where(math.compare(Compare::kLess, x, Value::whole(0)), math.mul(x, slopes), x);
}

Value named_layer(Algebra& math, Value result, NodeId first, const std::string& name) {
  if (result.is_constant()) return result;
  if (result.node < first) result = math.unary(Unary::kIdentity, result);
  math.name(result.node, name, true);
  return result;
}

}  // namespace refcnn

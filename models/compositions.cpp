#include "models/compositions.hpp"

#include "core/fail.hpp"
#include "graph/geometry.hpp"
#include "graph/shapes.hpp"

namespace refcnn {
namespace {

void require_blocks(const Shape& input, int64_t factor) {
  if (input.size() != 4) fail("the input is {}, but must have 4 axes", shape_text(input));
  if (factor < 1 || factor > 1 << 15) fail("the factor {} is out of range", factor);
}

int64_t divided(int64_t size, int64_t divisor, std::string_view what) {
  if (divisor < 1 || size % divisor != 0) fail("{} {} do not divide by {}", size, what, divisor);
  return size / divisor;
}

}  // namespace

Shuffle pixel_shuffle(const Shape& input, int64_t factor, BlockOrder order) {
  require_blocks(input, factor);
  const int64_t n = input[0], c = divided(input[1], factor * factor, "channels");
  const int64_t h = input[2], w = input[3];
  const Reshape joined = reshape_to({n, c, h * factor, w * factor});
  if (order == BlockOrder::kOffsetsLast) {
    return {reshape_to({n, c, factor, factor, h, w}), Permute{{0, 1, 4, 2, 5, 3}}, joined};
  }
  return {reshape_to({n, factor, factor, c, h, w}), Permute{{0, 3, 4, 1, 5, 2}}, joined};
}

Shuffle pixel_unshuffle(const Shape& input, int64_t factor, BlockOrder order) {
  require_blocks(input, factor);
  const int64_t n = input[0], c = input[1];
  const int64_t h = divided(input[2], factor, "rows"), w = divided(input[3], factor, "columns");
  const bool last = order == BlockOrder::kOffsetsLast;
  return {reshape_to({n, c, h, factor, w, factor}),
          Permute{last ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4}},
          reshape_to({n, c * factor * factor, h, w})};
}

Shuffle channel_shuffle(const Shape& input, int64_t groups) {
  if (input.size() < 2) fail("the input is {}, which has no channel axis", shape_text(input));
  Shape split = {input[0], groups, divided(input[1], groups, "channels")};
  Shape order = {0, 2, 1};
  for (size_t axis = 2; axis < input.size(); ++axis) {
    order.push_back(std::ssize(split));
    split.push_back(input[axis]);
  }
  return {reshape_to(split), Permute{order}, reshape_to(input)};
}

Shape kernel_of(const Weight& weight) {
  const Shape& shape = weight.tensor.shape();
  if (shape.size() < 3) fail("the weight is {}, which has no kernel", shape_text(shape));
  return {shape.begin() + 2, shape.end()};
}

Shape per_spatial_axis(const Shape& values, const Shape& input, std::string_view name) {
  if (input.size() < 3) fail("the input is {}, which has no spatial axes", shape_text(input));
  const size_t axes = input.size() - 2;
  if (values.size() > 1 && values.size() != axes) {
    fail("{} has {} values for {} spatial axes", name, values.size(), axes);
  }
  for (const int64_t value : values) {
    if (value < 1 || value > 1 << 24) fail("{} is {}, which is out of range", name, value);
  }
  return values.size() > 1 ? values : Shape(axes, values.empty() ? 1 : values[0]);
}

Shape padding_for_same_size(const Shape& input, const Shape& kernel, const Shape& stride,
                            const Shape& dilation, bool extra_first) {
  return same_padding(input, per_spatial_axis(kernel, input, "the kernel"),
                      per_spatial_axis(stride, input, "stride"),
                      per_spatial_axis(dilation, input, "dilation"), extra_first);
}

Unary clamp_between(double low, double high) {
  if (low == 0 && high == 6) return make_unary(Unary::kRelu6);
  if (low == 0 && high == std::numeric_limits<double>::infinity()) return make_unary(Unary::kRelu);
  return {Unary::kClamp, low, high};
}

Resize torch_resize(std::string_view mode, bool align_corners, bool antialias) {
  Resize op;
  if (mode == "nearest" || mode == "nearest-exact") {
    if (align_corners || antialias) fail("'{}' takes neither align_corners nor antialias", mode);
    if (mode == "nearest") return op;
    op.rounding = Resize::Rounding::kHalfUp;
  } else if (mode == "linear" || mode == "bilinear" || mode == "trilinear") {
    op.mode = Resize::Mode::kLinear;
  } else if (mode == "bicubic") {
    op.mode = Resize::Mode::kCubic;
  } else {
    fail("the mode '{}' is none of nearest, nearest-exact, linear, bilinear, trilinear and bicubic",
         mode);
  }
  // PyTorch then centres its filter by a rule that is none of the graph's.
  if (align_corners && antialias) fail("antialias is not supported together with align_corners");
  op.coordinates =
      align_corners ? Resize::Coordinates::kAlignCorners : Resize::Coordinates::kHalfPixel;
  op.antialias = op.exclude_outside = antialias;
  if (antialias) op.cubic_coefficient = -0.5;
  return op;
}

void follow_torch_shortcuts(Resize& op, const Shape& input) {
  if (op.scale_factor.empty()) return;
  Op resolved = op;
  const Shape output = resolve(resolved, {input});
  op = std::get<Resize>(resolved);
  // The kernel that PyTorch takes for small pictures is the only nearest one with shortcuts.
  constexpr int64_t kSmallPicture = 128;
  const bool nearest = op.mode == Resize::Mode::kNearest &&
                       op.rounding == Resize::Rounding::kFloor && output.size() == 4 &&
                       output[2] + output[3] <= kSmallPicture;
  const bool copies = nearest || op.mode == Resize::Mode::kLinear || op.antialias;
  for (size_t i = 0, axis = input.size() - op.scale_factor.size(); axis < input.size();
       ++i, ++axis) {
    if (copies && output[axis] == input[axis]) op.scale_factor[i] = 1;
    if (nearest && output[axis] == 2 * input[axis]) op.scale_factor[i] = 2;
  }
}

}  // namespace refcnn

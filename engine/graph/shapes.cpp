#include "graph/shapes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "graph/geometry.hpp"

namespace refcnn {
namespace {

using Shapes = std::vector<Shape>;

// Keeps every product of an attribute and a size far from overflow.
constexpr int64_t kLargestAttribute = int64_t{1} << 24;

const Shape& only(const Shapes& inputs, size_t least_rank = 0) {
  if (inputs[0].size() < least_rank) {
    fail("its input is {}, but must have at least {} axes", shape_text(inputs[0]), least_rank);
  }
  return inputs[0];
}

size_t spatial_rank(const Shape& input) {
  if (input.size() < 3 || input.size() > 5) {
    fail("its input is {}, but must be batch x channels x one to three spatial axes",
         shape_text(input));
  }
  return input.size() - 2;
}

void require_range(std::string_view name, const Shape& values, int64_t least) {
  for (const int64_t value : values) {
    if (value < least || value > kLargestAttribute) {
      fail("{} is {}, but must lie between {} and {}", name, value, least, kLargestAttribute);
    }
  }
}

void complete(std::string_view name, Shape& values, size_t count, int64_t fallback, int64_t least) {
  if (values.empty()) values = {fallback};
  if (values.size() == 1) values = Shape(count, values[0]);
  if (values.size() != count) fail("{} has {} values, but needs {}", name, values.size(), count);
  require_range(name, values, least);
}

template <class WindowOp>
void complete_window(WindowOp& op, size_t axes, int64_t least_padding) {
  complete("stride", op.stride, axes, 1, 1);
  complete("dilation", op.dilation, axes, 1, 1);
  if (op.padding.size() == axes) {
    const Shape starts = op.padding;
    op.padding.insert(op.padding.end(), starts.begin(), starts.end());
  }
  complete("padding", op.padding, 2 * axes, 0, least_padding);
}

/// How far a window can move along a spatial axis of the padded input.
template <class WindowOp>
int64_t window_travel(const WindowOp& op, const Shape& input, size_t axis, int64_t kernel) {
  const int64_t padded = input[axis + 2] + op.padding[axis] + op.padding[axis + op.stride.size()];
  return padded - ((kernel - 1) * op.dilation[axis] + 1);
}

std::string label(std::string_view field, const Weight& weight) {
  return weight.key.empty() ? fmt::format("its {}", field) : fmt::format("'{}'", weight.key);
}

const Shape& required(const Weight& weight, size_t rank, const Shape& input) {
  if (!weight) fail("it has no weight");
  const Shape& shape = weight.tensor.shape();
  if (shape.size() != rank) {
    fail("{} is {}, but an input of {} needs {} axes", label("weight", weight), shape_text(shape),
         shape_text(input), rank);
  }
  return shape;
}

/// An optional weight that is a list of `count` values, whatever axes of size 1 it has.
void require_list(std::string_view field, const Weight& weight, int64_t count) {
  const Shape& shape = weight.tensor.shape();
  const int64_t longest = shape.empty() ? 1 : *std::max_element(shape.begin(), shape.end());
  if (weight && (weight.tensor.size() != count || longest != count)) {
    fail("{} is {}, but must be {}", label(field, weight), shape_text(shape), count);
  }
}

void require_eps(double eps) {
  if (!(eps >= 0 && std::isfinite(eps))) fail("eps is {}, but must be 0 or more", eps);
}

void require_paddable(PadMode mode, int64_t amount, int64_t size) {
  const int64_t most = mode == PadMode::kReflect ? size - 1 : size;
  if ((mode == PadMode::kReflect || mode == PadMode::kCircular) && amount > most) {
    fail("{} padding of {} is too much for an axis of {}", names_of(mode)[size_t(mode)], amount,
         size);
  }
}

Shape shape_of(Input& op, const Shapes& /*inputs*/) { return op.shape; }

Shape shape_of(Constant& op, const Shapes& /*inputs*/) {
  Tensor& tensor = op.value.tensor;
  if (!is_floating(op.dtype) && tensor.dtype() != op.dtype) {
    const Tensor converted = integer_tensor(op.dtype, tensor.shape(), tensor.to_vector<int64_t>());
    if (converted.to_vector<double>() != tensor.to_vector<double>()) {
      fail("its values are not all of type {}", dtype_name(op.dtype));
    }
    op.value = {converted};
  }
  return tensor.shape();
}

Shape shape_of(Conv& op, const Shapes& inputs) {
  const Shape& input = only(inputs);
  const size_t axes = spatial_rank(input);
  const Shape& weight = required(op.weight, input.size(), input);
  complete_window(op, axes, 0);
  require_range("groups", {op.groups}, 1);
  if (weight[1] * op.groups != input[1] || weight[0] % op.groups != 0) {
    fail("{} is {}, which does not fit an input of {} channels with groups = {}",
         label("weight", op.weight), shape_text(weight), input[1], op.groups);
  }
  require_list("bias", op.bias, weight[0]);
  Shape output = {input[0], weight[0]};
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t travel = window_travel(op, input, axis, weight[axis + 2]);
    if (travel < 0) fail("its input, {}, is smaller than its kernel", shape_text(input));
    require_paddable(op.padding_mode, std::max(op.padding[axis], op.padding[axis + axes]),
                     input[axis + 2]);
    output.push_back(travel / op.stride[axis] + 1);
  }
  return output;
}

Shape shape_of(ConvTranspose& op, const Shapes& inputs) {
  const Shape& input = only(inputs);
  const size_t axes = spatial_rank(input);
  const Shape& weight = required(op.weight, input.size(), input);
  complete_window(op, axes, -kLargestAttribute);
  complete("output_padding", op.output_padding, axes, 0, 0);
  require_range("groups", {op.groups}, 1);
  if (weight[0] != input[1] || weight[0] % op.groups != 0) {
    fail("{} is {}, which does not fit an input of {} channels with groups = {}",
         label("weight", op.weight), shape_text(weight), input[1], op.groups);
  }
  Shape output = {input[0], weight[1] * op.groups};
  require_list("bias", op.bias, output[1]);
  for (size_t axis = 0; axis < axes; ++axis) {
    output.push_back((input[axis + 2] - 1) * op.stride[axis] +
                     (weight[axis + 2] - 1) * op.dilation[axis] + 1 + op.output_padding[axis] -
                     op.padding[axis] - op.padding[axis + axes]);
  }
  return output;
}

Shape shape_of(Linear& op, const Shapes& inputs) {
  Shape shape = only(inputs, 1);
  const Shape& weight = required(op.weight, 2, shape);
  if (weight[1] != shape.back()) {
    fail("{} is {}, which takes {} features, but its input is {}", label("weight", op.weight),
         shape_text(weight), weight[1], shape_text(shape));
  }
  require_list("bias", op.bias, weight[0]);
  shape.back() = weight[0];
  return shape;
}

Shape shape_of(MatMul& /*op*/, const Shapes& inputs) {
  const Shape& a = inputs[0];
  const Shape& b = inputs[1];
  if (a.size() < 2 || b.size() < 2 || a.back() != b[b.size() - 2]) {
    fail("cannot multiply {} by {}", shape_text(a), shape_text(b));
  }
  Shape shape = broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  return shape;
}

Shape shape_of(BatchNorm& op, const Shapes& inputs) {
  const Shape& input = only(inputs, 2);
  if (!op.running_mean || !op.running_var) fail("it needs a running_mean and a running_var");
  require_list("weight", op.weight, input[1]);
  require_list("bias", op.bias, input[1]);
  require_list("running_mean", op.running_mean, input[1]);
  require_list("running_var", op.running_var, input[1]);
  require_eps(op.eps);
  return input;
}

Shape shape_of(GroupNorm& op, const Shapes& inputs) {
  const Shape& input = only(inputs, 2);
  if (op.num_groups < 1 || input[1] % op.num_groups != 0) {
    fail("num_groups is {}, but must divide the {} channels", op.num_groups, input[1]);
  }
  require_list("weight", op.weight, input[1]);
  require_list("bias", op.bias, input[1]);
  require_eps(op.eps);
  return input;
}

Shape shape_of(LayerNorm& op, const Shapes& inputs) {
  const Shape& input = only(inputs, 1);
  op.dim = resolve_axis(op.dim, input.size());
  const Shape normalized(input.begin() + op.dim, input.end());
  for (const Weight* weight : {&op.weight, &op.bias}) {
    if (*weight && weight->tensor.shape() != normalized) {
      require_list(weight == &op.bias ? "bias" : "weight", *weight, element_count(normalized));
    }
  }
  require_eps(op.eps);
  return input;
}

Shape shape_of(PRelu& op, const Shapes& inputs) {
  if (!op.weight) fail("it has no weight");
  if (op.weight.tensor.size() != 1) require_list("weight", op.weight, only(inputs, 2)[1]);
  return only(inputs);
}

Shape shape_of(Unary& op, const Shapes& inputs) {
  if (std::isnan(op.alpha) || std::isnan(op.beta)) fail("an attribute is NaN");
  return only(inputs);
}

template <class T>
requires(T::kTraits.role == Role::kElementwise) Shape shape_of(T& /*op*/, const Shapes& inputs) {
  return std::accumulate(inputs.begin(), inputs.end(), Shape(), broadcast);
}

Shape shape_of(Pool& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  const size_t axes = spatial_rank(shape);
  if (op.kernel_size.empty()) fail("it needs a kernel_size");
  complete("kernel_size", op.kernel_size, axes, 1, 1);
  if (op.stride.empty()) op.stride = op.kernel_size;
  complete_window(op, axes, 0);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t stride = op.stride[axis];
    const int64_t travel =
        window_travel(op, inputs[0], axis, op.kernel_size[axis]) + (op.ceil_mode ? stride - 1 : 0);
    if (travel < 0) fail("its input, {}, is smaller than its kernel", shape_text(inputs[0]));
    int64_t size = travel / stride + 1;
    // Rounding up never adds a window that starts in the far padding.
    if (op.ceil_mode && (size - 1) * stride >= shape[axis + 2] + op.padding[axis]) --size;
    shape[axis + 2] = size;
  }
  return shape;
}

Shape shape_of(AdaptivePool& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  if (op.output_size.empty()) fail("it needs an output_size");
  complete("output_size", op.output_size, spatial_rank(shape), 1, 1);
  std::copy(op.output_size.begin(), op.output_size.end(), shape.begin() + 2);
  return shape;
}

Shape shape_of(Resize& op, const Shapes& inputs) {
  Shape shape = only(inputs, 1);
  if (op.size.empty() == op.scale_factor.empty()) fail("it needs either size or scale_factor");
  const size_t axes = shape.size() > 2 ? shape.size() - 2 : shape.size();
  if (op.size.size() == 1) op.size = Shape(axes, op.size[0]);
  if (op.scale_factor.size() == 1) op.scale_factor = std::vector(axes, op.scale_factor[0]);
  const size_t count = op.size.size() + op.scale_factor.size();
  if (count != axes && count != shape.size()) {
    fail("it gives {} sizes or scales for an input of {}", count, shape_text(shape));
  }
  require_range("size", op.size, 1);
  std::copy(op.size.begin(), op.size.end(), shape.end() - std::ssize(op.size));
  for (size_t i = 0; i < op.scale_factor.size(); ++i) {
    const double scale = op.scale_factor[i];
    if (!(scale > 0 && scale <= kLargestAttribute)) fail("scale_factor is {}", scale);
    int64_t& size = shape[shape.size() - count + i];
    const bool in_float32 = op.arithmetic == Resize::Arithmetic::kOnnx;
    size = static_cast<int64_t>(in_float32 ? float(size) * float(scale) : double(size) * scale);
  }
  return shape;
}

Shape shape_of(Reduce& op, const Shapes& inputs) {
  const Shape& input = only(inputs);
  if (op.dim.empty()) {
    op.dim.resize(input.size());
    std::iota(op.dim.begin(), op.dim.end(), 0);
  }
  for (int64_t& axis : op.dim) axis = resolve_axis(axis, input.size());
  std::sort(op.dim.begin(), op.dim.end());
  if (std::adjacent_find(op.dim.begin(), op.dim.end()) != op.dim.end()) fail("dim repeats an axis");
  Shape shape;
  for (int64_t axis = 0; axis < std::ssize(input); ++axis) {
    const bool reduced = std::binary_search(op.dim.begin(), op.dim.end(), axis);
    if (!reduced || op.keepdim) shape.push_back(reduced ? 1 : input[axis]);
  }
  return shape;
}

Shape shape_of(Lookup& /*op*/, const Shapes& inputs) { return inputs[0]; }

Shape shape_of(ArgMax& op, const Shapes& inputs) {
  op.dim = resolve_axis(op.dim, only(inputs).size());
  Reduce reduce{.dim = {op.dim}, .keepdim = op.keepdim};
  return shape_of(reduce, inputs);
}

Shape shape_of(Softmax& op, const Shapes& inputs) {
  op.dim = resolve_axis(op.dim, only(inputs).size());
  return inputs[0];
}

Shape shape_of(Concat& op, const Shapes& inputs) {
  op.dim = resolve_axis(op.dim, inputs[0].size());
  Shape shape = inputs[0];
  int64_t total = 0;
  for (const Shape& input : inputs) {
    if (input.size() == shape.size()) shape[op.dim] = input[op.dim];
    if (input != shape) {
      fail("cannot join {} and {} along axis {}", shape_text(inputs[0]), shape_text(input), op.dim);
    }
    total += input[op.dim];
  }
  shape[op.dim] = total;
  return shape;
}

Shape shape_of(Slice& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  op.dim = resolve_axis(op.dim, shape.size());
  if (op.step == 0) fail("step is 0");
  require_range("step", {op.step}, -kLargestAttribute);
  shape[op.dim] = slice_range(op, shape[op.dim]).second;
  return shape;
}

Shape shape_of(IndexSelect& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  op.dim = resolve_axis(op.dim, shape.size());
  for (const int64_t index : op.indices) {
    if (index < -shape[op.dim] || index >= shape[op.dim]) {
      fail("index {} lies outside an axis of {}", index, shape[op.dim]);
    }
  }
  shape[op.dim] = std::ssize(op.indices);
  return shape;
}

Shape shape_of(Pad& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  for (Shape* amounts : {&op.before, &op.after}) {
    if (amounts->size() > shape.size()) fail("it pads more axes than {} has", shape_text(shape));
    amounts->insert(amounts->begin(), shape.size() - amounts->size(), 0);
    require_range("the padding", *amounts, -kLargestAttribute);
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] + std::min<int64_t>(op.before[axis], 0) + std::min<int64_t>(op.after[axis], 0) <
        1) {
      fail("it crops away all of axis {} of {}", axis, shape_text(inputs[0]));
    }
    shape[axis] += op.before[axis] + op.after[axis];
  }
  return shape;
}

Shape shape_of(Repeat& op, const Shapes& inputs) {
  Shape shape = only(inputs);
  complete("repeats", op.repeats, shape.size(), 1, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= op.repeats[axis];
  return shape;
}

Shape flattened(Reshape& op, Shape shape) {
  if (shape.empty()) shape = {1};
  op.start_dim = resolve_axis(op.start_dim, shape.size());
  op.end_dim = resolve_axis(op.end_dim, shape.size());
  if (op.start_dim > op.end_dim) fail("start_dim comes after end_dim");
  shape[op.end_dim] = element_count(shape, op.start_dim, op.end_dim + 1);
  shape.erase(shape.begin() + op.start_dim, shape.begin() + op.end_dim);
  return shape;
}

Shape shape_of(Reshape& op, const Shapes& inputs) {
  const Shape& input = only(inputs);
  if (op.kind == Reshape::kFlatten) return flattened(op, input);
  Shape shape = op.shape;
  for (size_t axis = 0; axis < std::min(shape.size(), input.size()); ++axis) {
    if (shape[axis] == 0) shape[axis] = input[axis];
  }
  if (const auto rest = std::find(shape.begin(), shape.end(), -1); rest != shape.end()) {
    *rest = 1;
    *rest = element_count(input) / std::max<int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != element_count(input)) {
    fail("cannot reshape {} to {}", shape_text(input), shape_text(op.shape));
  }
  return shape;
}

Shape shape_of(Permute& op, const Shapes& inputs) {
  const Shape& input = only(inputs);
  Shape shape;
  for (int64_t& axis : op.dims) shape.push_back(input[axis = resolve_axis(axis, input.size())]);
  Shape all(input.size());
  std::iota(all.begin(), all.end(), 0);
  if (!std::is_permutation(op.dims.begin(), op.dims.end(), all.begin(), all.end())) {
    fail("dims must name each axis of {} once", shape_text(input));
  }
  return shape;
}

}  // namespace

Shape resolve(Op& op, const std::vector<Shape>& inputs) {
  const int wanted = traits_of(op).inputs;
  if (wanted == Traits::kAnyNumber && inputs.empty()) fail("it has no inputs");
  if (wanted != Traits::kAnyNumber && wanted != std::ssize(inputs)) {
    fail("it takes {} input{}, but has {}", wanted, wanted == 1 ? "" : "s", inputs.size());
  }
  return std::visit([&](auto& known) { return shape_of(known, inputs); }, op);
}

int64_t resolve_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + count : axis;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast(b, a);
  Shape shape = a;
  for (size_t axis = 0; axis < b.size(); ++axis) {
    int64_t& size = shape[axis + a.size() - b.size()];
    if (size != 1 && b[axis] != 1 && b[axis] != size) {
      fail("the shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
    }
    if (size == 1) size = b[axis];
  }
  return shape;
}

}  // namespace refcnn

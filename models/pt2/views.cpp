// ATen's operators whose results share memory with their argument.
#include <algorithm>
#include <numeric>

#include "graph/shapes.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

using Tensors = std::vector<TensorId>;

TensorId base(AtenCall& call) { return call.state.tensor_of(call.at(0)); }
Tensors same(AtenCall& call) { return {base(call)}; }
Tensors viewed(AtenCall& call, Op op) {
  return {call.state.memory.view(base(call), std::move(op))};
}

bool base_is_contiguous(AtenCall& call) {
  const FxTensor* recorded = call.state.recorded(call.at(0).text);
  return recorded != nullptr && recorded->contiguous;
}

/// reshape and flatten copy where the strides allow no view.
Tensors viewed_if_possible(AtenCall& call, Op op) {
  return {call.state.memory.view(base(call), std::move(op), base_is_contiguous(call))};
}

Reshape target_shape(AtenCall& call) {
  const Shape shape =
      call.has("other") ? call["other"].shape : call.integers(call.has("shape") ? "shape" : "size");
  if (std::count(shape.begin(), shape.end(), 0) > 0) fail("its output would be empty");
  return reshape_to(shape);
}

Tensors view(AtenCall& call) {
  if (call.has("dtype")) fail("reading a tensor's bits as another type is not supported");
  return viewed(call, target_shape(call));
}

Tensors reshape(AtenCall& call) { return viewed_if_possible(call, target_shape(call)); }

Tensors flatten(AtenCall& call) {
  return viewed_if_possible(
      call,
      Reshape{Reshape::kFlatten, {}, call.integer("start_dim", 0), call.integer("end_dim", -1)});
}

Tensors unflatten(AtenCall& call) {
  Shape shape = call.self().shape;
  const Shape sizes = call.integers("sizes");
  const auto axis = shape.erase(shape.begin() + resolve_axis(call.integer("dim"), shape.size()));
  shape.insert(axis, sizes.begin(), sizes.end());
  return viewed(call, reshape_to(shape));
}

Tensors squeeze(AtenCall& call) {
  const auto axes = call.has("dim") ? std::optional(call.integers("dim")) : std::nullopt;
  return viewed(call, reshape_to(Algebra::squeezed(call.self().shape, axes)));
}

Tensors unsqueeze(AtenCall& call) {
  return viewed(call, reshape_to(Algebra::unsqueezed(call.self().shape, {call.integer("dim")})));
}

/// Only where it restates the strides of axes of size 1, as decompositions do.
Tensors as_strided(AtenCall& call) {
  const Shape shape = call.integers("size"), strides = call.integers("stride");
  bool plain = base_is_contiguous(call) && strides.size() == shape.size() &&
               element_count(shape) == call.self().size() &&
               call.state.memory.owner(base(call)) == base(call);
  for (size_t axis = 0; plain && axis < shape.size(); ++axis) {
    plain = shape[axis] == 1 || strides[axis] == strides_of(shape)[axis];
  }
  if (!plain || call.integer("storage_offset", 0) != 0) fail("it is supported only as a reshape");
  return viewed(call, reshape_to(shape));
}

Tensors swapped(AtenCall& call, int64_t a, int64_t b) {
  return viewed(call, Permute{Algebra::swapped_axes(call.self().shape, a, b)});
}

Tensors transpose(AtenCall& call) {
  return swapped(call, call.operand(1).integer(), call.operand(2).integer());
}

Tensors reverse_axes(AtenCall& call) {
  Shape order(call.self().shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return viewed(call, Permute{order});
}

Tensors move_axis(AtenCall& call) {
  Shape order(call.self().shape.size());
  std::iota(order.begin(), order.end(), 0);
  const int64_t from = resolve_axis(call.integer("source"), order.size());
  const int64_t to = resolve_axis(call.integer("destination"), order.size());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return viewed(call, Permute{order});
}

Tensors slice(AtenCall& call) {
  const Slice op{call.integer("dim", 0), call.integer("start", 0), call.integer("end", Slice::kEnd),
                 call.integer("step", 1)};
  return op.start == 0 && op.end == Slice::kEnd && op.step == 1 ? same(call) : viewed(call, op);
}

Tensors narrow(AtenCall& call) {
  const int64_t axis = call.integer("dim"), size = call.self().size(axis);
  const int64_t start = resolve_axis(call.integer("start"), size);
  return viewed(call,
                Slice{axis, start, start + std::clamp<int64_t>(call.integer("length"), 0, size)});
}

TensorId selected(AtenCall& call, int64_t axis, int64_t index) {
  Memory& memory = call.state.memory;
  const int64_t size = call.self().size(axis);
  if (index < -size || index >= size) fail("index {} lies outside an axis of {}", index, size);
  const TensorId row =
      memory.view(base(call), Slice{axis, index, index == -1 ? Slice::kEnd : index + 1});
  return memory.view(row, reshape_to(Algebra::squeezed(memory.read(row).shape, Shape{axis})));
}

/// The number of results is in the file, which bounds the work.
Tensors unbind(AtenCall& call) {
  const int64_t axis = call.integer("dim", 0);
  if (call.self().size(axis) != std::ssize(call.node.outputs))
    fail("the axis is not the exported size");
  Tensors rows;
  for (int64_t i = 0; i < std::ssize(call.node.outputs); ++i)
    rows.push_back(selected(call, axis, i));
  return rows;
}

/// split, chunk and tensor_split.
Tensors split(AtenCall& call) {
  const int64_t axis = call.integer("dim", 0), size = call.self().size(axis);
  const int64_t parts = std::ssize(call.node.outputs);
  const FxArgument& how = call.at(1);
  const bool listed = how.kind == FxArgument::kList;
  const Shape numbers = call.integers(call.node.arguments[1].first);
  const bool uneven = call.node.op == "tensor_split";
  if (listed ? std::ssize(numbers) + (uneven ? 1 : 0) != parts
             : numbers.empty() || numbers[0] < 1 || numbers[0] > 1LL << 40) {
    fail("its sizes do not fit its {} results", parts);
  }
  Tensors pieces;
  int64_t start = 0;
  for (int64_t i = 0; i < parts; ++i) {
    int64_t length = listed && i + 1 == parts && uneven ? size : numbers[listed ? i : 0];
    if (call.node.op == "chunk") length = ceil_div(size, length);
    if (uneven && !listed) length = size / parts + (i < size % parts ? 1 : 0);
    if (uneven && listed)
      length = (length < 0 ? std::max<int64_t>(length + size, 0) : length) - start;
    if (length < 0) fail("a part has a negative size");
    const int64_t end = start + std::min(length, size - start);
    pieces.push_back(call.state.memory.view(base(call), Slice{axis, start, end}));
    start = end;
  }
  if (start != size) fail("its {} parts do not add up to {}", parts, size);
  return pieces;
}

Tensors expand(AtenCall& call) {
  Memory& memory = call.state.memory;
  Shape target = call.has("other") ? call["other"].shape : call.integers("size");
  std::replace(target.begin(), target.end(), -1, 1);
  Shape shape = call.self().shape, repeats = broadcast(shape, target);
  if (repeats == shape) return same(call);
  if (element_count(repeats) == 0) fail("its output would be empty");
  TensorId source = base(call);
  if (repeats.size() > shape.size()) {
    shape.insert(shape.begin(), repeats.size() - shape.size(), 1);
    source = memory.view(source, reshape_to(shape));
  }
  if (repeats == shape) return {source};
  for (size_t axis = 0; axis < shape.size(); ++axis) repeats[axis] /= shape[axis];
  return {memory.view(source, Repeat{repeats})};
}

/// Windows along one axis, whose elements go on a new last axis.
Tensors unfold(AtenCall& call) {
  Memory& memory = call.state.memory;
  Shape shape = call.self().shape;
  const int64_t axis = resolve_axis(call.integer("dimension"), shape.size());
  const Value positions =
      window_positions(call.math, shape[axis], call.integer("size"), call.integer("step"), 1);
  shape.insert(shape.erase(shape.begin() + axis), positions.shape.begin(), positions.shape.end());
  Shape order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  const TensorId picked = memory.view(base(call), IndexSelect{axis, positions.integers()});
  return {memory.view(memory.view(picked, reshape_to(shape)), Permute{order})};
}

/// to, type_as and contiguous give their argument itself where it needs no change.
Tensors convert(AtenCall& call) {
  const FxTensor* before = call.state.recorded(call.at(0).text);
  const FxTensor* after =
      call.node.outputs.empty() ? nullptr : call.state.recorded(call.node.outputs[0]);
  if (before == nullptr || after == nullptr) fail("the type of its tensor is not recorded");
  call.find("other");
  Memory& memory = call.state.memory;
  const bool copies = call.flag("copy") || before->contiguous != after->contiguous;
  if (before->dtype_code != after->dtype_code) return {memory.fresh(converted(call, call.self()))};
  if (copies) return {memory.fresh(call.self())};
  const bool relaid = call.node.op == "contiguous" || call.has("memory_format");
  if (before->contiguous || !relaid) return same(call);
  return {memory.view(base(call), make_unary(Unary::kIdentity), false)};
}

/// Training mode has been refused before any operator runs. A layer keeps the module's name.
Tensors dropout(AtenCall& call) {
  call.find("p");
  call.find("train");
  return viewed(call, make_unary(Unary::kIdentity));
}

Tensors nothing(AtenCall& call) {
  for (size_t i = 0; i < call.node.arguments.size(); ++i) call.at(i);
  return {};
}

Tensors assert_scalar(AtenCall& call) {
  if (call.self().number() == 0)
    fail("the input's size breaks a condition: {}", call.text("assert_msg", ""));
  return nothing(call);
}

}  // namespace

AtenViews aten_views() {
  return {
      {"_assert_scalar", assert_scalar},
      {"_assert_tensor_metadata", nothing},
      {"_unsafe_view", view},
      {"alias", same},
      {"alpha_dropout", dropout},
      {"as_strided", as_strided},
      {"broadcast_to", expand},
      {"chunk", split},
      {"contiguous", convert},
      {"detach", same},
      {"dropout", dropout},
      {"expand", expand},
      {"expand_as", expand},
      {"feature_alpha_dropout", dropout},
      {"feature_dropout", dropout},
      {"flatten", flatten},
      {"mT", [](AtenCall& call) { return swapped(call, -1, -2); }},
      {"moveaxis", move_axis},
      {"movedim", move_axis},
      {"narrow", narrow},
      {"native_dropout", dropout},
      {"numpy_T", reverse_axes},
      {"permute", [](AtenCall& call) { return viewed(call, Permute{call.integers("dims")}); }},
      {"reshape", reshape},
      {"reshape_as", reshape},
      {"select",
       [](AtenCall& call) {
         return Tensors{selected(call, call.integer("dim"), call.integer("index"))};
       }},
      {"slice", slice},
      {"split", split},
      {"split_with_sizes", split},
      {"squeeze", squeeze},
      {"swapaxes", transpose},
      {"sym_constrain_range_for_size", nothing},
      {"t", reverse_axes},
      {"tensor_split", split},
      {"to", convert},
      {"transpose", transpose},
      {"type_as", convert},
      {"unbind", unbind},
      {"unflatten", unflatten},
      {"unfold", unfold},
      {"unsqueeze", unsqueeze},
      {"view", view},
      {"view_as", view},
  };
}

}  // namespace refcnn

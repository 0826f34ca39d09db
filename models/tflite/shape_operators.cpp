// TensorFlow Lite's operators that only move elements, of whatever type.
#include "graph/fixed_point.hpp"
#include "models/tflite/call.hpp"

namespace refcnn::tflite {
namespace {

/// An input that is a short list of constant numbers, such as a shape.
Shape numbers(const Call& call, size_t input) {
  call.math.spend(call[input].size());
  return call[input].integers();
}

Value reshape(Call& call) {
  const bool is_input = call.has(1) && call[1].rank() == 1 && call[1].dtype == DType::kInt32;
  Shape shape =
      is_input ? numbers(call, 1)
               : call.options<ReshapeOptions>().list<std::int32_t, int64_t>(ReshapeOptions::kShape);
  // Early converters wrote a scalar's shape as [0], and some leave the shape to the output.
  if (shape.empty() || shape == Shape{0}) shape = call.stated_output().shape;
  return call.math.reshape(call[0], shape);
}

Value squeeze(Call& call) {
  const Shape axes =
      call.options<SqueezeOptions>().list<std::int32_t, int64_t>(SqueezeOptions::kAxes);
  call.math.spend(std::ssize(axes));
  return call.math.reshape(
      call[0], Algebra::squeezed(call[0].shape, axes.empty() ? std::nullopt : std::optional(axes)));
}

/// In float32, as LiteRT's uint8 kernel does it. The int8 ones need equal quantizations.
Value rescaled_part(Algebra& math, const Value& part, const Requantization& output) {
  if (!part.quantization || part.quantization == output.quantization) return part;
  const float factor = part.quantization->scale * (1 / output.quantization.scale);
  const float offset = float(-part.quantization->zero_point) * factor;
  const Requantization steps{output.dtype, {1, output.quantization.zero_point}};
  return math.tabulated(part, output, [&](std::int32_t q) {
    const auto product = static_cast<float>(double{factor} * q);  // Never fused with the sum.
    return quantized(product + offset, steps);
  });
}

Value concatenation(Call& call) {
  if (call.activation<ConcatOptions>()) fail("a fused activation is not supported");
  std::vector<Value> parts = call.all_inputs();
  if (element_of(call.stated_output()).quantization) {
    for (Value& part : parts) part = rescaled_part(call.math, part, call.requantization());
  }
  return call.math.concat(parts,
                          call.options<ConcatOptions>().scalar<std::int32_t>(ConcatOptions::kAxis));
}

double stored_zero(const Value& x) { return x.quantization ? x.quantization->zero_point : 0; }

Value pad(Call& call) {
  Pad op = pad_by_pairs(numbers(call, 1), call[0].rank());
  op.value = call.has(2) ? call[2].number() : stored_zero(call[0]);
  return call.apply(op);
}

Value mirror_pad(Call& call) {
  Pad op = pad_by_pairs(numbers(call, 1), call[0].rank());
  op.mode = PadMode::kReflect;
  const bool symmetric = call.options<MirrorPadOptions>().flag(MirrorPadOptions::kIsSymmetric);
  return symmetric ? padded_symmetrically(call.math, call[0], op) : call.apply(op);
}

Value slice_by_sizes(Call& call) {
  const Shape starts = numbers(call, 1), sizes = numbers(call, 2);
  if (starts.size() != call[0].shape.size() || sizes.size() != starts.size())
    fail("its bounds do not fit {}", shape_text(call[0].shape));
  std::vector<Subscript> items;
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    const int64_t start = starts[axis], size = sizes[axis], whole = call[0].shape[axis];
    if (start < 0 || start > whole || size < -1 || size > whole - start)
      fail("its bounds lie outside {}", shape_text(call[0].shape));
    items.push_back({.start = start});
    if (size != -1 && start + size < whole) items.back().stop = start + size;
  }
  return subscripted(call.math, call[0], items);
}

Value strided_slice(Call& call) {
  using Options = StridedSliceOptions;
  const FlatTable options = call.options<Options>();
  const Shape starts = numbers(call, 1), stops = numbers(call, 2), steps = numbers(call, 3);
  if (stops.size() != starts.size() || steps.size() != starts.size() || starts.size() > 32)
    fail("its bounds differ in length");
  if (options.flag(Options::kEndIsOffset))
    fail("ends that count from the starts are not supported");
  std::vector<Subscript> items(starts.size());
  for (size_t i = 0; i < items.size(); ++i) {
    const auto is_set = [&](int mask) {
      return (options.scalar<std::uint32_t>(mask) >> i & 1) != 0;
    };
    if (is_set(Options::kShrinkMask)) items[i].kind = Subscript::kIndex;
    if (is_set(Options::kNewAxisMask)) items[i].kind = Subscript::kNewAxis;
    if (is_set(Options::kEllipsisMask)) items[i].kind = Subscript::kEllipsis;
    if (!is_set(Options::kBeginMask)) items[i].start = starts[i];
    if (!is_set(Options::kEndMask)) items[i].stop = stops[i];
    items[i].step = steps[i];
  }
  return subscripted(call.math, call[0], items);
}

Value first_of(Call& call, const std::vector<Value>& parts) {
  if (parts.empty()) fail("it has no parts");
  call.more_outputs.assign(parts.begin() + 1, parts.end());
  return parts[0];
}

Value unpack(Call& call) {
  const int64_t axis = call.options<UnpackOptions>().scalar<std::int32_t>(UnpackOptions::kAxis);
  std::vector<Value> parts = split_evenly(call.math, call[0], axis, call[0].size(axis));
  for (Value& part : parts)
    part = call.math.reshape(part, Algebra::squeezed(part.shape, Shape{axis}));
  return first_of(call, parts);
}

Value gather(Call& call) {
  const FlatTable options = call.options<GatherOptions>();
  if (options.scalar<std::int32_t>(GatherOptions::kBatchDims) != 0)
    fail("batch_dims is not supported");
  return call.math.gather(call[0], options.scalar<std::int32_t>(GatherOptions::kAxis), call[1]);
}

Value reverse(Call& call) {
  Value x = call[0];
  for (const int64_t axis : numbers(call, 1))
    x = call.math.apply(Slice{axis, -1, -Slice::kEnd, -1}, {x});
  return x;
}

/// What SPACE_TO_BATCH_ND and its inverse are given. Converters spell dilation with them.
struct BatchBlocks {
  explicit BatchBlocks(const Call& call) : sizes(numbers(call, 1)), axes(std::ssize(sizes)) {
    if (call[0].rank() != axes + 2) fail("its blocks do not fit {}", shape_text(call[0].shape));
    sizes = per_spatial_axis(sizes, call[0].shape, "the block");
    Shape amounts = numbers(call, 2);
    amounts.insert(amounts.begin(), 2, 0);
    amounts.insert(amounts.end(), 2, 0);
    borders = pad_by_pairs(amounts, axes + 2);
    borders.value = stored_zero(call[0]);
  }

  Shape sizes;
  int64_t axes;
  Pad borders;
};

Value space_to_batch(Call& call) {
  const BatchBlocks blocks(call);
  const Value x = call.apply(blocks.borders);
  Shape split = {x.size(0)}, joined = {-1}, offsets, rest = {0};
  for (int64_t axis = 0; axis < blocks.axes; ++axis) {
    joined.push_back(x.size(axis + 1) / blocks.sizes[axis]);
    split.insert(split.end(), {joined.back(), blocks.sizes[axis]});
    rest.push_back(2 * axis + 1);
    offsets.push_back(2 * axis + 2);
  }
  rest.push_back(std::ssize(split));
  split.push_back(x.size(-1));
  joined.push_back(x.size(-1));
  offsets.insert(offsets.end(), rest.begin(), rest.end());
  return call.math.shuffle(x, {reshape_to(split), Permute{offsets}, reshape_to(joined)});
}

Value batch_to_space(Call& call) {
  BatchBlocks blocks(call);
  const Value& x = call[0];
  Shape split = blocks.sizes, order = {blocks.axes}, joined = {-1};
  split.push_back(-1);
  split.insert(split.end(), x.shape.begin() + 1, x.shape.end());
  for (int64_t axis = 0; axis < blocks.axes; ++axis) {
    order.insert(order.end(), {blocks.axes + 1 + axis, axis});
    joined.push_back(x.size(axis + 1) * blocks.sizes[axis]);
    blocks.borders.before[axis + 1] *= -1;
    blocks.borders.after[axis + 1] *= -1;
  }
  order.push_back(std::ssize(order));
  joined.push_back(x.size(-1));
  return call.math.apply(
      blocks.borders,
      {call.math.shuffle(x, {reshape_to(split), Permute{order}, reshape_to(joined)})});
}

Value shape_of_input(Call& call) {
  return call.math.cast(Value::wholes({call[0].rank()}, call[0].shape), call.stated_output().dtype);
}

}  // namespace

Operators shape_operators() {
  return {
      {"RESHAPE", reshape},
      {"SQUEEZE", squeeze},
      {"EXPAND_DIMS",
       [](Call& call) {
         return call.math.reshape(call[0], Algebra::unsqueezed(call[0].shape, {call[1].integer()}));
       }},
      {"TRANSPOSE", [](Call& call) { return call.math.permute(call[0], numbers(call, 1)); }},
      {"CONCATENATION", concatenation},
      {"PACK",
       [](Call& call) {
         return stacked(call.math, call.all_inputs(),
                        call.options<PackOptions>().scalar<std::int32_t>(PackOptions::kAxis));
       }},
      {"UNPACK", unpack},
      {"SPLIT",
       [](Call& call) {
         return first_of(call, split_evenly(call.math, call[1], call[0].integer(),
                                            std::ssize(call.op.outputs)));
       }},
      {"SPLIT_V",
       [](Call& call) {
         return first_of(call,
                         split_by_sizes(call.math, call[0], call[2].integer(), numbers(call, 1)));
       }},
      {"PAD", pad},
      {"PADV2", pad},
      {"MIRROR_PAD", mirror_pad},
      {"SLICE", slice_by_sizes},
      {"STRIDED_SLICE", strided_slice},
      {"GATHER", gather},
      {"REVERSE_V2", reverse},
      {"TILE", [](Call& call) { return call.apply(Repeat{numbers(call, 1)}); }},
      {"BROADCAST_TO", [](Call& call) { return call.math.expand(call[0], numbers(call, 1)); }},
      {"DEPTH_TO_SPACE",
       [](Call& call) {
         return depth_to_space(
             call.math, call[0],
             call.options<DepthToSpaceOptions>().scalar<std::int32_t>(DepthToSpaceOptions::kBlock));
       }},
      {"SPACE_TO_DEPTH",
       [](Call& call) {
         return space_to_depth(
             call.math, call[0],
             call.options<SpaceToDepthOptions>().scalar<std::int32_t>(SpaceToDepthOptions::kBlock));
       }},
      {"SPACE_TO_BATCH_ND", space_to_batch},
      {"BATCH_TO_SPACE_ND", batch_to_space},
      {"SHAPE", shape_of_input},
      {"FILL", [](Call& call) { return call.math.filled(numbers(call, 0), call[1]); }},
  };
}

}  // namespace refcnn::tflite

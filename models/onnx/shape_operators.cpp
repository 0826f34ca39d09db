// ONNX's operators that move elements, or make them from nothing but sizes.
#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "graph/geometry.hpp"
#include "graph/shapes.hpp"
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

Shape first_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Shape required(OnnxCall& call, const std::string& name, size_t input) {
  const std::optional<Shape> values = call.integers(name, input);
  if (!values) fail("'{}' is missing", name);
  return *values;
}

Value constant(OnnxCall& call) {
  if (const OnnxAttribute* value = call.attribute("value"); value != nullptr && value->tensor) {
    return Value(Weight{*value->tensor, value->key});
  }
  if (call.attribute("value_int") != nullptr) return Value::whole(call.integer("value_int"));
  if (call.attribute("value_float") != nullptr)
    return call.math.cast(Value::real(call.real("value_float", 0)), DType::kFloat32);
  if (const OnnxAttribute* list = call.attribute("value_ints")) {
    return Value::wholes({std::ssize(list->integers)}, list->integers);
  }
  if (const OnnxAttribute* list = call.attribute("value_floats")) {
    return Value(Tensor({std::ssize(list->reals)}, list->reals).cast(DType::kFloat32));
  }
  fail("its value is not a dense tensor of numbers");
}

Value constant_of_shape(OnnxCall& call) {
  const OnnxAttribute* value = call.attribute("value");
  if (value != nullptr && !value->tensor) fail("its value is not a number");
  return call.math.filled(call[0].integers(), value != nullptr
                                                  ? Value(*value->tensor)
                                                  : Value(Tensor({}, std::vector{0.0F})));
}

/// Each value is the one before plus the step, so rounding errors add up in a real type.
Value range(OnnxCall& call) {
  const Value exact = call.math.range(call[0], call[1], call[2]);
  const DType dtype = call[0].dtype;
  if (!is_floating(dtype)) return call.math.cast(exact, dtype);
  std::vector<double> values = exact.reals();
  const double step = call[2].number();
  for (size_t i = 1; i < values.size(); ++i) values[i] = rounded_to(dtype, values[i - 1] + step);
  return call.math.cast(Value(Tensor(exact.shape, values)), dtype);
}

Value tile(OnnxCall& call) {
  if (call.has(2)) fail("its form before opset 6 is not supported");
  return call.apply(Repeat{call[1].integers()});
}

Value shape(OnnxCall& call) {
  const Shape& sizes = call[0].shape;
  const Slice part{0, call.integer("start", 0), call.integer("end", std::ssize(sizes))};
  const auto [start, count] = slice_range(part, std::ssize(sizes));
  return Value::wholes({count}, Shape(sizes.begin() + start, sizes.begin() + start + count));
}

Value reshape(OnnxCall& call) {
  const Shape sizes = call.opset < 5 ? call.integers("shape") : call[1].integers();
  if (call.integer("allowzero", 0) != 0 && std::count(sizes.begin(), sizes.end(), 0) > 0) {
    fail("its output would be empty");
  }
  return call.apply(reshape_to(sizes));
}

Value flatten(OnnxCall& call) {
  const Value& x = call[0];
  int64_t axis = call.integer("axis", 1);
  if (axis != x.rank()) axis = resolve_axis(axis, x.shape.size());
  if (axis == 1 && x.rank() > 1) return call.apply(Reshape{Reshape::kFlatten});
  return call.apply(reshape_to({element_count(x.shape, 0, axis), -1}));
}

Value transpose(OnnxCall& call) {
  Shape order = call.integers("perm");
  if (order.empty()) {
    order = first_axes(call[0].shape.size());
    std::reverse(order.begin(), order.end());
  }
  return call.apply(Permute{order});
}

Value slice(OnnxCall& call) {
  const Shape starts = required(call, "starts", 1), ends = required(call, "ends", 2);
  const Shape axes = call.integers("axes", 3).value_or(first_axes(starts.size()));
  const Shape steps = call.has(4) ? call[4].integers() : Shape(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in number");
  }
  Value x = call[0];
  for (size_t i = 0; i < starts.size(); ++i) {
    // ONNX moves a start before the axis onto it, where Python would take nothing.
    const int64_t start = std::max(starts[i], -x.size(axes[i]));
    x = call.math.apply(Slice{axes[i], start, ends[i], steps[i]}, {x});
  }
  return x;
}

Value split(OnnxCall& call) {
  const int64_t axis = call.integer("axis", 0), size = call[0].size(axis);
  const int64_t parts = std::ssize(call.node.outputs);
  if (call.integer("num_outputs", parts) != parts) fail("num_outputs is not {}", parts);
  const std::optional<Shape> given = call.integers("split", 1);
  if (given && std::ssize(*given) != parts)
    fail("it has {} sizes for {} outputs", given->size(), parts);
  std::vector<Value> pieces;
  int64_t start = 0;
  for (int64_t i = 0; i < parts; ++i) {
    const int64_t length = given ? (*given)[i] : std::min(ceil_div(size, parts), size - start);
    if (length < 0 || length > size - start) fail("its parts do not add up to {}", size);
    pieces.push_back(call.math.slice(call[0], axis, start, start + length));
    start += length;
  }
  if (start != size) fail("its parts do not add up to {}", size);
  call.more_outputs.assign(pieces.begin() + 1, pieces.end());
  return pieces.front();
}

Value pad(OnnxCall& call) {
  constexpr std::array<std::string_view, 4> kModes = {"constant", "reflect", "edge", "wrap"};
  const std::string mode = call.text("mode", "constant");
  const auto found = std::find(kModes.begin(), kModes.end(), mode);
  if (found == kModes.end()) fail("mode '{}' is not supported", mode);
  const size_t rank = call[0].shape.size();
  const Shape pads =
      required(call, call.opset < 2 && call.attribute("pads") == nullptr ? "paddings" : "pads", 1);
  const Shape axes = call.has(3) ? call[3].integers() : first_axes(rank);
  if (pads.size() != 2 * axes.size()) fail("it has {} pads for {} axes", pads.size(), axes.size());
  Pad op{Shape(rank), Shape(rank), static_cast<PadMode>(found - kModes.begin()),
         call.has(2) ? call[2].number() : call.real("value", 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    op.before[resolve_axis(axes[i], rank)] = pads[i];
    op.after[resolve_axis(axes[i], rank)] = pads[i + axes.size()];
  }
  return call.apply(op);
}

template <auto shuffle>
Value move_blocks(OnnxCall& call) {
  const std::string mode = call.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") fail("mode '{}' is not supported", mode);
  const BlockOrder order = mode == "CRD" ? BlockOrder::kOffsetsLast : BlockOrder::kOffsetsFirst;
  return call.math.shuffle(call[0], shuffle(call[0].shape, call.integer("blocksize"), order));
}

/// The positions on `axis`, if ScatterND's index tuples take those and the whole of every other
/// axis.
std::optional<Shape> positions_on(size_t axis, const Shape& data, const Shape& grid,
                                  const Shape& tuples) {
  Shape positions(grid[axis]), index(grid.size(), 0);
  const int64_t step = strides_of(grid)[axis];
  for (int64_t i = 0; i < grid[axis]; ++i) positions[i] = tuples[i * step * grid.size() + axis];
  for (size_t at = 0; at < tuples.size(); at += grid.size(), next_index(index, grid)) {
    for (size_t i = 0; i < grid.size(); ++i) {
      const bool fits = i == axis ? tuples[at + i] == positions[index[i]]
                                  : tuples[at + i] == index[i] && grid[i] == data[i];
      if (!fits) return std::nullopt;
    }
  }
  return positions;
}

/// For each index tuple, the row that it names once the axes that it indexes are merged.
Shape rows_of(OnnxCall& call) {
  const Value &x = call[0], &indices = call[1];
  const int64_t depth = indices.size(-1);
  if (depth < 1 || depth > x.rank()) fail("its indices do not fit its data");
  call.math.spend(indices.size());
  const Shape tuples = indices.integers();
  Shape rows(tuples.size() / depth);
  for (size_t i = 0; i < tuples.size(); ++i) {
    const int64_t size = x.shape[i % depth];
    rows[i / depth] = rows[i / depth] * size + resolve_axis(tuples[i], size);
  }
  return rows;
}

Value gather_nd(OnnxCall& call) {
  if (call.integer("batch_dims", 0) != 0) fail("batch_dims is not supported");
  const Shape rows = rows_of(call);
  const Value &x = call[0], &indices = call[1];
  Shape table(x.shape.begin() + indices.size(-1) - 1, x.shape.end());
  table[0] = -1;
  const Value picks = Value::wholes({indices.shape.begin(), indices.shape.end() - 1}, rows);
  return call.math.gather(table.size() == x.shape.size() ? x : call.math.reshape(x, table), 0,
                          picks);
}

/// What PyTorch's exporters make of an assignment to a slice.
Value scatter_nd(OnnxCall& call) {
  if (call.text("reduction", "none") != "none") fail("a reduction is not supported");
  const Shape rows = rows_of(call);
  const Value &x = call[0], &indices = call[1];
  const int64_t depth = indices.size(-1);
  const Shape tuples = indices.integers(), grid(indices.shape.begin(), indices.shape.end() - 1);
  Algebra& math = call.math;
  // Along one axis the samples of a batch stay apart, which a list of flat positions would hide.
  for (int64_t axis = 0; !tuples.empty() && std::ssize(grid) == depth && axis < depth; ++axis) {
    if (const auto positions = positions_on(axis, x.shape, grid, tuples)) {
      return math.scatter(x, axis, *positions, call[2]);
    }
  }
  const Shape flat = {-1, element_count(x.shape, depth, x.rank())};
  const Value table = math.reshape(x, flat), update = math.reshape(call[2], flat);
  return math.reshape(math.scatter(table, 0, rows, update), x.shape);
}

/// What they make of an assignment to one position of an axis.
Value scatter_elements(OnnxCall& call) {
  if (call.text("reduction", "none") != "none") fail("a reduction is not supported");
  const int64_t axis = call.integer("axis", 0);
  call.math.spend(call[1].size());
  const Shape indices = call[1].integers();
  if (indices.empty() ||
      std::count(indices.begin(), indices.end(), indices[0]) != std::ssize(indices)) {
    fail("it is supported only where all its indices are the same");
  }
  return call.math.scatter(call[0], axis, {indices[0]}, call[2]);
}

}  // namespace

OnnxOperators onnx_shape_operators() {
  return {
      {"Concat",
       [](OnnxCall& call) {
         return call.math.concat(call.all_inputs(),
                                 call.opset < 4 ? call.integer("axis", 1) : call.integer("axis"));
       }},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", move_blocks<pixel_shuffle>},
      {"Expand", [](OnnxCall& call) { return call.math.expand(call[0], call[1].integers()); }},
      {"Flatten", flatten},
      {"Gather",
       [](OnnxCall& call) { return call.math.gather(call[0], call.integer("axis", 0), call[1]); }},
      {"GatherND", gather_nd},
      {"Pad", pad},
      {"Range", range},
      {"Reshape", reshape},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"Shape", shape},
      {"Size", [](OnnxCall& call) { return Value::whole(call[0].size()); }},
      {"Slice", slice},
      {"SpaceToDepth", move_blocks<pixel_unshuffle>},
      {"Split", split},
      {"Squeeze",
       [](OnnxCall& call) {
         return call.apply(reshape_to(Algebra::squeezed(call[0].shape, call.integers("axes", 1))));
       }},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze",
       [](OnnxCall& call) {
         return call.apply(
             reshape_to(Algebra::unsqueezed(call[0].shape, required(call, "axes", 1))));
       }},
  };
}

}  // namespace refcnn

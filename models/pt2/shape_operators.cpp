// ATen's operators that copy elements, or make them from nothing but sizes.
#include <algorithm>

#include "core/dtype.hpp"
#include "graph/geometry.hpp"
#include "graph/shapes.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

Value unchanged(AtenCall& call) { return call.self(); }
Value concat(AtenCall& call) {
  return call.math.concat(call.values("tensors"), call.integer("dim", 0));
}

Value stack(AtenCall& call) {
  const int64_t axis = call.integer("dim", 0);
  std::vector<Value> parts = call.values("tensors");
  for (Value& part : parts) part = call.math.reshape(part, Algebra::unsqueezed(part.shape, {axis}));
  return call.math.concat(parts, axis);
}

Value repeat(AtenCall& call) {
  Value x = call.self();
  Shape repeats = call.integers(call.has("dims") ? "dims" : "repeats"), shape = x.shape;
  const size_t rank = std::max(repeats.size(), shape.size());
  repeats.insert(repeats.begin(), rank - repeats.size(), 1);
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return call.math.apply(Repeat{repeats}, {shape == x.shape ? x : call.math.reshape(x, shape)});
}

Value repeat_interleave(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.has("dim") ? call.self() : math.reshape(call.self(), {-1});
  const int64_t axis = resolve_axis(call.integer("dim", 0), x.shape.size());
  call.find("output_size");
  const Value split = math.reshape(x, Algebra::unsqueezed(x.shape, {axis + 1}));
  Shape wide = split.shape, joined = x.shape;
  wide[axis + 1] = call.integer("repeats");
  joined[axis] = -1;
  return math.reshape(math.expand(split, wide), joined);
}

Value flip(AtenCall& call) {
  Value x = call.self();
  for (const int64_t axis : call.integers("dims"))
    x = call.math.apply(Slice{axis, -1, -Slice::kEnd, -1}, {x});
  return x;
}

Value roll(AtenCall& call) {
  const Shape shifts = call.integers("shifts"), axes = call.integers("dims");
  Value x = call.self();
  if (shifts.size() != axes.size() || x.size() == 0) fail("it needs an axis for each shift");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t cut = -(shifts[i] % x.size(axes[i]));
    x = call.math.concat(
        {call.math.slice(x, axes[i], cut, Slice::kEnd), call.math.slice(x, axes[i], 0, cut)},
        axes[i]);
  }
  return x;
}

/// With constant indices on axes that follow each other, which are merged into one.
Value index(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  int64_t first = 0, axis = 0;
  std::vector<Value> indices;
  for (const FxArgument& item : call.at("indices").items) {
    if (item.kind != FxArgument::kNone) {
      if (indices.empty()) first = axis;
      if (axis != first + std::ssize(indices)) fail("indices on axes apart are not supported");
      indices.push_back(call.state.value_of(item));
      if (dtype_size(indices.back().dtype) == 1) fail("a mask as an index is not supported");
    }
    ++axis;
  }
  if (indices.size() == 1) return math.gather(x, first, indices[0]);
  if (indices.empty() || axis > x.rank()) fail("its indices do not fit its input");
  Value merged = Value::whole(0);
  for (size_t i = 0; i < indices.size(); ++i) {
    const Value size = Value::whole(x.shape[first + i]);
    merged = math.add(math.mul(merged, size), math.binary(Binary::kRemainder, indices[i], size));
  }
  Shape shape = x.shape;
  shape.erase(shape.begin() + first + 1, shape.begin() + first + std::ssize(indices));
  shape[first] = -1;
  return math.gather(math.reshape(x, shape), first, merged);
}

Value index_select(AtenCall& call) {
  return call.math.gather(call.self(), call.integer("dim"), call.math.reshape(call["index"], {-1}));
}

Value slice_scatter(AtenCall& call) {
  const Value x = call.self();
  Op slice = Slice{call.integer("dim", 0), call.integer("start", 0),
                   call.integer("end", Slice::kEnd), call.integer("step", 1)};
  resolve(slice, {x.shape});
  for (const int64_t size : x.shape) call.math.spend(size);
  const Slice& op = std::get<Slice>(slice);
  return call.math.scatter(x, op.dim, index_maps(op, x.shape)[op.dim],
                           call.math.promoted(call["src"], x.dtype));
}

Value select_scatter(AtenCall& call) {
  const Value x = call.self(), update = call.math.promoted(call["src"], x.dtype);
  const int64_t axis = call.integer("dim");
  return call.math.scatter(x, axis, {resolve_axis(call.integer("index"), x.size(axis))},
                           call.math.reshape(update, Algebra::unsqueezed(update.shape, {axis})));
}

Value overwrite(AtenCall& call) {
  const Shape shape = call.self().shape;
  if (element_count(shape) == 0) return call.self();
  Value source = call.math.element_of(call.self(), call.operand(1));
  if (source.rank() > std::ssize(shape)) {
    source =
        call.math.reshape(source, {source.shape.end() - std::ssize(shape), source.shape.end()});
  }
  return call.math.expand(source, shape);
}

/// full, zeros, ones and empty, with their _like and new_ forms.
Value filled(AtenCall& call) {
  const std::string& op = call.node.op;
  call.at(0);
  const Shape shape = call.has("size") ? call.integers("size") : call.self().shape;
  const bool ones = op.find("ones") != std::string::npos;
  return call.math.filled(
      shape, converted(call, call.optional("fill_value").value_or(Value::whole(ones ? 1 : 0))));
}

Value arange(AtenCall& call) {
  return call.math.range(call.has("start") ? call["start"] : Value::whole(0), call["end"],
                         call.has("step") ? call["step"] : Value::whole(1));
}

/// PyTorch steps inwards from both ends, in the result's own type.
Value linspace(AtenCall& call) {
  const Value first = converted(call, call["start"]);
  const DType dtype = first.is_real() ? first.dtype : DType::kFloat64;
  const double start = first.number(), end = converted(call, call["end"]).number();
  const int64_t count = std::max<int64_t>(call.integer("steps"), 0);
  const double step = rounded_to(dtype, rounded_to(dtype, end - start) / double(count - 1));
  call.math.spend(count);
  std::vector<double> values(count, start);
  for (int64_t i = 1; i < count; ++i) {
    values[i] = i < count / 2 ? start + step * double(i) : end - step * double(count - 1 - i);
  }
  return Value(Tensor({count}, std::move(values)));
}

Value count_to(Algebra& math, int64_t end) {
  return math.range(Value::whole(0), Value::whole(end), Value::whole(1));
}

Value eye(AtenCall& call) {
  Algebra& math = call.math;
  const int64_t rows = call.integer("n");
  return math.compare(Compare::kEqual, math.reshape(count_to(math, rows), {-1, 1}),
                      count_to(math, call.integer("m", rows)));
}

Value one_hot(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  const int64_t classes = call.integer("num_classes", -1);
  if (classes < 1) fail("num_classes must be given");
  return math.compare(Compare::kEqual, math.reshape(x, Algebra::unsqueezed(x.shape, {-1})),
                      count_to(math, classes));
}

/// tril and triu.
Value triangle(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  const Value diagonals =
      math.sub(count_to(math, x.size(-1)), math.reshape(count_to(math, x.size(-2)), {-1, 1}));
  const Value kept =
      math.compare(call.node.op == "tril" ? Compare::kLessEqual : Compare::kGreaterEqual, diagonals,
                   Value::whole(call.integer("diagonal", 0)));
  return math.where(kept, x, math.element_of(x, Value::whole(0)));
}

Value meshgrid(AtenCall& call) {
  std::vector<Value> lines = call.values("tensors");
  if (lines.empty()) fail("it has no tensors");
  const bool swapped = call.text("indexing", "ij") == "xy" && lines.size() > 1;
  if (swapped) std::swap(lines[0], lines[1]);
  Shape grid;
  for (const Value& line : lines) grid.push_back(line.size());
  for (size_t axis = 0; axis < lines.size(); ++axis) {
    Shape along(grid.size(), 1);
    along[axis] = grid[axis];
    lines[axis] = call.math.expand(call.math.reshape(lines[axis], along), grid);
  }
  if (swapped) std::swap(lines[0], lines[1]);
  call.more_outputs.assign(lines.begin() + 1, lines.end());
  return lines.front();
}

Value item(AtenCall& call) {
  const Value x = call.self();
  return x.is_real() ? Value::real(x.number()) : Value::whole(x.integer());
}

/// A model that is in a small float type throughout stays unrounded.
Value copy_as(AtenCall& call) {
  const FxTensor* before = call.state.recorded(call.at(0).text);
  const bool same =
      before != nullptr && before->dtype_code == call.integer("dtype", before->dtype_code);
  return same ? call.self() : converted(call, call.self());
}

}  // namespace

AtenOperators aten_shape_operators() {
  AtenOperators table = {
      {"_local_scalar_dense", item},
      {"_to_copy", copy_as},
      {"_unsafe_index", index},
      {"arange", arange},
      {"cat", concat},
      {"clone", unchanged},
      {"concat", concat},
      {"concatenate", concat},
      {"copy", overwrite},
      {"eye", eye},
      {"fill", overwrite},
      {"flip", flip},
      {"index", index},
      {"index_select", index_select},
      {"item", item},
      {"lift_fresh_copy", unchanged},
      {"linspace", linspace},
      {"meshgrid", meshgrid},
      {"one_hot", one_hot},
      {"repeat", repeat},
      {"repeat_interleave", repeat_interleave},
      {"roll", roll},
      {"scalar_tensor", unchanged},
      {"select_scatter", select_scatter},
      {"slice_scatter", slice_scatter},
      {"stack", stack},
      {"sym_numel", [](AtenCall& call) { return Value::whole(call.self().size()); }},
      {"sym_size",
       [](AtenCall& call) { return Value::whole(call.self().size(call.integer("dim"))); }},
      {"tile", repeat},
      {"tril", triangle},
      {"triu", triangle},
      {"zero", filled},
  };
  for (const std::string name : {"empty", "full", "ones", "zeros"}) {
    table[name] = table[name + "_like"] = table["new_" + name] = filled;
  }
  return table;
}

}  // namespace refcnn

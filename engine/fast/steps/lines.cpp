#include "fast/steps/lines.hpp"

#include <algorithm>

#include "fast/float_mode.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

struct ContiguousLines {
  View in, out;
  Offsets from, to;
  int64_t length;
  std::function<void(const Kernels&, const RowsCall&)> kernel;

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    const Range mine = context.share(std::ssize(to));
    kernel(context.kernels, {.in = context.at(in),
                             .in_offsets = from.data() + mine.first,
                             .out = context.at(out),
                             .out_offsets = to.data() + mine.first,
                             .rows = mine.size(),
                             .length = length});
  }
};

/// `loops` walks over the lines' first elements, and its columns are neighbouring lines.
struct NeighbouringLines {
  LinesCall::Function function;
  Loops loops;
  Offsets in_line, out_line;

  Views reads() const { return loops.operands(); }
  Views writes() const { return {loops.result()}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    // Each piece of a row has at least a vector of lines.
    constexpr int64_t kPiece = 4 * kLine;
    const int64_t length = loops.result().shape.back(),
                  pieces = std::max<int64_t>(length / kPiece, 1);
    const Range mine = context.share(loops.rows * std::ssize(loops.blocks[0]) * pieces);
    for (int64_t i = mine.first; i < mine.last; ++i) {
      const int64_t row = i / pieces, first = i % pieces * kPiece;
      context.kernels.across_lines(
          {.function = function,
           .in = context.at(loops.views[1]) + loops.offset(1, row, first),
           .in_offsets = in_line.data(),
           .out = context.bytes_at(loops.result()) +
                  loops.offset(0, row, first) * loops.result().element_size(),
           .out_offsets = out_line.data(),
           .size = std::ssize(in_line),
           .lines = i % pieces + 1 == pieces ? length - first : kPiece});
    }
  }
};

View first_elements(View view, const Shape& axes) {
  for (const int64_t axis : axes) view.shape[axis] = 1;
  return view;
}

/// Whether the view's lines along `axes` lie next to each other, at least a vector of them.
bool has_neighbouring_lines(const View& view, const Shape& axes, int64_t lanes) {
  const View firsts = first_elements(view, axes);
  const Loops loops({firsts.permuted(firsts.memory_order())});
  return loops.step(0) == 1 && loops.result().shape.back() >= lanes;
}

}  // namespace

void add_each_row(ProgramBuilder& builder, const View& in, const View& out, int64_t axis,
                  const std::string& name,
                  std::function<void(const Kernels&, const RowsCall&)> kernel) {
  Shape others = in.memory_order();
  std::erase(others, axis);
  builder.add(ContiguousLines{in, out, in.offsets(others), out.offsets(others), in.shape[axis],
                              std::move(kernel)},
              {.kernel = name, .cycles = element_count(in.shape)});
}

void add_softmax(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const auto& op = std::get<Softmax>(node.op);
  const bool is_log = op.kind == Softmax::kLog;
  // A short row fills few lanes, and takes as long to add up as a long one.
  const bool has_long_rows =
      node.shape[op.dim] > 2 * kLine && builder.view(node.inputs[0]).is_contiguous_along(op.dim);
  if (!has_long_rows &&
      add_across_lines(builder, id, is_log ? LinesCall::kLogSoftmax : LinesCall::kSoftmax,
                       {op.dim}))
    return;
  const View in = builder.pixels(node.inputs[0], op.dim),
             out = builder.allocate_pixels_for(id, op.dim);
  add_each_row(builder, in, out, op.dim, "softmax",
               [is_log](const Kernels& kernels, const RowsCall& call) {
                 kernels.softmax_rows(call, is_log);
               });
  builder.complete(id, out);
}

bool add_across_lines(ProgramBuilder& builder, NodeId id, LinesCall::Function function,
                      const Shape& axes) {
  const Node& node = builder.node(id);
  View in = builder.view(node.inputs[0]);
  const int64_t lanes = builder.kernels().lanes;
  const Shape reduced = first_elements(in, axes).shape;
  if (in.dtype != DType::kFloat32 || element_count(reduced) < std::max<int64_t>(lanes, 2))
    return false;
  Shape order = axes;
  for (const int64_t axis : in.memory_order()) {
    if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
  }
  if (!has_neighbouring_lines(in, axes, lanes)) {
    const View copy = builder.allocate(in.shape, order, false);
    add_copy(builder, copy, in);
    in = copy;
  }
  const bool keeps_lines = std::holds_alternative<Softmax>(node.op);
  View out = builder.allocate(keeps_lines ? in.shape : reduced, order, false, node.element.dtype);
  order.erase(order.begin(), order.begin() + std::ssize(axes));
  builder.add(NeighbouringLines{function, Loops({out.permuted(order), in.permuted(order)}),
                                in.offsets(axes), out.offsets(axes)},
              {.kernel = keeps_lines ? "softmax" : "reduce",
               .cycles = element_count(in.shape) / (keeps_lines ? 1 : 4)});
  builder.complete(id, keeps_lines ? out : *out.reshaped(node.shape));
  return true;
}

}  // namespace refcnn::fast

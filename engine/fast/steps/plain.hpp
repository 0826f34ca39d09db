// Reductions of integers, or of a few lines, as plain loops over any layout. A new op starts here.
// Only lower.cpp includes this.
#pragma once

#include <algorithm>
#include <cmath>

#include "fast/builder.hpp"
#include "fast/float_mode.hpp"
#include "fast/steps/integers.hpp"
#include "fast/steps/lines.hpp"

namespace refcnn::fast {

/// The elements of a tensor that go through one reduction.
struct Line {
  float* data;
  const Offsets& offsets;

  float& operator[](int64_t i) const { return data[offsets[i]]; }
  int64_t size() const { return std::ssize(offsets); }
};

/// Calls function(context, index, offset in `in`, offset in `out`) for each line along some axes.
template <class Function>
struct EachLine {
  View in, out;
  Offsets from, to;
  Function function;

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    const Range lines = context.share(std::ssize(to));
    for (int64_t i = lines.first; i < lines.last; ++i) function(context, i, from[i], to[i]);
  }
};

template <class Function>
void add_each_line(ProgramBuilder& builder, const View& in, const View& out, const Shape& axes,
                   Cost cost, Function function) {
  const Shape others = other_axes(in.rank(), axes);
  builder.add(
      EachLine<Function>{in, out, in.offsets(others), out.offsets(others), std::move(function)},
      std::move(cost));
}

inline Cost plain_cost(const std::string& name, const View& in) {
  return {.kernel = "plain " + name, .cycles = 8 * element_count(in.shape)};
}

/// Calls function(index, input line, output line) for each line of floats along `axes`.
template <class Function>
void add_float_lines(ProgramBuilder& builder, const View& in, const View& out, const Shape& axes,
                     const std::string& name, Function function) {
  add_each_line(
      builder, in, out, axes, plain_cost(name, in),
      [in, out, function, in_line = in.offsets(axes), out_line = out.offsets(axes)](
          const Context& context, int64_t i, int64_t from, int64_t to) {
        function(i, Line{context.at(in) + from, in_line}, Line{context.at(out) + to, out_line});
      });
}

inline void add_integer_reduction(ProgramBuilder& builder, const Reduce& op, const View& in,
                                  const View& out) {
  const Binary step{op.kind == Reduce::kSum   ? Binary::kAdd
                    : op.kind == Reduce::kMax ? Binary::kMax
                                              : Binary::kMin};
  add_each_line(
      builder, in, out, op.dim, plain_cost("reduce", in),
      [=, line = in.offsets(op.dim)](const Context& context, int64_t, int64_t from, int64_t to) {
        int64_t result = 0, next = 0;
        for (size_t i = 0; i < line.size(); ++i) {
          load_integers(in.dtype, context.bytes_at(in), from + line[i], 1, 1,
                        i == 0 ? &result : &next);
          if (i > 0) apply_to_integers(step, &result, &next, 1);
        }
        store_integers(out.dtype, context.bytes_at(out), to, 1, 1, &result);
      });
}

inline void lower(ProgramBuilder& builder, const Reduce& op, NodeId id) {
  constexpr LinesCall::Function kByKind[] = {LinesCall::kSum, LinesCall::kMean, LinesCall::kMax,
                                             LinesCall::kMin, LinesCall::kL2};
  if (add_across_lines(builder, id, kByKind[op.kind], op.dim)) return;
  const View in = builder.view(builder.node(id).inputs[0]);
  const Shape& shape = builder.node(id).shape;
  const View out = builder.allocate(shape, axis_range(0, std::ssize(shape)), false, in.dtype);
  Shape kept = in.shape;
  for (const int64_t axis : op.dim) kept[axis] = 1;
  if (in.dtype != DType::kFloat32) {
    add_integer_reduction(builder, op, in, *out.reshaped(kept));
    return builder.complete(id, out);
  }
  add_float_lines(builder, in, *out.reshaped(kept), op.dim, "reduce",
                  [kind = op.kind](int64_t, Line x, Line y) {
                    const bool picks = kind == Reduce::kMax || kind == Reduce::kMin;
                    double result = picks ? x[0] : 0;
                    for (int64_t i = 0; i < x.size(); ++i) {
                      const double value = x[i];
                      if (!picks) {
                        result += kind == Reduce::kL2 ? value * value : value;
                      } else if (std::isnan(value) ||
                                 (kind == Reduce::kMax ? value > result : value < result)) {
                        result = value;
                      }
                    }
                    if (kind == Reduce::kMean) result /= double(x.size());
                    y[0] = static_cast<float>(kind == Reduce::kL2 ? std::sqrt(result) : result);
                  });
  builder.complete(id, out);
}

/// `read` gives the line's element at an offset.
template <class Read>
int64_t first_extreme(const ArgMax& op, const Offsets& line, const Read& read) {
  int64_t position = 0;
  auto best = read(line[0]);
  for (int64_t i = 1; i < std::ssize(line) && !std::isnan(best); ++i) {
    const auto value = read(line[i]);
    if (op.kind == ArgMax::kMax ? value <= best : value >= best) continue;
    best = value;
    position = i;
  }
  return position;
}

inline void lower(ProgramBuilder& builder, const ArgMax& op, NodeId id) {
  if (add_across_lines(builder, id,
                       op.kind == ArgMax::kMax ? LinesCall::kArgMax : LinesCall::kArgMin, {op.dim}))
    return;
  const View in = builder.view(builder.node(id).inputs[0]);
  const Shape& shape = builder.node(id).shape;
  const View out = builder.allocate(shape, axis_range(0, std::ssize(shape)), false, DType::kInt64);
  Shape kept = in.shape;
  kept[op.dim] = 1;
  add_each_line(
      builder, in, *out.reshaped(kept), {op.dim}, plain_cost("argmax", in),
      [=, line = in.offsets({op.dim})](const Context& context, int64_t, int64_t from, int64_t to) {
        const auto real = [&](int64_t offset) { return context.at(in)[from + offset]; };
        const auto integer = [&](int64_t offset) {
          int64_t value = 0;
          load_integers(in.dtype, context.bytes_at(in), from + offset, 1, 1, &value);
          return value;
        };
        context.at<int64_t>(out)[to] = in.dtype == DType::kFloat32
                                           ? first_extreme(op, line, real)
                                           : first_extreme(op, line, integer);
      });
  builder.complete(id, out);
}

}  // namespace refcnn::fast

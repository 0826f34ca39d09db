// The ops that take little of a network's time, as plain loops over any layout. A new op starts
// here. Only lower.cpp includes this.
#pragma once

#include <algorithm>
#include <cmath>

#include "fast/builder.hpp"
#include "fast/float_mode.hpp"
#include "fast/steps/integers.hpp"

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
void add_lines(ProgramBuilder& builder, const View& in, const View& out, const Shape& axes,
               const std::string& name, Function function) {
  add_each_line(
      builder, in, out, axes, plain_cost(name, in),
      [in, out, function, in_line = in.offsets(axes), out_line = out.offsets(axes)](
          const Context& context, int64_t i, int64_t from, int64_t to) {
        function(i, Line{context.at(in) + from, in_line}, Line{context.at(out) + to, out_line});
      });
}

inline View allocate_like(ProgramBuilder& builder, const View& view) {
  return builder.allocate(view.shape, view.memory_order(), false);
}

inline Tensor tensor_or(const Weight& weight, int64_t count, float fallback) {
  return weight ? weight.tensor : Tensor({count}, std::vector(count, fallback));
}

/// Standardises each line, then scales and shifts runs of `run` elements, whose weights repeat.
template <class NormOp>
void add_norm(ProgramBuilder& builder, const NormOp& op, const View& in, const View& out,
              const Shape& axes, int64_t weights, int64_t run) {
  add_lines(builder, in, out, axes, "norm",
            [=, eps = op.eps, scale = tensor_or(op.weight, weights, 1).template to_vector<float>(),
             shift = tensor_or(op.bias, weights, 0).template to_vector<float>()](int64_t index,
                                                                                 Line x, Line y) {
              double sum = 0;
              double squares = 0;
              for (int64_t i = 0; i < x.size(); ++i) sum += x[i];
              const double mean = sum / double(x.size());
              for (int64_t i = 0; i < x.size(); ++i) squares += (x[i] - mean) * (x[i] - mean);
              const double factor = 1 / std::sqrt(squares / double(x.size()) + eps);
              int64_t c = index * (x.size() / run) % weights;
              for (int64_t first = 0; first < x.size(); first += run, ++c) {
                for (int64_t i = first; i < first + run; ++i) {
                  y[i] = static_cast<float>((x[i] - mean) * factor * scale[c] + shift[c]);
                }
              }
            });
}

inline void lower(ProgramBuilder& builder, const GroupNorm& op, NodeId id) {
  const View in = builder.view(builder.node(id).inputs[0]);
  const View out = allocate_like(builder, in);
  Shape grouped = in.shape;
  grouped[1] /= op.num_groups;
  grouped.insert(grouped.begin() + 1, op.num_groups);
  add_norm(builder, op, *in.reshaped(grouped), *out.reshaped(grouped), axis_range(2, in.rank() + 1),
           in.shape[1], element_count(in.shape, 2, in.rank()));
  builder.complete(id, out);
}

inline void lower(ProgramBuilder& builder, const LayerNorm& op, NodeId id) {
  const View in = builder.view(builder.node(id).inputs[0]);
  const int64_t length = element_count(in.shape, op.dim, in.rank());
  if (op.dim != in.rank() - 1 || !in.is_contiguous_along(op.dim)) {
    const View out = allocate_like(builder, in);
    add_norm(builder, op, in, out, axis_range(op.dim, in.rank()), length, 1);
    return builder.complete(id, out);
  }
  // ConvNeXt normalises each pixel's channels, often enough to need the kernel.
  const View out = builder.allocate_pixels_for(id, op.dim);
  const View weight = builder.constant(tensor_or(op.weight, length, 1));
  const View bias = builder.constant(tensor_or(op.bias, length, 0));
  add_each_line(builder, in, out, {op.dim},
                {.kernel = "layer norm", .cycles = element_count(in.shape)},
                [=, eps = static_cast<float>(op.eps)](const Context& context, int64_t, int64_t from,
                                                      int64_t to) {
                  context.kernels.normalize({.in = context.at(in) + from,
                                             .out = context.at(out) + to,
                                             .length = length,
                                             .weight = context.at(weight),
                                             .bias = context.at(bias),
                                             .eps = eps});
                });
  builder.complete(id, out);
}

inline void lower(ProgramBuilder& builder, const Softmax& op, NodeId id) {
  const View in = builder.view(builder.node(id).inputs[0]);
  const View out = allocate_like(builder, in);
  add_lines(builder, in, out, {op.dim}, "softmax", [kind = op.kind](int64_t, Line x, Line y) {
    float largest = x[0];
    double total = 0;
    for (int64_t i = 0; i < x.size(); ++i) largest = std::max(largest, x[i]);
    for (int64_t i = 0; i < x.size(); ++i) total += y[i] = std::exp(x[i] - largest);
    const auto factor = static_cast<float>(kind == Softmax::kLog ? std::log(total) : 1 / total);
    for (int64_t i = 0; i < x.size(); ++i) {
      y[i] = kind == Softmax::kLog ? x[i] - largest - factor : y[i] * factor;
    }
  });
  builder.complete(id, out);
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
  const View in = builder.view(builder.node(id).inputs[0]);
  const Shape& shape = builder.node(id).shape;
  const View out = builder.allocate(shape, axis_range(0, std::ssize(shape)), false, in.dtype);
  Shape kept = in.shape;
  for (const int64_t axis : op.dim) kept[axis] = 1;
  if (in.dtype != DType::kFloat32) {
    add_integer_reduction(builder, op, in, *out.reshaped(kept));
    return builder.complete(id, out);
  }
  add_lines(builder, in, *out.reshaped(kept), op.dim, "reduce",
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

struct PlainMatMul {
  View a, b, out;
  Offsets a_rows, b_matrices;

  Views reads() const { return {a, b}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const int64_t row = out.rank() - 2;
    const int64_t columns = out.shape.back();
    const Range rows = context.share(std::ssize(a_rows));
    for (int64_t i = rows.first; i < rows.last; ++i) {
      const float* left = context.at(a) + a_rows[i];
      for (int64_t j = 0; j < columns; ++j) {
        const float* right = context.at(b) + b_matrices[i / out.shape[row]] + j * b.strides.back();
        double sum = 0;
        for (int64_t k = 0; k < a.shape.back(); ++k) {
          sum += double{left[k * a.strides.back()]} * right[k * b.strides[row]];
        }
        context.at(out)[i * columns + j] = static_cast<float>(sum);
      }
    }
  }
};

inline void lower(ProgramBuilder& builder, const MatMul& /*op*/, NodeId id) {
  const Node& node = builder.node(id);
  const int64_t row = std::ssize(node.shape) - 2;
  const auto operand = [&](size_t i) {
    const View view = builder.view(node.inputs[i]);
    Shape shape(node.shape.begin(), node.shape.end() - 2);
    shape.insert(shape.end(), view.shape.end() - 2, view.shape.end());
    return view.broadcast_to(shape);
  };
  const View a = operand(0);
  const View b = operand(1);
  const View out = builder.allocate(node.shape, axis_range(0, row + 2), false);
  const int64_t flops = flops_of(builder.graph(), node);
  builder.add(
      PlainMatMul{a, b, out, a.offsets(axis_range(0, row + 1)), b.offsets(axis_range(0, row))},
      {.kernel = "plain matmul", .flops = flops, .cycles = flops});
  builder.complete(id, out);
}

}  // namespace refcnn::fast

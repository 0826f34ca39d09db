#include "fast/steps/matmul.hpp"

#include <algorithm>

#include "fast/steps/filters.hpp"

namespace refcnn::fast {
namespace {

/// Each panel of the second operand is packed into scratch memory, and then stands for weights.
struct PackedMatMul {
  View a, b, out;
  Offsets a_rows, a_columns, b_matrices, out_rows;
  std::vector<Panel> panels;
  const float* zeros;

  Views reads() const { return {a, b}; }
  Views writes() const { return {out}; }

  void pack(const Context& context, int64_t matrix, const Panel& panel) const {
    const int64_t width = int64_t{panel.vectors} * context.kernels.lanes,
                  depth = std::ssize(a_columns);
    const int64_t count = std::min(width, out.shape.back() - panel.first_output);
    const int64_t down = b.strides[b.rank() - 2], across = b.strides.back();
    const float* in = context.at(b) + b_matrices[matrix] + panel.first_output * across;
    if (down == 1 && std::min(depth, count) * b.element_size() >= TransposeCall::kFewestBytes) {
      return context.kernels.transpose({.element_size = b.element_size(),
                                        .in = in,
                                        .in_stride = across,
                                        .out = context.scratch,
                                        .out_stride = width,
                                        .rows = depth,
                                        .columns = count});
    }
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < count; ++j)
        context.scratch[k * width + j] = in[k * down + j * across];
    }
  }

  void operator()(const Context& context) const {
    const int64_t rows = out.shape[out.rank() - 2], count = std::ssize(panels);
    const Range mine = context.share(std::ssize(b_matrices) * count * rows);
    for (int64_t i = mine.first, taken = 0; i < mine.last; i += taken) {
      const int64_t matrix = i / rows / count, row = matrix * rows + i % rows;
      const Panel& panel = panels[i / rows % count];
      taken = std::min(rows - i % rows, mine.last - i);
      pack(context, matrix, panel);
      context.kernels.gemm({.a = context.at(a),
                            .rows = &a_rows[row],
                            .row_count = taken,
                            .columns = a_columns.data(),
                            .depth = std::ssize(a_columns),
                            .weights = context.scratch,
                            .vectors = panel.vectors,
                            .bias = zeros,
                            .out = context.at(out) + panel.first_output,
                            .out_rows = &out_rows[row]});
    }
  }
};

}  // namespace

void add_matmul(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Kernels& kernels = builder.kernels();
  const int64_t last = std::ssize(node.shape) - 1,
                widest = int64_t{kernels.most_vectors} * kernels.lanes;
  const auto operand = [&](size_t i) {
    const View view = builder.view(node.inputs[i]);
    Shape shape(node.shape.begin(), node.shape.end() - 2);
    shape.insert(shape.end(), view.shape.end() - 2, view.shape.end());
    return view.broadcast_to(shape);
  };
  const View a = operand(0), b = operand(1), out = builder.allocate_pixels(node.shape, last);
  const int64_t flops = flops_of(builder.graph(), node);
  builder.add(PackedMatMul{.a = a,
                           .b = b,
                           .out = out,
                           .a_rows = a.offsets(axis_range(0, last)),
                           .a_columns = a.offsets({last}),
                           .b_matrices = b.offsets(axis_range(0, last - 1)),
                           .out_rows = out.offsets(axis_range(0, last)),
                           .panels = Filters{{}, node.shape[last], 1, 1, 1}.panels(kernels),
                           .zeros = builder.zeros(widest)},
              {.kernel = "matmul",
               .flops = flops,
               .cycles = flops / (3 * int64_t{kernels.lanes}),
               .scratch = a.shape[last] * widest});
  builder.complete(id, out);
}

}  // namespace refcnn::fast

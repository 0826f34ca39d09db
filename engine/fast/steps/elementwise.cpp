#include "fast/steps/elementwise.hpp"

#include <algorithm>

#include "fast/steps/copy.hpp"

namespace refcnn::fast {
namespace {

/// The order of the operand with the most elements, which then need not move.
Shape common_order(const std::vector<View>& operands, const Shape& shape) {
  const View& largest = *std::max_element(operands.begin(), operands.end(), [](auto& a, auto& b) {
    return element_count(a.shape) < element_count(b.shape);
  });
  return largest.shape == shape ? largest.memory_order() : axis_range(0, std::ssize(shape));
}

/// Joins neighbouring axes wherever all the views can, and leaves at least two.
void merge_axes(std::vector<View>& views) {
  for (int64_t axis = views[0].rank() - 1; axis-- > 0;) {
    const auto joins = [&](const View& view) {
      return view.shape[axis] == 1 ||
             view.strides[axis] == view.strides[axis + 1] * view.shape[axis + 1];
    };
    if (!std::all_of(views.begin(), views.end(), joins)) continue;
    for (View& view : views) {
      view.shape[axis + 1] *= view.shape[axis];
      view.shape.erase(view.shape.begin() + axis);
      view.strides.erase(view.strides.begin() + axis);
    }
  }
  for (View& view : views) {
    view.shape.insert(view.shape.begin(), 2, 1);
    view.strides.insert(view.strides.begin(), 2, 0);
  }
}

}  // namespace

void add_elementwise(ProgramBuilder& builder, NodeId id, ElementwiseCall::Function function,
                     std::vector<View> operands, const Unary& activation) {
  const Shape& shape = builder.node(id).shape;
  const Shape order = common_order(operands, shape);
  const bool pixels = order.size() > 1 && order.back() == 1;
  const View out = pixels ? builder.allocate_pixels_for(id) : builder.allocate(shape, order, false);

  std::vector<View> views = {out.permuted(order)};
  bool whole_vectors = pixels;
  for (View& operand : operands) {
    View aligned = operand.broadcast_to(shape);
    if (!order.empty() && aligned.strides[order.back()] > 1) {
      Shape own(shape.size() - operand.shape.size(), 1);
      own.insert(own.end(), operand.shape.begin(), operand.shape.end());
      const View copy = builder.allocate(own, order, pixels);
      add_copy(builder, copy, operand.broadcast_to(own));
      aligned = (operand = copy).broadcast_to(shape);
    }
    whole_vectors &= !builder.is_external(operand);
    views.push_back(aligned.permuted(order));
  }
  for (View& view : views) {
    if (whole_vectors) view.shape.back() = round_up(view.shape.back(), builder.kernels().lanes);
  }
  merge_axes(views);

  const int64_t row_axis = views[0].rank() - 2;
  std::vector<Offsets> blocks;
  blocks.reserve(views.size());
  for (const View& view : views) blocks.push_back(view.offsets(axis_range(0, row_axis)));
  const auto run = [=, activation = Activation(activation)](const Context& context) {
    const int64_t rows = views[0].shape[row_axis];
    const int64_t length = views[0].shape.back();
    // Threads share the rows of all blocks, or else the one row.
    const int64_t total = rows * std::ssize(blocks[0]);
    const Range mine = total > 1 ? context.share(total) : Range{0, 1};
    const Range lines = total > 1 ? Range{0, length} : context.share(ceil_div(length, kLine));
    const int64_t start = lines.first * kLine;
    for (int64_t row = mine.first, count = 0; row < mine.last; row += count) {
      count = std::min(rows - row % rows, mine.last - row);
      const auto operand = [&](size_t i) {
        const View& view = views[std::min(i, views.size() - 1)];
        const int64_t step = std::min<int64_t>(view.strides.back(), 1);
        return Operand{context.at(view) + blocks[std::min(i, views.size() - 1)][row / rows] +
                           row % rows * view.strides[row_axis] + start * step,
                       view.strides[row_axis], step};
      };
      context.kernels.elementwise({function, operand(1), operand(2), operand(3),
                                   const_cast<float*>(operand(0).data), views[0].strides[row_axis],
                                   count, std::min(lines.last * kLine, length) - start,
                                   &activation});
    }
  };
  operands.push_back(out);
  builder.add({{"", "elementwise"}, run, element_count(shape) / 4}, operands);
  builder.complete(id, out);
}

}  // namespace refcnn::fast

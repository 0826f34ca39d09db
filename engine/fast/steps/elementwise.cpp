#include "fast/steps/elementwise.hpp"

#include <algorithm>

#include "fast/float_mode.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

struct Elementwise {
  ElementwiseCall::Function function;
  Activation activation;
  Loops loops;

  Views reads() const { return loops.operands(); }
  Views writes() const { return {loops.result()}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    loops.share(context, [&](int64_t row, int64_t rows, Range columns) {
      const auto operand = [&](size_t index) {
        const size_t i = std::min(index, loops.views.size() - 1);
        return Operand{.data = context.at(loops.views[i]) + loops.offset(i, row, columns.first),
                       .row_stride = loops.row_stride(i),
                       .step = std::min<int64_t>(loops.step(i), 1)};
      };
      context.kernels.elementwise(
          {.function = function,
           .a = operand(1),
           .b = operand(2),
           .c = operand(3),
           .out = context.at(loops.result()) + loops.offset(0, row, columns.first),
           .out_stride = loops.row_stride(0),
           .rows = rows,
           .length = columns.size(),
           .activation = &activation});
    });
  }
};

}  // namespace

void add_elementwise(ProgramBuilder& builder, NodeId id, ElementwiseCall::Function function,
                     std::vector<View> operands, const Unary& activation) {
  const Shape& shape = builder.node(id).shape;
  const Shape order = common_order(operands, shape);
  // A few channels that lie close together stay so, which leaves one long row.
  const auto is_narrow = [&](const View& view) {
    return view.shape == shape && shape[1] < builder.kernels().lanes &&
           view.extent() == element_count(shape);
  };
  const bool pixels =
      order.size() > 1 && order.back() == 1 && std::ranges::none_of(operands, is_narrow);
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
  builder.add(Elementwise{function, Activation(activation), Loops(std::move(views))},
              {.kernel = "elementwise", .cycles = element_count(shape) / 4});
  builder.allow_overwriting(operands[0], out);
  builder.complete(id, out);
}

}  // namespace refcnn::fast

#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

/// Joins neighbouring axes wherever all the views can, and leaves at least two.
void merge_axes(Views& views) {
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

Shape common_order(const Views& operands, const Shape& shape) {
  const View& largest = *std::max_element(operands.begin(), operands.end(), [](auto& a, auto& b) {
    return element_count(a.shape) < element_count(b.shape);
  });
  return largest.shape == shape ? largest.memory_order() : axis_range(0, std::ssize(shape));
}

Loops::Loops(Views aligned) : views(std::move(aligned)) {
  merge_axes(views);
  const int64_t row_axis = result().rank() - 2;
  rows = result().shape[row_axis];
  for (const View& view : views) blocks.push_back(view.offsets(axis_range(0, row_axis)));
}

}  // namespace refcnn::fast

#include "fast/view.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/fail.hpp"

namespace refcnn::fast {

void require_addressable(int64_t elements) {
  if (elements > std::numeric_limits<std::int32_t>::max()) {
    fail("the fast back end would need over 2^31 elements for this input size");
  }
}

View View::sliced(int64_t axis, int64_t start, int64_t count, int64_t step) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.shape[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

View View::permuted(const Shape& order) const {
  View view{buffer, offset, {}, {}, dtype};
  for (const int64_t axis : order) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

View View::broadcast_to(const Shape& target) const {
  View view{buffer, offset, target, Shape(target.size(), 0), dtype};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1) view.strides[axis + view.rank() - rank()] = strides[axis];
  }
  return view;
}

std::optional<View> View::reshaped(const Shape& target) const {
  View view{buffer, offset, target, Shape(target.size(), 1), dtype};
  // From the innermost axis out, deal the new axes out of runs of evenly spaced elements.
  int64_t next = rank();
  int64_t run = 1;
  int64_t stride = 1;
  for (int64_t axis = view.rank(); axis-- > 0;) {
    while (run % target[axis] != 0) {
      if (shape[--next] == 1) continue;
      if (run == 1) stride = strides[next];
      if (strides[next] != stride * run) return std::nullopt;
      run *= shape[next];
    }
    view.strides[axis] = stride;
    stride *= target[axis];
    run /= target[axis];
  }
  return view;
}

int64_t View::extent() const {
  int64_t last = 0;
  for (int64_t axis = 0; axis < rank(); ++axis) last += (shape[axis] - 1) * strides[axis];
  return last + 1;
}

Shape View::memory_order() const {
  Shape order = axis_range(0, rank());
  const auto key = [&](int64_t axis) { return std::pair(shape[axis] == 1, strides[axis]); };
  std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) { return key(a) > key(b); });
  return order;
}

Offsets View::offsets(const Shape& axes) const {
  Offsets table = {0};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const size_t inner = table.size();
    table.resize(inner * shape[*axis]);
    for (size_t i = inner; i < table.size(); ++i) {
      table[i] = table[i - inner] + static_cast<std::int32_t>(strides[*axis]);
    }
  }
  return table;
}

Shape axis_range(int64_t first, int64_t last) {
  Shape axes(last - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Shape other_axes(int64_t rank, const Shape& axes) {
  Shape others = axis_range(0, rank);
  for (const int64_t axis : axes) std::erase(others, axis);
  return others;
}

}  // namespace refcnn::fast

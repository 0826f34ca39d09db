#include "core/shape.hpp"

#include <algorithm>
#include <charconv>

#include "core/fail.hpp"

namespace refcnn {

int64_t element_count(std::span<const int64_t> shape) {
  constexpr int64_t kLargest = int64_t{1} << 59;
  // Sizes of 0 are left out of the check, so that the strides of an empty tensor cannot overflow.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", shape_text(shape));
    if (size > kLargest / count) fail("the shape {} overflows", shape_text(shape));
    empty |= size == 0;
    count *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

int64_t element_count(const Shape& shape, int64_t first, int64_t last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_strides(const Shape& shape, const Shape& target) {
  const Shape own = strides_of(shape);
  Shape strides(target.size(), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) strides[axis + target.size() - shape.size()] = own[axis];
  }
  return strides;
}

std::string shape_text(std::span<const int64_t> shape) {
  if (shape.empty()) return "scalar";
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

Shape parse_shape(std::string_view text) {
  if (text == "scalar") return {};
  Shape shape;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    const auto parsed = std::from_chars(next, end, shape.emplace_back());
    next = parsed.ptr;
    if (parsed.ec != std::errc() || shape.back() < 0 || (next != end && *next != 'x')) {
      fail("'{}' is not a shape such as 1x3x224x224", text);
    }
    if (next == end) return shape;
  }
}

}  // namespace refcnn

// Where a tensor's elements lie. Slices, permutations and most reshapes only make another view.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/shape.hpp"

namespace refcnn::fast {

/// Offsets in elements. They have 32 bits because kernels read them in their inner loops.
using Offsets = std::vector<std::int32_t>;

/// Throws where so many elements are beyond the reach of an offset.
void require_addressable(int64_t elements);

struct View {
  int buffer = 0;
  int64_t offset = 0;
  Shape shape;
  /// Never negative.
  Shape strides;
  DType dtype = DType::kFloat32;

  bool operator==(const View&) const = default;

  int64_t rank() const { return std::ssize(shape); }

  int64_t element_size() const { return static_cast<int64_t>(dtype_size(dtype)); }

  View sliced(int64_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  View permuted(const Shape& order) const;
  View broadcast_to(const Shape& target) const;
  /// Empty where the elements would have to move.
  std::optional<View> reshaped(const Shape& target) const;

  /// How many elements lie from its first to its last.
  int64_t extent() const;
  /// The axes from the outermost in memory to the innermost; those of size 1 come first.
  Shape memory_order() const;
  /// Whether neighbours along `axis` are neighbours in memory.
  bool is_contiguous_along(int64_t axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  /// From the first element to each element of the given axes, in row-major order.
  Offsets offsets(const Shape& axes) const;
};

using Views = std::vector<View>;

/// The axes from `first` up to `last`.
Shape axis_range(int64_t first, int64_t last);
/// The axes of a tensor of `rank` that are not in `axes`, in order.
Shape other_axes(int64_t rank, const Shape& axes);

}  // namespace refcnn::fast

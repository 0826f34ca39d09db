// Copying strided elements into row-major order.
#pragma once

#include "core/shape.hpp"

namespace refcnn {

/// The elements of `shape`, `strides` elements apart from `first`. The caller checks the bounds.
Bytes gather_strided(const std::byte* first, size_t element_size, const Shape& shape,
                     const Shape& strides);

/// Axis i of the result is axis `order[i]` of the tensor, whose type and printed digits it keeps.
Tensor permuted(const Tensor& tensor, const Shape& order);

}  // namespace refcnn

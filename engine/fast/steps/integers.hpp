// Reading, writing and combining elements of any integer type, as int64.
#pragma once

#include <algorithm>

#include "graph/ops.hpp"

namespace refcnn::fast {

/// `count` elements that lie `step` apart, from element `first` of `data` on.
void load_integers(DType dtype, std::byte* data, int64_t first, int64_t step, int64_t count,
                   int64_t* values);
/// The same the other way. A value wraps around into the type.
void store_integers(DType dtype, std::byte* data, int64_t first, int64_t step, int64_t count,
                    const int64_t* values);

/// a = op(a) and a = op(a, b), for `count` elements.
void apply_to_integers(const Unary& op, int64_t* a, int64_t count);
void apply_to_integers(const Binary& op, int64_t* a, const int64_t* b, int64_t count);

}  // namespace refcnn::fast

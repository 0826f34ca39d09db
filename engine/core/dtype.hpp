// Element types: their names, and conversion between them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn {

/// The type that dtype_name() calls `name`.
std::optional<DType> dtype_from_name(std::string_view name);

bool is_floating(DType dtype);

/// Converts `out.size()` elements at any alignment. T is float, double or std::int64_t; a value
/// that std::int64_t cannot hold is an error.
template <class T>
void convert_elements(DType dtype, const std::byte* in, std::span<T> out);

/// A tensor of an integer type or of booleans. A value that the type cannot hold wraps around.
Tensor integer_tensor(DType dtype, Shape shape, std::span<const std::int64_t> values);

/// How a floating-point type spaces its values.
struct FloatLayout {
  int fraction_bits;
  /// Below 2 to this power the spacing stays the same.
  int least_exponent;
  double greatest;
  /// What a larger value becomes: infinity, or NaN in a type that has none.
  double overflow;
};
FloatLayout float_layout(DType dtype);

/// The nearest value of a floating-point type, ties to even.
double rounded_to(DType dtype, double value);

/// The bits of the nearest float16 or bfloat16, ties to even.
std::uint16_t to_float16(double value);
std::uint16_t to_bfloat16(double value);

}  // namespace refcnn

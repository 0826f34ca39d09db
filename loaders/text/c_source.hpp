// What reading arrays from C needs beyond the grammar of brackets.
#pragma once

#include <string>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn::text {

/// The text with each `#define NAME {1, 2}` or `#define NAME 1, 2` as `NAME = {1, 2};`, and without
/// other macros and the `extern "C"` that a header has for C++. Lines keep their numbers.
std::string macros_as_assignments(std::string_view text);

struct IntegerType {
  int bits;
  bool is_signed;
};

/// The integer type that a declaration's words spell, where its width is the same everywhere.
std::optional<IntegerType> integer_type(const std::vector<std::string_view>& words);

/// As a compiler stores the values in such a type, where 0xFF in an int8_t is -1.
Tensor stored_in(const Tensor& tensor, IntegerType type);

}  // namespace refcnn::text

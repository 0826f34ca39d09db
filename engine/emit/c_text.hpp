// Names and numbers as C source.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "refcnn/tensor.hpp"

namespace refcnn::emit {

/// Safe both in a string literal and in a comment: anything doubtful is an octal escape.
std::string escaped(std::string_view text);

std::string upper_case(std::string text);

/// The shortest literal that reads back as `value` rounded to `dtype`.
std::string literal(double value, DType dtype);

std::string integer_literal(std::int64_t value);

/// "float" or "double".
const char* real_type(DType dtype);

/// "real" for float32, and else the type from stdint.h. A boolean is a uint8_t that is 0 or 1.
std::string c_type(DType dtype);

/// `static const type name[] = {...};`, in lines of at most 100 columns.
std::string array_definition(std::string_view type, std::string_view name,
                             const std::vector<std::string>& items);

/// The same as the member `values` of a union, which is how C99 starts an array on a word.
std::string aligned_definition(std::string_view type, std::string_view name,
                               const std::vector<std::string>& items);

/// "function(a, b);", indented and wrapped.
std::string call_text(std::string_view function, const std::vector<std::string>& arguments);

/// Hands out distinct identifiers that resemble layers' names.
class Identifiers {
 public:
  /// The suffix keeps it apart from C's keywords, libm and the kernels.
  std::string make(std::string_view name, std::string_view suffix);

 private:
  std::set<std::string> taken_;
};

}  // namespace refcnn::emit

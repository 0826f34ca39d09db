// Numbers in text, whatever the locale.
#pragma once

#include "core/shape.hpp"

namespace refcnn::text {

/// The value of a whole word such as "-1.5e3", "+2.f", "0xFF" or "nan".
std::optional<double> parse_number(std::string_view word);

/// Whether a word is digits alone, after any sign.
bool is_integer(std::string_view word);

/// Throws the error that best explains why `word` is not a number.
[[noreturn]] void fail_on_word(std::string_view word);

/// Gathers the numbers of one tensor, and how finely they were printed.
class Numbers {
 public:
  /// `word` is how `value` was written.
  void add(std::string_view word, double value);
  /// Float64, or 64-bit integers where all are whole and one is too large for a double.
  Tensor finish(Shape shape);

 private:
  std::vector<double> values_;
  std::vector<std::pair<size_t, std::string>> large_integers_;
  bool all_integers_ = true;
  std::optional<PrintedDigits> digits_;
};

}  // namespace refcnn::text

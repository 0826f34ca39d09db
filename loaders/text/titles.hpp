// Telling a title from a name that values follow, which must never be dropped as one.
#pragma once

#include <string_view>

namespace refcnn::text {

/// The numbers that a line of words holds.
struct TitleNumbers {
  /// Whether they look like values: fractions side by side, or several numbers that end the line.
  /// Sizes after a word such as "shape" do not.
  bool row = false;
  /// The numbers that end the line, and how many they are.
  std::string_view last;
  int last_count = 0;
  bool last_are_integers = true;
  /// Whether a ':' or '=' comes before those.
  bool after_name = false;
};

TitleNumbers numbers_in_title(std::string_view line);

[[noreturn]] void fail_on_title(std::string_view line);

}  // namespace refcnn::text

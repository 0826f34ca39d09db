#include "loaders/text/titles.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "loaders/text/numbers.hpp"

namespace refcnn::text {
namespace {

bool names_sizes(std::string_view word) {
  for (const std::string_view part : {"shape", "Shape", "size", "Size", "dim", "Dim"}) {
    if (word.find(part) != word.npos) return true;
  }
  return false;
}

}  // namespace

TitleNumbers numbers_in_title(std::string_view line) {
  constexpr std::string_view kGaps = " \t\r\"',;|[](){}";
  /// More integers than this in brackets are no shape.
  constexpr int kLargestRank = 6;
  TitleNumbers found;
  std::string_view name;
  for (size_t start = 0; (start = line.find_first_not_of(kGaps, start)) != line.npos;) {
    std::string_view word = line.substr(start, line.find_first_of(kGaps, start) - start);
    // A name may touch its first number, but a time of day is one word.
    const size_t mark = word.find_first_of(":=");
    if (mark != word.npos && (word[0] < '0' || word[0] > '9')) word = word.substr(0, mark + 1);
    if (parse_number(word)) {
      if (found.last_count++ == 0) found.last = line.substr(start);
      found.last_are_integers &=
          word.find_first_of(".nN") == word.npos && word.find("e-") == word.npos;
      found.row |= found.last_count > (found.last_are_integers ? kLargestRank : 1);
    } else {
      if (word.size() > 1) name = word;
      found = {.row = found.row, .after_name = word.ends_with(':') || word.ends_with('=')};
    }
    start += word.size();
  }
  const bool bracketed = found.last.find_first_of("])}") != found.last.npos;
  if (found.last_are_integers && (bracketed || names_sizes(name))) return {.row = found.row};
  found.row |= found.last_count > 1;
  return found;
}

void fail_on_title(std::string_view line) {
  fail(
      "'{}' may be a title, or a name with values: put # before a title, and write values as name "
      "= [1, 2]",
      line.substr(0, 40));
}

}  // namespace refcnn::text

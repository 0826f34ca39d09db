#include "tasks/evaluation/csv_rows.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace refcnn::evaluation {
namespace {

std::string without_spaces_around(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    // A no-break space comes with text that was pasted.
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return std::string(text);
}

}  // namespace

bool CsvRows::next() {
  if (rest_.empty()) return false;
  line_ = ++lines_passed_;
  cells_ = {take_cell()};
  while (rest_.starts_with(separator_)) {
    rest_.remove_prefix(1);
    cells_.push_back(take_cell());
  }
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
  return true;
}

std::string CsvRows::take_cell() {
  while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  std::string cell = rest_.starts_with('"') ? take_quoted() : "";
  const char ends[] = {separator_, '\r', '\n'};
  const std::string_view plain = rest_.substr(0, rest_.find_first_of(ends, 0, std::size(ends)));
  rest_.remove_prefix(plain.size());
  return without_spaces_around(cell.append(plain));
}

std::string CsvRows::take_quoted() {
  std::string cell;
  for (bool is_first = true; rest_.starts_with('"'); is_first = false) {
    const size_t end = rest_.find('"', 1);
    if (end == rest_.npos) fail("line {} opens a quote that is never closed", line_);
    // Two quotes in a row stand for one.
    cell += is_first ? rest_.substr(1, end - 1) : rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
  }
  lines_passed_ += std::ranges::count(cell, '\n');
  return cell;
}

}  // namespace refcnn::evaluation

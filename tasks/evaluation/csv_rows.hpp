// The rows of a CSV table, one at a time.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace refcnn::evaluation {

class CsvRows {
 public:
  /// `text` must outlive it.
  CsvRows(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Moves to the next row; false after the last.
  bool next();

  /// Without quotes, and without the spaces around them.
  const std::vector<std::string>& cells() const { return cells_; }
  /// Empty beyond the row's end.
  std::string cell(std::size_t column) const {
    return column < cells_.size() ? cells_[column] : "";
  }
  /// Where the row starts, from 1.
  std::size_t line() const { return line_; }

 private:
  std::string take_cell();
  std::string take_quoted();

  std::string_view rest_;
  char separator_;
  std::vector<std::string> cells_;
  std::size_t line_ = 0, lines_passed_ = 0;
};

}  // namespace refcnn::evaluation

#include "loaders/text/table.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "loaders/text/numbers.hpp"
#include "loaders/text/titles.hpp"

namespace refcnn::text {
namespace {

using Cells = std::vector<std::string_view>;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kPadding = " \t\"',;|";

bool has(std::string_view text, char letter) { return text.find(letter) != kNowhere; }

std::string_view trimmed(std::string_view text, std::string_view padding = " \t\"'") {
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return text.substr(0, text.find_last_not_of(padding) + 1);
}

struct Line {
  size_t number;
  std::string_view text;
};

/// A mark inside a word, as in 1.#INF, starts no comment. Nor does what a spreadsheet writes for a
/// failed cell, such as #N/A or #DIV/0!.
size_t comment_start(std::string_view line, std::string_view mark) {
  for (size_t at = line.find(mark); at != kNowhere; at = line.find(mark, at + 1)) {
    const std::string_view word = line.substr(at, 8);
    const bool failed_cell =
        word.starts_with("#N/A") || word.starts_with("#NAME?") || (mark == "#" && has(word, '!'));
    if (!failed_cell && (at == 0 || has(kPadding, line[at - 1]))) return at;
  }
  return kNowhere;
}

/// Without comments, and without rows that hold nothing.
std::vector<Line> lines_of(std::string_view text) {
  std::vector<Line> lines;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::find_if(text.begin(), text.end(),
                                    [](char letter) { return letter == '\n' || letter == '\r'; }) -
                       text.begin();
    std::string_view line = text.substr(0, end);
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
    line = line.substr(0, std::min(comment_start(line, "#"), comment_start(line, "//")));
    if (!trimmed(line, kPadding).empty()) lines.push_back({number, line});
  }
  return lines;
}

/// A space stands for any run of spaces and tabs. Empty cells at the end are dropped.
Cells split(std::string_view line, char separator) {
  Cells cells;
  bool quoted = false;
  for (size_t start = 0, i = 0; i <= line.size(); ++i) {
    if (i < line.size()) {
      quoted ^= line[i] == '"';
      if (quoted || (line[i] != separator && (separator != ' ' || line[i] != '\t'))) continue;
    }
    if (separator != ' ' || i > start) cells.push_back(trimmed(line.substr(start, i - start)));
    start = i + 1;
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

bool starts_like_number(std::string_view cell) {
  if (cell.starts_with("\u2212")) return true;
  const size_t first = cell.find_first_not_of("+-.");
  return (first <= 2 && cell[first] >= '0' && cell[first] <= '9') || parse_number(cell);
}

bool is_missing_value(std::string_view cell) {
  for (const std::string_view mark :
       {"NA", "N/A", "n/a", "null", "NULL", "None", "-", "?", "..."}) {
    if (cell == mark) return true;
  }
  return cell.starts_with('#');
}

/// A damaged first row must not pass for a title, so a row is any line that is mostly numbers.
bool is_row(std::string_view line) {
  std::string spaced(line);
  std::replace_if(
      spaced.begin(), spaced.end(), [](char c) { return has(kPadding, c); }, ' ');
  const Cells words = split(spaced, ' ');
  const auto numbers = std::count_if(words.begin(), words.end(), [](std::string_view word) {
    const size_t digit = word.find_first_of("0123456789");
    const bool date = digit != kNowhere && word.find('-', digit) != kNowhere &&
                      !parse_number(word) && std::count(word.begin(), word.end(), '-') == 2 &&
                      !has(word, '.');
    return (starts_like_number(word) && !date) || is_missing_value(word);
  });
  if (2 * numbers == std::ssize(words)) return starts_like_number(words[0]) || has(words[1], '.');
  const bool sentence = std::any_of(words.begin(), words.end(), [](std::string_view word) {
    return word.ends_with(':') || word == "=" || word == "x";
  });
  return 2 * numbers > std::ssize(words) && !sentence;
}

char separator_of(std::string_view row) {
  for (const char separator : {';', '|'}) {
    if (has(row, separator)) return separator;
  }
  const std::string_view values = trimmed(row, " \t");
  if (has(values, ',')) {
    // Space inside what commas separate means that they are decimal commas.
    const Cells cells = split(values, ',');
    if (std::none_of(cells.begin(), cells.end(),
                     [](std::string_view cell) { return has(cell, ' ') || has(cell, '\t'); })) {
      return ',';
    }
  }
  return has(values, '\t') && !has(values, ' ') ? '\t' : ' ';
}

/// Decides what the commas and points of a whole table mean.
class DecimalMarks {
 public:
  /// `column` counts from 0.
  void see(std::string_view cell, size_t column) {
    points_ |= has(cell, '.');
    if (const size_t comma = cell.find(','); comma != kNowhere) {
      example_ = cell;
      const std::string_view whole = trimmed(cell.substr(0, comma), "+-");
      surely_decimal_ |= cell.size() != comma + 4 || whole.size() > 3 || whole.starts_with('0') ||
                         !is_integer(cell.substr(comma + 1));
    }
    if (column % 2 == 0) return;
    split_fractions_ = split_fractions_ && cell[0] >= '0' && cell[0] <= '9';
    padded_fraction_ |= (cell.size() > 1 && cell[0] == '0') || !is_integer(cell);
  }

  /// `headings` counts the cells of the line above the rows.
  void check(bool tight_commas, size_t columns, size_t headings) const {
    if (!example_.empty() && (points_ || !surely_decimal_)) {
      fail("'{}' may hold a decimal comma or a thousands separator: write numbers as 1234.5",
           example_.substr(0, 40));
    }
    if (tight_commas && example_.empty() && !points_ && split_fractions_ && headings != columns &&
        columns % 2 == 0 &&
        (columns == 2 || padded_fraction_ || (headings > 1 && columns == 2 * headings))) {
      fail(
          "the commas may be decimal commas or separators: write decimal points, or name the "
          "columns in a header");
    }
  }

 private:
  std::string_view example_;
  bool points_ = false;
  bool surely_decimal_ = false;
  bool split_fractions_ = true;
  bool padded_fraction_ = false;
};

bool counts_from(const Cells& cells, size_t first_cell, size_t first_value) {
  for (size_t i = first_cell; i < cells.size(); ++i) {
    if (cells[i] != std::to_string(i - first_cell + first_value)) return false;
  }
  return cells.size() > first_cell;
}

class TableReader {
 public:
  TableReader(std::string_view text, Reading& reading) : lines_(lines_of(text)) {
    while (first_ < lines_.size() && !is_row(lines_[first_].text)) ++first_;
    take_named_row();
    for (size_t i = 0; i < first_; ++i) {
      check_title(lines_[i]);
      reading.note(fmt::format("line {}", lines_[i].number), std::string(lines_[i].text));
    }
    if (first_ == lines_.size()) fail("the text holds no rows of numbers");
    separator_ = separator_of(lines_[first_].text);
    find_margin();
  }

  Tensor read() {
    for (size_t row = first_; row < lines_.size(); ++row) {
      try {
        read_row(split(lines_[row].text, separator_));
      } catch (const Error& error) {
        fail("line {}: {}", lines_[row].number, error.cause());
      }
    }
    const size_t headings = first_ > 0 ? cells(first_ - 1).size() : 0;
    if (headings > margin_ + columns_ && separator_ != ' ' &&
        lines_[first_].text.back() == separator_) {
      fail("the header names {} columns, but the values of the last are missing", headings);
    }
    // No number has a space after its decimal comma.
    const bool tight = separator_ == ',' && lines_[first_].text.find(", ") == kNowhere;
    marks_.check(tight, columns_, headings - std::min(headings, margin_));
    const auto rows = static_cast<int64_t>(lines_.size() - first_);
    const auto columns = static_cast<int64_t>(columns_);
    return numbers_.finish(rows == 1 || columns == 1 ? Shape{rows * columns}
                                                     : Shape{rows, columns});
  }

 private:
  Cells cells(size_t line) const { return split(lines_[line].text, separator_); }

  /// The words of the first row; none where there is no row.
  Cells first_row() const {
    return first_ < lines_.size() ? split(lines_[first_].text, separator_of(lines_[first_].text))
                                  : Cells();
  }

  /// In "fc: 0.5 1.5" above further rows, the values start after the name.
  void take_named_row() {
    if (first_ == 0) return;
    const TitleNumbers numbers = numbers_in_title(lines_[first_ - 1].text);
    if (numbers.after_name && numbers.last_count > 1 && !numbers.last_are_integers) {
      lines_[--first_].text = numbers.last;
    }
  }

  /// One number at the end of a title, as in "Layer 1", is a value only above a column like it.
  void check_title(const Line& title) const {
    const TitleNumbers numbers = numbers_in_title(title.text);
    const Cells row = first_row();
    const bool is_count = numbers.last == std::to_string(lines_.size() - first_);
    const bool heads_column =
        numbers.last_count == 1 && row.size() == 1 &&
        (!numbers.last_are_integers || is_integer(row[0]) || (numbers.after_name && !is_count));
    if (numbers.row || heads_column) {
      within(fmt::format("line {}", title.number), [&] { fail_on_title(title.text); });
    }
  }

  /// Finds the columns on the left that hold no values: empty ones, or the row numbers that pandas
  /// and R write under an empty heading.
  void find_margin() {
    const Cells top = cells(first_);
    const bool more = first_ + 1 < lines_.size();
    const Cells next = more ? cells(first_ + 1) : Cells();
    if (top.empty()) return;
    if (top[0].empty() && counts_from(top, 1, 0) && !next.empty() && next[0] == "0") {
      ++first_;
    } else if (first_ == 0 && top.size() > 1 && counts_from(top, 0, 0) && more &&
               std::none_of(next.begin(), next.end(), is_integer)) {
      fail("line {} may be column numbers or values: put # before it, or write 0.0",
           lines_[0].number);
    }
    const Cells header = first_ > 0 ? cells(first_ - 1) : Cells();
    const Cells row = cells(first_);
    numbered_ = header.size() > 1 && header[0].empty() && (row[0] == "0" || row[0] == "1");
    while (margin_ < row.size() && row[margin_].empty()) ++margin_;
    if (numbered_) margin_ = 1;
  }

  void read_row(const Cells& row) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (i >= margin_) {
        read_cell(row[i], i - margin_);
      } else if (numbered_ ? !is_integer(row[i]) : !row[i].empty()) {
        fail("the rows are ragged: this one starts in another column");
      }
    }
    const size_t columns = row.size() - std::min(margin_, row.size());
    if (columns_ == 0) columns_ = columns;
    if (columns != columns_ || columns == 0) {
      fail("the rows are ragged: this one has {} values, and the first has {}{}", columns, columns_,
           separator_ == ',' && columns + columns_ == 3 ? "; are these decimal commas?" : "");
    }
  }

  void read_cell(std::string_view cell, size_t column) {
    std::string pointed;
    if (has(cell, ',')) {
      pointed = cell;
      std::replace(pointed.begin(), pointed.end(), ',', '.');
    }
    const std::string_view word = pointed.empty() ? cell : pointed;
    const auto value = parse_number(word);
    if (!value && !pointed.empty() && starts_like_number(cell)) {
      fail("'{}' is not a number: a decimal comma cannot be mixed with other commas or points",
           cell.substr(0, 40));
    }
    if (!value) fail_on_word(cell);
    marks_.see(cell, column);
    numbers_.add(word, *value);
  }

  std::vector<Line> lines_;
  size_t first_ = 0;
  char separator_ = ' ';
  size_t margin_ = 0;
  bool numbered_ = false;
  size_t columns_ = 0;
  DecimalMarks marks_;
  Numbers numbers_;
};

}  // namespace

void read_table(std::string_view text, Reading& reading) {
  reading.add(std::string(kBareName), TableReader(text, reading).read());
}

}  // namespace refcnn::text

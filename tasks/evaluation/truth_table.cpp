// A table of files and their classes, as a script or a spreadsheet saves it.
#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "tasks/evaluation/csv_rows.hpp"
#include "tasks/evaluation/labelled_set.hpp"
#include "tasks/folders.hpp"

namespace refcnn::evaluation {
namespace {

namespace fs = std::filesystem;

/// Lower-case letters and digits alone; letters beyond ASCII stay as they are.
std::string loose_spelling(std::string_view text) {
  std::string loose;
  for (const unsigned char letter : text) {
    if (letter >= 'A' && letter <= 'Z') loose += char(letter - 'A' + 'a');
    if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter >= 0x80)
      loose += char(letter);
  }
  return loose;
}

/// Also "3.0", "3,00" and "3E+00", as a spreadsheet may show a 3. "3.000" could be three thousand.
std::optional<int64_t> whole_number_in(std::string text) {
  std::ranges::replace(text, ',', '.');
  double number = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_whole = error == std::errc() && end == text.data() + text.size() &&
                        number == std::floor(number) && std::abs(number) < 0x1p53;
  if (!is_whole || (number != 0 && text.ends_with(".000"))) return std::nullopt;
  return int64_t(number);
}

std::string_view table_text_in(const Bytes& content) {
  std::string_view text = as_text(content.view);
  if (text.starts_with("PK\3\4") || text.starts_with("\xD0\xCF"))
    fail("it is a workbook: save it as CSV UTF-8");
  if (text.find('\0') != text.npos)
    fail("it is not UTF-8 text: a folder's truth is a table, saved as CSV UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return text;
}

bool is_regular(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

class TruthTable {
 public:
  TruthTable(const fs::path& folder, const fs::path& table, const Classes& classes)
      : content_(read_file(table)), text_(table_text_in(content_)) {
    find_file_column({folder, table.parent_path()});
    find_header();
    if (!names_have_extensions_) settle_file_column();
    find_class_column();
    read_classes(classes);
  }

  void for_each(const VisitExample& visit) const {
    for (CsvRows rows(text_, separator_); rows.next();) {
      if (!is_sample(rows)) continue;
      const auto truth = truths_.find(rows.cell(class_column_));
      if (truth == truths_.end()) fail("the table changed while it was being read");
      visit({file_in(base_, rows.cell(file_column_)), 0, {truth->second}});
    }
  }

  /// All but its `for_each`.
  LabelledSet set;

 private:
  static bool is_named_like_a_sample(const std::string& name) {
    const size_t dot = name.rfind('.');
    if (dot == name.npos || name.size() - dot > 12 ||
        printable(name.substr(dot)) != name.substr(dot))
      return false;
    const fs::path path = path_from_text("x" + name.substr(dot));
    return is_named_like_a_picture(path) || is_named_like_a_tensor(path);
  }

  /// The name may be written as on Windows, or lack its extension. It may be of no file at all.
  static fs::path file_in(const fs::path& base, std::string name) {
    if (printable(name) != name) return base / path_from_text(printable(name));
    if (is_regular(base / path_from_text(name))) return base / path_from_text(name);
    std::ranges::replace(name, '\\', '/');
    for (const char* extension : {"", ".jpg", ".png", ".jpeg", ".JPG", ".JPEG", ".bmp", ".tif"}) {
      if (is_regular(base / path_from_text(name + extension)))
        return base / path_from_text(name + extension);
    }
    return base / path_from_text(name);
  }

  /// The first cell that names a file which exists settles the separator and the column.
  bool find_first_file(const fs::path& base, char separator, size_t last_line) {
    try {
      for (CsvRows rows(text_, separator); rows.next() && rows.line() <= last_line;) {
        for (size_t column = 0; rows.cells().size() > 1 && column < rows.cells().size(); ++column) {
          const fs::path file = file_in(base, rows.cell(column));
          // A title may name the table itself.
          if (rows.cell(column).empty() || !is_regular(file) ||
              (extension_of(file) == ".csv" && read_file(file).view.size() == content_.view.size()))
            continue;
          const bool has_extension = is_named_like_a_sample(rows.cell(column));
          if (first_line_ != 0 && (rows.line() > first_line_ || !has_extension)) continue;
          base_ = base;
          separator_ = separator;
          file_column_ = column;
          first_line_ = rows.line();
          names_have_extensions_ = has_extension;
          if (has_extension) return true;
        }
        if (first_line_ != 0) return true;
      }
    } catch (const Error&) {
      // Its quotes make sense with another separator.
    }
    return false;
  }

  /// Names start from the folder of pictures, or else from the table's own.
  void find_file_column(const std::vector<fs::path>& bases) {
    for (const size_t last_line : {size_t{20}, kSurveyed}) {
      for (const fs::path& base : bases) {
        for (const char separator : {',', ';', '\t', '|', ' '}) {
          if (find_first_file(base, separator, last_line)) return;
        }
      }
    }
    fail_for_lack_of_files(bases[0]);
  }

  [[noreturn]] static void fail_for_lack_of_files(const fs::path& base) {
    fail("no row names a file in {} beside its class; the table must be CSV in UTF-8",
         path_text(base));
  }

  void find_header() {
    for (CsvRows rows(text_, separator_); rows.next() && rows.line() < first_line_;) {
      const auto cells = std::ranges::count_if(
          rows.cells(), [](const std::string& cell) { return !cell.empty(); });
      if (cells > 1 && !is_named_like_a_sample(rows.cell(file_column_)) && !is_header(header_))
        header_ = rows.cells();
    }
  }

  std::string title_of(size_t column) const {
    return column < header_.size() ? loose_spelling(header_[column]) : "";
  }

  bool heads_classes(size_t column) const {
    return std::ranges::count(kClassTitles, title_of(column)) > 0;
  }

  /// The files that a column's first cells name.
  struct NamedFiles {
    size_t first_line = 0;
    bool have_extensions = false;
    std::set<std::string> names;
  };

  std::map<size_t, NamedFiles> files_by_column() const {
    std::map<size_t, NamedFiles> columns;
    for (CsvRows rows(text_, separator_); rows.next() && rows.line() < first_line_ + kSurveyed;) {
      for (size_t column = 0; rows.line() >= first_line_ && column < rows.cells().size();
           ++column) {
        const std::string name = rows.cell(column);
        if (name.empty() || heads_classes(column) || !is_regular(file_in(base_, name))) continue;
        columns.try_emplace(column, NamedFiles{rows.line(), is_named_like_a_sample(name)})
            .first->second.names.insert(name);
      }
    }
    return columns;
  }

  /// Beside files such as 3.png, a class or a row's number seems to name a file too.
  void settle_file_column() {
    std::map<size_t, NamedFiles> columns = files_by_column();
    if (columns.empty()) fail_for_lack_of_files(base_);
    size_t most = 0;
    for (const auto& entry : columns) most = std::max(most, entry.second.names.size());
    const auto keep_if_any = [&](const auto& is_likely) {
      if (std::ranges::any_of(columns, is_likely)) std::erase_if(columns, std::not_fn(is_likely));
    };
    keep_if_any([](const auto& entry) { return entry.second.have_extensions; });
    for (const std::string_view title : kFileTitles)
      keep_if_any([&](const auto& entry) { return title_of(entry.first) == title; });
    // Classes repeat, and files do not.
    keep_if_any([&](const auto& entry) { return 2 * entry.second.names.size() > most; });
    if (columns.size() > 1) {
      fail("columns {} and {} could both name the files: head the right one 'file'",
           columns.begin()->first + 1, columns.rbegin()->first + 1);
    }
    file_column_ = columns.begin()->first;
    first_line_ = columns.begin()->second.first_line;
    names_have_extensions_ = columns.begin()->second.have_extensions;
  }

  /// Titles, headers and empty rows are not. A row whose file is missing is.
  bool is_sample(const CsvRows& rows) const {
    const std::string name = rows.cell(file_column_);
    if (name.empty()) return false;
    const bool has_number = whole_number_in(rows.cell(class_column_)).has_value();
    if (rows.line() < first_line_)
      return is_named_like_a_sample(name) ? !rows.cell(class_column_).empty()
                                          : has_number && !names_have_extensions_;
    if (is_named_like_a_sample(name) || is_regular(file_in(base_, name))) return true;
    return !names_have_extensions_ &&
           (has_number || (!rows.cell(class_column_).empty() && rows.cells() != header_));
  }

  void find_class_column() {
    std::set<size_t> filled;
    for (CsvRows rows(text_, separator_); rows.next();) {
      const std::string name = rows.cell(file_column_);
      if (!is_named_like_a_sample(name) && (names_have_extensions_ || rows.line() < first_line_ ||
                                            !is_regular(file_in(base_, name))))
        continue;
      for (size_t column = 0; column < rows.cells().size(); ++column) {
        if (column != file_column_ && !rows.cells()[column].empty()) filled.insert(column);
      }
    }
    if (filled.empty()) fail("it has no column of classes");
    class_column_ = *filled.begin();
    // Where the column that is headed for classes is empty, a lone other one may number the rows.
    const bool is_lone = filled.size() == 1;
    for (size_t column = 0; is_lone && !heads_classes(class_column_) && column < header_.size();
         ++column) {
      if (column != file_column_ && heads_classes(column))
        fail("its column '{}' is empty", header_[column]);
    }
    if (is_lone) return;
    for (const std::string_view title : kClassTitles) {
      for (const size_t column : filled) {
        if (title_of(column) != title) continue;
        class_column_ = column;
        set.notes.push_back(fmt::format("took the classes from the column '{}'", header_[column]));
        return;
      }
    }
    fail("it has {} columns beside the files: head the right one 'class'", filled.size());
  }

  static bool is_header(const std::vector<std::string>& cells) {
    return std::ranges::any_of(cells, [](const std::string& cell) {
      return std::ranges::count(kClassTitles, loose_spelling(cell)) > 0;
    });
  }

  /// Each way in which a class is written, with the first line that has it.
  std::map<std::string, size_t> survey_rows() {
    std::map<std::string, size_t> spellings;
    std::vector<size_t> hashes;
    std::vector<std::string> skipped;
    for (CsvRows rows(text_, separator_); rows.next();) {
      const std::string name = rows.cell(file_column_), truth = rows.cell(class_column_);
      if (!is_sample(rows)) {
        const bool is_puzzling =
            rows.line() > first_line_ && !(name + truth).empty() && rows.cells() != header_;
        if (is_puzzling) skipped.push_back(std::to_string(rows.line()));
        continue;
      }
      if (truth.empty()) fail("line {} gives '{}' no class", rows.line(), name);
      // The text of a name is not known where it is in another encoding.
      if (printable(name + truth) != name + truth)
        fail("line {} has a control character or is not UTF-8: save the table as CSV UTF-8",
             rows.line());
      spellings.emplace(truth, rows.line());
      hashes.push_back(std::hash<std::string>()(name));
    }
    set.size = hashes.size();
    std::ranges::sort(hashes);
    if (const auto repeats = hashes.end() - std::unique(hashes.begin(), hashes.end());
        repeats > 0) {
      set.notes.push_back(
          fmt::format("{} rows of the table repeat a file, which then counts again", repeats));
    }
    if (!skipped.empty())
      set.notes.push_back("skipped the lines of the table that name no file: " + listed(skipped));
    return spellings;
  }

  /// The model's labels where all are among them, or else numbers, or else names in sorted order.
  void read_classes(const Classes& classes) {
    const std::map<std::string, size_t> spellings = survey_rows();
    const auto is_label = [&](const auto& entry) { return classes.named(entry.first).has_value(); };
    const bool by_label = std::ranges::all_of(spellings, is_label);
    const auto numbers = std::ranges::count_if(
        spellings, [](const auto& entry) { return whole_number_in(entry.first).has_value(); });
    const bool by_number = !by_label && 2 * numbers >= std::ssize(spellings);
    if (!by_number && classes.labels.empty()) return number_in_sorted_order(spellings, classes);
    for (const auto& entry : spellings) {
      const std::string& text = entry.first;
      truths_[text] = within(fmt::format("line {}", entry.second), [&] {
        return by_number ? numbered_class(text, classes) : labelled_class(text, classes);
      });
    }
  }

  static int64_t numbered_class(const std::string& text, const Classes& classes) {
    const std::optional<int64_t> index = whole_number_in(text);
    if (index && *index >= 0 && *index < classes.count) return *index;
    fail("the class is '{}', but the model's are the whole numbers from 0 to {}", text,
         classes.count - 1);
  }

  static int64_t labelled_class(const std::string& text, const Classes& classes) {
    if (const std::optional<int64_t> index = classes.named(text)) return *index;
    const auto is_alike = [loose = loose_spelling(text)](const std::string& label) {
      return !loose.empty() && loose_spelling(label) == loose;
    };
    if (std::ranges::count_if(classes.labels, is_alike) == 1)
      return std::ranges::find_if(classes.labels, is_alike) - classes.labels.begin();
    fail("'{}' is none of the model's labels{}", text, suggestion(text, classes.labels));
  }

  void number_in_sorted_order(const std::map<std::string, size_t>& spellings,
                              const Classes& classes) {
    for (const auto& entry : spellings) {
      truths_[entry.first] = std::ssize(set.class_names);
      set.class_names.push_back(entry.first);
    }
    if (std::ssize(spellings) != classes.count) {
      fail(
          "it names {} classes ({}), but the model has {}, and no names for them: give those with "
          "{}",
          spellings.size(), listed(set.class_names), classes.count, option::kLabels);
    }
    set.notes.push_back(
        "the model has no labels, so the table's classes are numbered in sorted order: " +
        numbering_text(set.class_names));
  }

  /// The likeliest comes first.
  static constexpr std::string_view kClassTitles[] = {
      "class",   "label",     "truth",    "target", "classid", "classindex",
      "labelid", "classname", "category", "labels", "y"};
  static constexpr std::string_view kFileTitles[] = {"file",      "filename", "path", "image",
                                                     "imagename", "imageid",  "id"};
  /// How many lines are read to find the column of files.
  static constexpr size_t kSurveyed = 2000;

  Bytes content_;
  std::string_view text_;
  fs::path base_;
  char separator_ = ',';
  size_t file_column_ = 0, class_column_ = 0;
  /// Of the first row whose file exists.
  size_t first_line_ = 0;
  bool names_have_extensions_ = true;
  std::vector<std::string> header_;
  std::map<std::string, int64_t> truths_;
};

}  // namespace

LabelledSet table_set(const fs::path& folder, const fs::path& table, const Classes& classes) {
  const auto read = in_file(
      path_text(table), [&] { return std::make_shared<const TruthTable>(folder, table, classes); });
  LabelledSet set = read->set;
  set.for_each = [read](const VisitExample& visit) { read->for_each(visit); };
  return set;
}

}  // namespace refcnn::evaluation

// Results go to standard output; notes, errors and progress to standard error.
#pragma once

#include <chrono>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace refcnn::cli {

using Json = nlohmann::ordered_json;

/// Prints as it is: pass text from a file through printable() first.
void print(std::string_view text);
/// Indented, all ASCII, and ending in a newline.
std::string json_text(const Json& json);
void note(std::string_view text);
void report_error(std::string_view text);
/// A message from the library, with its options named as flags.
std::string with_flags(std::string_view message);
/// Whether something that was printed has been lost.
bool output_failed();

/// `word` as it must be typed for a POSIX shell to pass it on unchanged.
std::string shell_quoted(const std::string& word);

using Row = std::vector<std::string>;

/// Columns of printable text. `alignment` has 'l' or 'r' for each.
std::string table_text(const std::vector<Row>& rows, std::string_view alignment);

/// "1,234,567".
std::string with_separators(std::int64_t number);

/// A progress bar, shown only on a terminal and for more than one item.
class Progress {
 public:
  explicit Progress(std::size_t total, std::string label = {});
  ~Progress() { clear(); }
  void advance() { advance_to(done_ + 1); }
  void advance_to(std::size_t done);
  /// Call before printing anything else.
  void clear();

 private:
  std::string label_;
  std::size_t total_;
  std::size_t done_ = 0;
  bool enabled_;
  bool shown_ = false;
  std::chrono::steady_clock::time_point drawn_at_;
};

}  // namespace refcnn::cli

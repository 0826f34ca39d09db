#include "console.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "core/format.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn::cli {
namespace {

std::size_t character_count(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// A message that cannot be written is dropped: the exit status still tells.
void tell(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

std::string json_text(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

void note(std::string_view text) { tell("note: " + printable(with_flags(text)) + "\n"); }

void report_error(std::string_view text) { tell("refcnn: " + printable(with_flags(text)) + "\n"); }

std::string with_flags(std::string_view message) {
  return respelled(std::string(message), FrontEnd::kCommand);
}

bool output_failed() { return std::ferror(stdout) != 0; }

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_.,:/@+-").find(char(letter)) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + "'";
}

std::string table_text(const std::vector<Row>& rows, std::string_view alignment) {
  std::vector<Row> cells = rows;
  std::vector<std::size_t> widths(alignment.size());
  constexpr std::size_t kWidest = 80;  // One long name must not widen every row.
  for (Row& row : cells) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths.at(i) = std::max(widths.at(i), std::min(character_count(row[i]), kWidest));
    }
  }
  std::string text;
  for (const Row& row : cells) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - std::min(widths[i], character_count(row[i])), ' ');
      text += "  " + (alignment[i] == 'r' ? gap + row[i] : row[i] + gap);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string with_separators(std::int64_t number) {
  std::string text = std::to_string(number);
  for (auto at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(at, ",");
  return text;
}

Progress::Progress(std::size_t total, std::string label)
    : label_(std::move(label)), total_(total), enabled_(total > 1 && isatty(STDERR_FILENO) != 0) {}

void Progress::advance_to(std::size_t done) {
  done_ = done;
  const auto now = std::chrono::steady_clock::now();
  if (!enabled_ || (shown_ && now - drawn_at_ < std::chrono::milliseconds(100))) return;
  constexpr std::size_t kWidth = 30;
  tell(fmt::format("\r[{:<{}}] {}/{} {}", std::string(kWidth * done_ / total_, '#'), kWidth, done_,
                   total_, label_));
  drawn_at_ = now;
  shown_ = true;
}

void Progress::clear() {
  if (shown_) tell("\r\x1b[K");
  shown_ = false;
}

}  // namespace refcnn::cli

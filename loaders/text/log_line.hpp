// One line of a serial log, without what the monitor and the logger put around it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace refcnn::text {

using Words = std::vector<std::string_view>;

struct LogLine {
  /// What comes before the numbers that end the line.
  Words head;
  Words numbers;
  /// Whether a ':' or '=' lies between the two.
  bool separated = false;
  /// Whether dots stand for further numbers.
  bool is_elided = false;
};

/// Without the terminal's colours, and with one kind of line end.
std::string plain_text(std::string_view text);

/// The lines that are not empty. They refer to `plain`.
std::vector<LogLine> log_lines(std::string_view plain);

}  // namespace refcnn::text

#include "loaders/text/log_line.hpp"

#include <algorithm>
#include <cctype>

#include "loaders/text/numbers.hpp"

namespace refcnn::text {
namespace {

constexpr std::string_view kBetweenNumbers = " \t,;[](){}|";

/// What Arduino prints for a float of over 32 bits.
constexpr std::string_view kOverflow = "ovf";

bool is_decimal(char letter) { return letter >= '0' && letter <= '9'; }

Words split_at(std::string_view line, std::string_view separators) {
  Words words;
  for (size_t end = 0, start = 0; (start = line.find_first_not_of(separators, end)) != line.npos;) {
    end = line.find_first_of(separators, start);
    words.push_back(line.substr(start, end - start));
  }
  return words;
}

/// Drops dates, times of day, uptimes in brackets, and the arrow that Arduino's monitor adds.
std::string_view without_times(std::string_view line) {
  for (;;) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    const bool bracketed = line.starts_with('[') || line.starts_with('(');
    const size_t end = bracketed ? line.find_first_of("])") : line.find(' ');
    if (end == line.npos) return line;
    const std::string_view first = line.substr(bracketed ? 1 : 0, end - (bracketed ? 1 : 0)),
                           rest = line.substr(end + 1);
    const bool is_clock =
        first.size() >= 8 && is_decimal(first[0]) &&
        first.find_first_not_of("0123456789:.,-/TZ+ ") == first.npos &&
        (std::ranges::count(first, ':') >= 2 || (first[4] == '-' && first[7] == '-'));
    const size_t next = rest.find_first_not_of(" \t");
    const bool is_uptime = bracketed && split_at(first, " ,").size() == 1 &&
                           first.find_first_not_of("0123456789. ms") == first.npos &&
                           next != rest.npos && rest.find_first_of(",])", next) != next;
    if (!is_clock && !is_uptime && first != "->") return line;
    line = rest;
  }
}

/// Drops a remark such as "(10 values)" that follows a number.
std::string_view without_remark(std::string_view line) {
  const size_t open = line.rfind('(');
  if (open == line.npos || line.substr(0, line.find_last_not_of(" \t") + 1).back() != ')')
    return line;
  const Words before = split_at(line.substr(0, open), kBetweenNumbers);
  const auto is_number = [](std::string_view word) { return parse_number(word).has_value(); };
  const bool is_remark =
      !before.empty() && is_number(before.back()) &&
      !std::ranges::all_of(split_at(line.substr(open), kBetweenNumbers), is_number);
  return is_remark ? line.substr(0, open) : line;
}

/// With a format such as %9.6f, a minus sign takes the place of the space.
Words unglued(const Words& words) {
  Words parts;
  for (std::string_view word : words) {
    for (size_t minus = 0; (minus = word.find('-', 1)) != word.npos && is_decimal(word[minus - 1]);
         word.remove_prefix(minus)) {
      const std::string_view number = word.substr(0, minus);
      if (number.find('.') == number.npos || !parse_number(number)) break;
      parts.push_back(number);
    }
    parts.push_back(word);
  }
  return parts;
}

LogLine split_line(std::string_view text) {
  const size_t dots = std::min(text.find("..."), text.find("\xE2\x80\xA6"));
  LogLine line{.is_elided = dots != text.npos};
  text = without_remark(text.substr(0, dots));
  const size_t sign = text.find_last_of(":=");
  const Words words =
      unglued(split_at(text.substr(sign == text.npos ? 0 : sign + 1), kBetweenNumbers));
  auto first = words.end();
  while (first != words.begin() && (parse_number(first[-1]) || first[-1] == kOverflow)) --first;
  line.numbers = {first, words.end()};
  std::ranges::replace(line.numbers, kOverflow, "inf");
  line.separated = sign != text.npos && first == words.begin();
  const size_t end = line.separated         ? sign
                     : first == words.end() ? text.size()
                                            : first->data() - text.data();
  for (std::string_view word : split_at(text.substr(0, end), " \t,[](){}=\"'")) {
    while (word.ends_with(':')) word.remove_suffix(1);
    const auto is_letter = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter > 127;
    };
    if (std::ranges::any_of(word, is_letter)) line.head.push_back(word);
  }
  return line;
}

}  // namespace

std::string plain_text(std::string_view text) {
  std::string plain;
  for (size_t i = text.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < text.size(); ++i) {
    if (text[i] == '\x1b') {
      while (i + 1 < text.size() && text[i + 1] != '\n' &&
             std::isalpha(static_cast<unsigned char>(text[++i])) == 0) {
      }
    } else if (text[i] != '\0') {
      plain += text[i] == '\r' ? '\n' : text[i];
    }
  }
  return plain;
}

std::vector<LogLine> log_lines(std::string_view plain) {
  std::vector<LogLine> lines;
  for (const std::string_view line : split_at(plain, "\n"))
    lines.push_back(split_line(without_times(line)));
  return lines;
}

}  // namespace refcnn::text

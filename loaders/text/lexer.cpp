#include "loaders/text/lexer.hpp"

#include <algorithm>

#include "loaders/text/numbers.hpp"

namespace refcnn::text {
namespace {

bool is_space(char letter) { return static_cast<unsigned char>(letter) <= ' '; }

Kind kind_of(char letter) {
  switch (letter) {
    case '[':
    case '(':
    case '{': return Kind::kOpen;
    case ']':
    case ')':
    case '}': return Kind::kClose;
    case ',':
    case ';':
    case ':':
    case '=':
    case '|': return Kind::kSeparator;
    default: return Kind::kWord;
  }
}

/// Whether the line tells C's preprocessor to add or leave out text.
bool is_directive(std::string_view line) {
  if (!line.starts_with('#')) return false;
  line.remove_prefix(std::min(line.find_first_not_of(" \t", 1), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t(!<\""));
  return word == "if" || word == "ifdef" || word == "ifndef" || word == "else" || word == "elif" ||
         word == "include";
}

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text) {
  take();
  token_.starts_line = true;
}

void Lexer::skip_space() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_[0] == '#' || rest_.starts_with("//")) {
      length = std::min(rest_.find_first_of("\r\n"), rest_.size());
      token_.follows_directive |= is_directive(rest_.substr(0, length));
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size() - 2) + 2;
    } else if (rest_[0] == '\n' || rest_[0] == '\r') {
      token_.starts_line = true;
      quotes_are_letters_ = false;
    } else if (!is_space(rest_[0])) {
      return;
    }
    token_.spaced = true;
    rest_.remove_prefix(length);
  }
}

/// 0 where no string starts here.
size_t Lexer::string_length() {
  if ((rest_[0] != '"' && rest_[0] != '\'') || quotes_are_letters_) return 0;
  for (size_t i = 1; i < rest_.size() && rest_[i] != '\n' && rest_[i] != '\r'; ++i) {
    if (rest_[i] == rest_[0]) return i + 1;
    if (rest_[i] == '\\') ++i;
  }
  quotes_are_letters_ = true;
  return 0;
}

Token Lexer::take() {
  const Token taken = token_;
  token_ = {};
  skip_space();
  size_t length = 0;
  if (!rest_.empty()) {
    length = string_length();
    token_.kind = length > 0 ? Kind::kString : kind_of(rest_[0]);
    length = std::max<size_t>(length, 1);
  }
  if (token_.kind == Kind::kWord) {
    while (length < rest_.size() && !is_space(rest_[length]) &&
           kind_of(rest_[length]) == Kind::kWord) {
      ++length;
    }
    if (const auto number = parse_number(rest_.substr(0, length))) {
      token_.kind = Kind::kNumber;
      token_.number = *number;
    }
  }
  token_.text = rest_.substr(0, length);
  rest_.remove_prefix(length);
  return taken;
}

bool Lexer::accept(char symbol) {
  if (!token_.is(symbol)) return false;
  take();
  return true;
}

}  // namespace refcnn::text

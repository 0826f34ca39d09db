// Splits text into brackets, separators, numbers, words and strings, and drops comments.
#pragma once

#include <string_view>

#include "core/shape.hpp"

namespace refcnn::text {

enum class Kind { kEnd, kOpen, kClose, kSeparator, kNumber, kWord, kString };

struct Token {
  Kind kind = Kind::kEnd;
  /// A string keeps its quotes.
  std::string_view text;
  double number = 0;
  /// Whether space comes before it, and whether it is the first of its line.
  bool spaced = false;
  bool starts_line = false;
  /// Whether a line such as `#if` or `#include` was dropped just before it.
  bool follows_directive = false;

  bool is(char symbol) const { return text.size() == 1 && text[0] == symbol; }
};

/// A copy looks ahead without moving the original.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  Token take();
  /// Takes the next token if it is `symbol`.
  bool accept(char symbol);

 private:
  void skip_space();
  size_t string_length();

  std::string_view rest_;
  Token token_;
  /// Once a quote is left open, the rest of its line is not searched again for each further one.
  bool quotes_are_letters_ = false;
};

}  // namespace refcnn::text

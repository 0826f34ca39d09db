#include "loaders/text/array.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "loaders/text/numbers.hpp"

namespace refcnn::text {
namespace {

bool is_boolean(std::string_view word) {
  return word == "True" || word == "true" || word == "False" || word == "false";
}

/// NumPy 2 prints the items of a list as np.float32(0.5).
bool is_scalar_type(std::string_view word) {
  return word.starts_with("np.float") || word.starts_with("np.int") || word.starts_with("np.uint");
}

/// Below 8 the two readings agree.
void refuse_octal(const Token& token) {
  if (is_integer(token.text) && std::abs(token.number) >= 8 &&
      token.text[token.text.find_first_not_of("+-")] == '0') {
    fail("'{}' is octal in C and decimal elsewhere: drop its leading zero",
         token.text.substr(0, 40));
  }
}

void refuse_directive(const Token& open, const Token& next) {
  if (open.is('{') && next.follows_directive) {
    fail("an #if or #include inside an array decides its values: run the file through 'cc -E -P'");
  }
}

/// Watches the separators of one list for signs of decimal commas.
class Separators {
 public:
  void see(bool comma, const Token& next) {
    ++(comma ? commas_ : spaces_);
    // In "1,5, 2,25" every other comma is tight, and no number has a point.
    const bool tight = comma && !next.spaced;
    paired_ = paired_ && tight == ((commas_ + spaces_) % 2 == 1) && next.kind == Kind::kNumber &&
              next.text.find('.') == std::string_view::npos;
  }

  void check() const {
    if ((commas_ > 0 && spaces_ > 0) || (paired_ && commas_ >= 3 && commas_ % 2 == 1)) {
      fail(
          "the commas in a list may be decimal commas: write points, and separate all values "
          "alike");
    }
  }

 private:
  int64_t commas_ = 0;
  int64_t spaces_ = 0;
  bool paired_ = true;
};

class ArrayReader {
 public:
  ArrayReader(Lexer& in, const Reading& reading) : in_(in), reading_(reading) {}

  Tensor read() {
    item(0);
    return numbers_.finish(shape_);
  }

 private:
  void item(size_t depth) {
    if (in_.peek().kind == Kind::kOpen) return list(depth);
    const bool wrapped = in_.peek().kind == Kind::kWord && is_scalar_type(in_.peek().text);
    if (wrapped && (in_.take(), !in_.accept('('))) fail_on_token(in_);
    const Token& token = in_.peek();
    if (token.kind == Kind::kNumber) {
      numbers_.add(token.text, token.number);
    } else if (is_boolean(token.text)) {
      const bool set = token.text.ends_with("rue");
      numbers_.add(set ? "1" : "0", set ? 1 : 0);
    } else {
      fail_on_token(in_);
    }
    in_.take();
    if (wrapped && !in_.accept(')')) fail_on_token(in_);
    if (depth != shape_.size()) fail("the rows are ragged: numbers and lists are mixed");
    rank_known_ = true;
  }

  void list(size_t depth) {
    if (depth == shape_.size()) {
      if (rank_known_) fail("the rows are ragged: numbers and lists are mixed");
      reading_.check_rank(depth + 1);
      shape_.push_back(-1);
    }
    const Token open = in_.take();
    Separators separators;
    int64_t length = 0;
    for (bool comma = false;; comma = in_.accept(',')) {
      refuse_directive(open, in_.peek());
      if (accept_close(in_, open)) break;
      if (open.is('{')) refuse_octal(in_.peek());
      if (length++ > 0) separators.see(comma, in_.peek());
      item(depth + 1);
      refuse_directive(open, in_.peek());
    }
    separators.check();
    if (shape_[depth] >= 0 && shape_[depth] != length) {
      fail("the rows are ragged: a list of {} follows one of {}", length, shape_[depth]);
    }
    shape_[depth] = length;
  }

  Lexer& in_;
  const Reading& reading_;
  Numbers numbers_;
  Shape shape_;
  bool rank_known_ = false;
};

}  // namespace

bool at_array(Lexer ahead, const Reading& reading) {
  int64_t depth = 0;
  for (; ahead.peek().kind == Kind::kOpen; ahead.take()) reading.check_nesting(++depth);
  const Token first = ahead.take();
  if (first.kind == Kind::kNumber) return depth == 0 || !ahead.peek().is(':');
  return is_scalar_type(first.text) ||
         (depth > 0 && (is_boolean(first.text) || first.is(']') || first.kind == Kind::kEnd));
}

Tensor read_array(Lexer& in, const Reading& reading) { return ArrayReader(in, reading).read(); }

bool accept_close(Lexer& in, const Token& open) {
  if (in.accept(open.is('[') ? ']' : open.is('(') ? ')' : '}')) return true;
  if (in.peek().kind == Kind::kClose || in.peek().kind == Kind::kEnd) fail_on_token(in);
  return false;
}

void fail_on_token(const Lexer& in) {
  const Token& token = in.peek();
  Lexer ahead = in;
  ahead.take();
  if (token.kind == Kind::kEnd || (token.kind == Kind::kWord && ahead.peek().kind == Kind::kEnd)) {
    fail("the text is truncated: a bracket is not closed");
  }
  if (token.kind == Kind::kClose) fail("'{}' closes no bracket of its kind", token.text);
  if (token.is(',')) fail_on_word("");
  if (token.is(';')) {
    fail(
        "';' inside brackets could separate rows, or values with decimal commas: use nested "
        "brackets, commas and points");
  }
  fail_on_word(token.text);
}

}  // namespace refcnn::text

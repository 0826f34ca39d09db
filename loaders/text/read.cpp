// One grammar covers JSON, C initialisers and what Python prints:
//
//   text  = table | (label value)...
//   value = array | string | word | word "(" value keywords ")" | open ([key ":"] value)... close
#include <algorithm>
#include <utility>

#include "core/fail.hpp"
#include "loaders/escapes.hpp"
#include "loaders/text/array.hpp"
#include "loaders/text/c_source.hpp"
#include "loaders/text/numbers.hpp"
#include "loaders/text/table.hpp"
#include "loaders/text/text.hpp"
#include "loaders/text/titles.hpp"

namespace refcnn {
namespace text {
namespace {

constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

Lexer after_one(Lexer lexer) {
  lexer.take();
  return lexer;
}

/// A table has a line that starts with a number, outside all brackets.
bool is_table(Lexer in) {
  int64_t depth = 0;
  bool brackets = false;
  bool line_start = true;
  bool assigned = false;
  while (in.peek().kind != Kind::kEnd) {
    const Token token = in.take();
    line_start |= token.starts_line;
    const bool number =
        token.kind == Kind::kNumber ||
        (token.kind == Kind::kString && token.text.find_first_of("0123456789") <= 2);
    if (depth == 0 && line_start && number && !assigned) {
      // "0.weight tensor(...)" starts with a word, but "0 tensor(...)" with a number.
      if (in.peek().starts_line || !after_one(in).peek().is('(')) return true;
    }
    if (token.kind == Kind::kOpen) {
      brackets = true;
      ++depth;
    }
    if (token.kind == Kind::kClose && depth > 0) --depth;
    line_start &= token.kind == Kind::kSeparator;
    assigned = token.is('=');
  }
  return !brackets;
}

std::string word_of(const Token& token) {
  if (token.kind != Kind::kString) return std::string(token.text);
  return unescaped(token.text.substr(1, token.text.size() - 2));
}

/// Text that is copied from a web page has no-break spaces. One between digits may group them, so
/// it stays, to be refused.
std::string with_plain_spaces(std::string_view text) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::string result;
  for (size_t at = 0; (at = text.find(kNoBreakSpace)) != text.npos;) {
    result += text.substr(0, at);
    text.remove_prefix(at + kNoBreakSpace.size());
    const bool groups =
        !result.empty() && is_digit(result.back()) && !text.empty() && is_digit(text[0]);
    result += groups ? kNoBreakSpace : " ";
  }
  return result += text;
}

/// What stands before a value: a title, a name, or a C declaration.
struct Label {
  std::string name;
  bool assigned = false;
  /// The sizes that a C declaration states.
  Shape sizes;
  std::optional<IntegerType> type;
};

class Parser {
 public:
  Parser(std::string_view text, Reading& reading) : text_(text), in_(text), reading_(reading) {}

  void read() {
    try {
      for (Label label; read_label(label); label = {}) read_statement(std::move(label));
    } catch (const Error& error) {
      const auto line = 1 + std::count(text_.data(), in_.peek().text.data(), '\n');
      fail("line {}: {}", line, error.cause());
    }
    if (labels_.empty()) {
      fail("the text holds no numbers in rows or in brackets");
    }
    for (Found& found : found_) {
      const Label& label = labels_[found.statement];
      std::string prefix = label.name.empty() ? std::to_string(found.statement) : label.name;
      if (labels_.size() == 1 && !label.assigned) prefix.clear();
      const std::string name = found.name ? joined(prefix, *found.name) : prefix;
      reading_.add(name.empty() && !found.name ? std::string(kBareName) : name,
                   std::move(found.tensor));
    }
  }

 private:
  /// A path below the statement; nothing for the statement's own value.
  using Name = std::optional<std::string>;

  struct Found {
    size_t statement;
    Name name;
    Tensor tensor;
  };

  bool at_call() const {
    if (in_.peek().kind != Kind::kWord) return false;
    const Token next = after_one(in_).peek();
    return next.is('(') && !next.spaced;
  }

  bool at_value(bool assigned) const {
    const Token& token = in_.peek();
    if (token.kind == Kind::kNumber) return assigned;
    if (at_call()) {
      const std::string_view type = token.text.substr(token.text.rfind('.') + 1);
      return type == "tensor" || type == "Tensor" || type == "array" || type == "Array" ||
             type == "matrix" || type == "OrderedDict";
    }
    if (token.kind != Kind::kOpen) return false;
    if (assigned) return true;
    // In a title, brackets hold a remark, a shape or an index.
    if (token.starts_line) return !token.is('(') || at_array(in_, reading_);
    return !token.is('(') && token.spaced && (token.is('{') || at_array(in_, reading_));
  }

  /// Steps to the next value; false at the end of the text.
  bool read_label(Label& label) {
    std::string_view last_word;
    std::vector<std::string_view> declaration;
    const char* line = in_.peek().text.data();
    bool after_equals = false;
    for (bool same_line = !labels_.empty(); !at_value(after_equals);) {
      const Token token = in_.peek();
      if (token.starts_line || token.kind == Kind::kEnd)
        check_title(std::exchange(line, token.text.data()));
      if (token.kind == Kind::kEnd) return false;
      if (token.starts_line || token.is(';')) declaration.clear();
      if (token.kind == Kind::kWord) declaration.push_back(token.text);
      same_line &= !token.starts_line && !token.is(';');
      if (token.kind == Kind::kClose || (same_line && token.kind == Kind::kNumber)) {
        fail("'{}' stands outside the brackets", token.text.substr(0, 40));
      }
      if (token.text.starts_with("...")) fail_on_word(token.text);
      if (token.kind == Kind::kOpen) {
        const Token size = after_one(in_).peek();
        const bool stated = is_integer(size.text) && size.number >= 0 && size.number < 0x1p53;
        const bool product = !after_one(after_one(in_)).peek().is(']');
        if (token.is('['))
          label.sizes.push_back(stated && !product ? static_cast<int64_t>(size.number) : -1);
        if (token.is('{') && at_array(in_, reading_))
          fail("put a space or '=' between the name and its braces");
        skip_value();
        // C++ needs no '=' in `float w[2]{1, 2}`.
        after_equals = token.is('[') && in_.peek().is('{') && !in_.peek().spaced;
        continue;
      }
      in_.take();
      after_equals = token.is('=');
      if (token.kind != Kind::kSeparator) {
        if (label.sizes.empty() || token.starts_line) last_word = token.text;
        if (token.starts_line) label.sizes.clear();
        const bool names = token.starts_line || label.name.empty();
        if (names && token.text != "Parameter" && token.text != "containing")
          label.name = word_of(token);
      }
    }
    if (!after_equals) check_title(line);
    label.assigned = after_equals;
    if (after_equals) {
      label.name = last_word;
      label.type = integer_type(declaration);
    }
    return true;
  }

  /// Throws where the rest of a line that is being passed over, from `start` on, holds values.
  void check_title(const char* start) const {
    std::string_view title(start, in_.peek().text.data() - start);
    title = title.substr(
        0, std::min({title.find_first_of("#\r\n"), title.find("//"), title.find("/*")}));
    if (numbers_in_title(title).row) fail_on_title(title);
  }

  void read_statement(Label label) {
    reading_.check_keys(labels_.size() + 1);
    labels_.push_back(std::move(label));
    const Shape& sizes = labels_.back().sizes;
    const size_t before = found_.size();
    value({}, 0);
    if (const auto& type = labels_.back().type; type && found_.size() == before + 1) {
      found_.back().tensor = stored_in(found_.back().tensor, *type);
    }
    if (!labels_.back().assigned || sizes.empty() || found_.size() != before + 1 ||
        std::count(sizes.begin(), sizes.end(), -1) > 0) {
      return;
    }
    Tensor& tensor = found_.back().tensor;
    if (tensor.size() != element_count(sizes) || (tensor.rank() > 1 && tensor.shape() != sizes)) {
      fail("the array is declared as {}, but its values are {}", shape_text(sizes),
           shape_text(tensor.shape()));
    }
    tensor = tensor.reshaped(sizes);
  }

  void value(const Name& name, int64_t depth) {
    reading_.check_nesting(depth);
    reading_.spend(sizeof(Found) + (name ? name->size() : 0));
    if (at_array(in_, reading_)) {
      reading_.check_keys(found_.size() + 1);
      found_.push_back({labels_.size() - 1, name, read_array(in_, reading_)});
    } else if (in_.peek().kind == Kind::kOpen) {
      container(name, depth);
    } else if (at_call()) {
      call(name, depth);
    } else if (in_.peek().kind == Kind::kString || is_constant(in_.peek().text)) {
      reading_.note(name.value_or("value"), word_of(in_.take()));
    } else {
      fail_on_token(in_);
    }
  }

  static bool is_constant(std::string_view word) {
    return word == "null" || word == "None" || word == "true" || word == "True" ||
           word == "false" || word == "False";
  }

  static Name child(const Name& parent, std::string_view key) {
    return joined(parent.value_or(""), key);
  }

  /// A dictionary, or a list of other things than numbers.
  void container(const Name& name, int64_t depth) {
    const Token open = in_.take();
    for (size_t index = 0; !accept_close(in_, open); ++index, in_.accept(',')) {
      const Lexer second = after_one(in_);
      if (second.peek().is(':')) {
        const std::string key = word_of(in_.take());
        in_.take();
        value(child(name, key), depth + 1);
      } else if (in_.peek().is('(') && second.peek().kind == Kind::kString) {
        in_ = second;  // An OrderedDict prints its entries as pairs.
        const std::string key = word_of(in_.take());
        in_.accept(',');
        value(child(name, key), depth + 1);
        if (!in_.accept(')')) fail_on_token(in_);
      } else {
        // A missing value among numbers must not turn their row into a list of scalars.
        if (in_.peek().kind == Kind::kNumber && open.is('[')) {
          fail("a list mixes numbers with text or missing values");
        }
        if (in_.peek().kind == Kind::kString) {
          const std::string item = word_of(in_.peek());
          if (parse_number(item) && !is_integer(item))
            fail("the number {} is in quotes: remove them", item.substr(0, 40));
        }
        value(child(name, std::to_string(index)), depth + 1);
      }
    }
  }

  /// tensor([1., 2.], dtype=torch.float64): only a shape is taken from the keywords.
  void call(const Name& name, int64_t depth) {
    in_.take();
    const Token open = in_.take();
    if (accept_close(in_, open)) return;
    const size_t before = found_.size();
    value(name, depth + 1);
    while (in_.accept(','), !accept_close(in_, open)) {
      const Token keyword = in_.take();
      if (keyword.text == "indices") fail("sparse tensors are not supported");
      if (!in_.accept('=')) fail_on_token(in_);
      if ((keyword.text == "shape" || keyword.text == "size") && found_.size() == before + 1) {
        Tensor& tensor = found_.back().tensor;
        tensor = tensor.reshaped(read_array(in_, reading_).to_vector<int64_t>());
      } else {
        while (!in_.peek().is(',') && in_.peek().kind != Kind::kClose) skip_value();
      }
    }
  }

  /// One token, or brackets with all that they hold.
  void skip_value() {
    int64_t depth = 0;
    do {
      if (in_.peek().kind == Kind::kEnd) fail_on_token(in_);
      const Kind kind = in_.take().kind;
      depth += kind == Kind::kOpen ? 1 : kind == Kind::kClose ? -1 : 0;
    } while (depth > 0);
  }

  std::string_view text_;
  Lexer in_;
  Reading& reading_;
  std::vector<Label> labels_;
  std::vector<Found> found_;
};

}  // namespace
}  // namespace text

bool is_text(const Bytes& content) {
  const std::string_view start = as_text(content.view).substr(0, 4096);
  return std::none_of(start.begin(), start.end(), [](unsigned char letter) {
    return letter < ' ' && (letter < '\t' || letter > '\r');
  });
}

void read_text(const Bytes& content, Reading& reading) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string_view text = as_text(content.view);
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) fail("the text is damaged: it holds zero bytes");
  std::string rewritten;
  if (text.find(text::kNoBreakSpace) != text.npos) text = rewritten = text::with_plain_spaces(text);
  if (text.find("define") != text.npos || text.find("__cplusplus") != text.npos)
    text = rewritten = text::macros_as_assignments(text);
  if (text::is_table(text::Lexer(text))) return text::read_table(text, reading);
  text::Parser(text, reading).read();
}

}  // namespace refcnn

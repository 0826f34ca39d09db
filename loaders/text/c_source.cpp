#include "loaders/text/c_source.hpp"

#include <algorithm>
#include <cmath>

#include "loaders/text/lexer.hpp"

namespace refcnn::text {
namespace {

/// Takes a line with its end, which is any of LF, CR LF and CR.
std::string_view take_line(std::string_view& text) {
  size_t length = std::min(text.find_first_of("\r\n"), text.size());
  length += text.substr(length).starts_with("\r\n") ? 2 : 1;
  const std::string_view line = text.substr(0, length);
  text.remove_prefix(line.size());
  return line;
}

/// Takes a line, and those that backslashes join to it. The backslashes are left out.
std::string take_joined_lines(std::string_view& text) {
  std::string joined;
  for (bool more = true; more && !text.empty();) {
    const std::string_view line = take_line(text);
    const size_t last = line.find_last_not_of(" \t\r\n");
    more = last != line.npos && line[last] == '\\';
    joined += more ? std::string(line.substr(0, last)) + "\n" : std::string(line);
  }
  return joined;
}

/// What follows "#define" at the start of the text's first line, or nothing.
std::optional<std::string_view> after_define(std::string_view text) {
  for (const std::string_view word : {"#", "define"}) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    if (!text.starts_with(word)) return std::nullopt;
    text.remove_prefix(word.size());
  }
  return text.starts_with(' ') || text.starts_with('\t') ? std::optional(text) : std::nullopt;
}

/// `macro` is a name and what it stands for.
std::string as_assignment(const std::string& macro) {
  Lexer in(macro);
  const std::string name(in.take().text);
  const bool has_parameters = in.peek().is('(') && !in.peek().spaced;
  const bool braced = in.peek().is('{');
  const size_t start = in.peek().text.data() - macro.data();
  while (in.peek().kind == Kind::kOpen) in.take();
  const bool is_array =
      !has_parameters && in.take().kind == Kind::kNumber && (braced || in.peek().is(','));
  const auto line_ends = [&](size_t first, size_t last) {
    return std::string(std::count(macro.data() + first, macro.data() + last, '\n'), '\n');
  };
  if (!is_array) {
    // A comment that it opens may go on below.
    const size_t comment = macro.rfind("/*");
    const bool open = comment != macro.npos && macro.find("*/", comment) == macro.npos;
    return (open ? "/*" : "") + line_ends(0, macro.size()) + (macro.ends_with('\r') ? "\r" : "");
  }
  size_t end = 0;
  for (Lexer all(macro); all.peek().kind != Kind::kEnd; all.take()) {
    end = all.peek().text.data() + all.peek().text.size() - macro.data();
  }
  const std::string values = macro.substr(start, end - start);
  return name + " = " + line_ends(0, start) + (braced ? values : "{" + values + "}") + ";" +
         macro.substr(end);
}

}  // namespace

std::string macros_as_assignments(std::string_view text) {
  std::string result;
  bool is_for_cpp = false;
  while (!text.empty()) {
    if (const auto macro = after_define(text)) {
      text = *macro;
      result += as_assignment(take_joined_lines(text));
      continue;
    }
    const std::string_view line = take_line(text);
    const bool is_linkage =
        is_for_cpp && (line.find("extern \"C\"") != line.npos || line.starts_with('}'));
    result += is_linkage ? line.substr(std::min(line.find_first_of("\r\n"), line.size())) : line;
    if (line.find('#') != line.npos) is_for_cpp = line.find("__cplusplus") != line.npos;
  }
  return result;
}

std::optional<IntegerType> integer_type(const std::vector<std::string_view>& words) {
  const auto has = [&](std::string_view word) { return std::ranges::count(words, word) > 0; };
  if (has("long")) return std::nullopt;
  for (const int bits : {8, 16, 32}) {
    const std::string exact = "int" + std::to_string(bits) + "_t";
    if (has("u" + exact)) return IntegerType{bits, false};
    if (has(exact) || has("q" + std::to_string(bits - 1) + "_t")) return IntegerType{bits, true};
  }
  if (has("char") && !has("signed") && !has("unsigned")) return std::nullopt;
  const int bits = has("char") ? 8 : has("short") ? 16 : has("int") || has("unsigned") ? 32 : 0;
  return bits > 0 ? std::optional(IntegerType{bits, !has("unsigned")}) : std::nullopt;
}

Tensor stored_in(const Tensor& tensor, IntegerType type) {
  const double range = std::ldexp(1, type.bits);
  std::vector<double> values = tensor.to_vector<double>();
  for (double& value : values) {
    value = std::trunc(value);
    value -= range * std::floor(value / range + (type.is_signed ? 0.5 : 0));
  }
  const Tensor wrapped(tensor.shape(), std::move(values));
  return tensor.printed_digits() ? wrapped.with_printed_digits(*tensor.printed_digits()) : wrapped;
}

}  // namespace refcnn::text

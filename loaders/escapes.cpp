#include "loaders/escapes.hpp"

#include <charconv>
#include <cstdint>

#include "core/fail.hpp"

namespace refcnn {
namespace {

char32_t take_hex(std::string_view& text, std::size_t digits) {
  std::uint32_t code = 0;
  if (text.size() < digits ||
      std::from_chars(text.data(), text.data() + digits, code, 16).ptr != text.data() + digits ||
      code > 0x10FFFF) {
    fail("a string has a damaged escape");
  }
  text.remove_prefix(digits);
  return code;
}

/// JSON spells a character past U+FFFF as two surrogates.
char32_t take_utf16(std::string_view& text) {
  const char32_t high = take_hex(text, 4);
  if (high >> 10 != 0xD800 >> 10 || !text.starts_with("\\u")) return high;
  text.remove_prefix(2);
  return 0x10000 + ((high & 0x3FF) << 10 | (take_hex(text, 4) & 0x3FF));
}

}  // namespace

void append_utf8(std::string& text, char32_t code) {
  const int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  const int lead = following == 0 ? 0 : 0xFF80 >> following;
  text += static_cast<char>(lead | code >> 6 * following);
  for (int i = following; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string unescaped(std::string_view literal) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  std::string text;
  while (!literal.empty()) {
    const bool escaped = literal[0] == '\\' && literal.size() > 1;
    const char letter = literal[escaped ? 1 : 0];
    literal.remove_prefix(escaped ? 2 : 1);
    if (!escaped) {
      text += letter;
    } else if (letter == 'x') {
      text += static_cast<char>(take_hex(literal, 2));
    } else if (letter == 'u' || letter == 'U') {
      append_utf8(text, letter == 'u' ? take_utf16(literal) : take_hex(literal, 8));
    } else {
      const std::size_t control = kLetters.find(letter);
      text += control == std::string_view::npos ? letter : kControls[control];
    }
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') literal += '\\';
    if (static_cast<unsigned char>(letter) < 0x20) {
      literal += fmt::format("\\u{:04x}", static_cast<int>(letter));
    } else {
      literal += letter;
    }
  }
  return literal + '"';
}

}  // namespace refcnn

// The backslash escapes of JSON, Python and C strings.
#pragma once

#include <string>
#include <string_view>

namespace refcnn {

void append_utf8(std::string& text, char32_t code);

/// The text that the inside of a string literal stands for.
std::string unescaped(std::string_view literal);

/// A JSON string literal.
std::string in_quotes(std::string_view text);

}  // namespace refcnn

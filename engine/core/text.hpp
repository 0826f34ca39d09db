// Putting names from files into messages.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace refcnn {

/// `text` with control characters, direction overrides and invalid UTF-8 written as escapes, so
/// that a terminal shows it and does not obey it.
std::string printable(std::string_view text);

/// `text` with each `marker` and the two hexadecimal digits after it turned into that byte.
std::string unescaped_bytes(std::string_view text, std::string_view marker);

/// "; did you mean 'x'?" for the candidate nearest to `name`, or nothing where none is near.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

/// In `glob`, `*` is any text and `?` is one character.
bool matches_glob(std::string_view glob, std::string_view name);

/// "a, b, c", or "a, b and 7 more" where there are over `most`.
std::string listed(const std::vector<std::string>& items, std::size_t most = 8);

}  // namespace refcnn

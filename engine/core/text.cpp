#include "core/text.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <numeric>
#include <utility>
#include "core/format.hpp"

namespace refcnn {
namespace {

/// The length of the first character of `text` if it is valid and harmless, or else 0.
std::size_t harmless_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7F ? 1 : 0;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  // Shorter codes are overlong forms, or the C1 controls below 0xA0.
  constexpr char32_t kLeast[] = {0, 0, 0xA0, 0x800, 0x10000};
  const bool valid = code >= kLeast[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return valid && !reorders ? length : 0;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = std::exchange(row[j + 1], std::min({replaced, row[j] + 1, row[j + 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = harmless_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string unescaped_bytes(std::string_view text, std::string_view marker) {
  const std::size_t length = marker.size() + 2;
  std::string result;
  while (!text.empty()) {
    auto byte = static_cast<unsigned char>(text[0]);
    unsigned char code = 0;
    const bool escaped =
        text.size() >= length && text.starts_with(marker) &&
        std::from_chars(text.data() + marker.size(), text.data() + length, code, 16).ptr ==
            text.data() + length;
    result += static_cast<char>(escaped ? code : byte);
    text.remove_prefix(escaped ? length : 1);
  }
  return result;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongest = 200;  // The distance takes quadratic time.
  const std::string* nearest = nullptr;
  std::size_t least = name.size() / 2 + 2;
  for (const std::string& candidate : candidates) {
    if (std::max(name.size(), candidate.size()) > kLongest) continue;
    const std::size_t distance = edit_distance(name, candidate);
    if (distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest != nullptr ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

bool matches_glob(std::string_view glob, std::string_view name) {
  size_t g = 0;
  size_t star = glob.npos;
  for (size_t n = 0, resume = 0; n < name.size();) {
    if (g < glob.size() && glob[g] == '*') {
      star = g++;
      resume = n;
    } else if (g < glob.size() && (glob[g] == '?' || glob[g] == name[n])) {
      ++g;
      ++n;
    } else if (star != glob.npos) {
      g = star + 1;
      n = ++resume;
    } else {
      return false;
    }
  }
  return glob.find_first_not_of('*', g) == glob.npos;
}

std::string listed(const std::vector<std::string>& items, std::size_t most) {
  std::string text;
  for (std::size_t i = 0; i < std::min(items.size(), most); ++i) {
    text += (i > 0 ? ", " : "") + items[i];
  }
  if (items.size() > most) text += fmt::format(" and {} more", items.size() - most);
  return text;
}

}  // namespace refcnn

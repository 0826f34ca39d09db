#include "core/html.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/text.hpp"

namespace refcnn {

std::string html_escaped(std::string_view text) {
  std::string html;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    html += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return html;
}

std::string base64(std::span<const std::uint8_t> bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - i);
    std::uint32_t bits = 0;
    for (size_t k = 0; k < 3; ++k) bits = bits << 8 | (k < count ? bytes[i + k] : 0);
    for (size_t k = 0; k < 4; ++k) text += k <= count ? kDigits[bits >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

}  // namespace refcnn

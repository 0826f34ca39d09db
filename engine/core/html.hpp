// Putting text and files into a page of HTML.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace refcnn {

/// Safe between tags, and in a quoted attribute.
std::string html_escaped(std::string_view text);

std::string base64(std::span<const std::uint8_t> bytes);

}  // namespace refcnn

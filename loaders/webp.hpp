// WebP files, decoded by libwebp as Pillow calls it.
#pragma once

#include <string_view>

#include "refcnn/image.hpp"

namespace refcnn {

inline bool is_webp(std::string_view text) {
  return text.size() >= 12 && text.starts_with("RIFF") && text.substr(8, 4) == "WEBP";
}

/// The first frame, as it is stored: not yet turned upright.
Image decode_webp(const Bytes& content, const ImageLoadOptions& options);

}  // namespace refcnn

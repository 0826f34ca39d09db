// TIFF files. libtiff gives the samples, and they become pixels as in Pillow.
#pragma once

#include <string_view>

#include "refcnn/image.hpp"

namespace refcnn {

/// In either byte order, and BigTIFF too.
inline bool is_tiff(std::string_view text) {
  using namespace std::string_view_literals;
  const std::string_view mark = text.substr(0, 4);
  return text.size() >= 12 &&
         (mark == "II*\0"sv || mark == "MM\0*"sv || mark == "II+\0"sv || mark == "MM\0+"sv);
}

/// The first page. Its orientation is a tag of its own, so it is turned upright here.
Image decode_tiff(const Bytes& content, const ImageLoadOptions& options);

}  // namespace refcnn

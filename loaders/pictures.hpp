// Picture files. load_image is declared in refcnn/image.hpp.
#pragma once

#include <string>

#include "refcnn/image.hpp"

namespace refcnn {

/// Whether the content starts like a picture, even one of a kind that load_image refuses.
bool is_picture(const Bytes& content);

/// For decoders: throws where a picture of this size is empty or over the limit.
void require_picture_size(std::int64_t width, std::int64_t height, const Limits& limits);

std::string encode_png(const Image& image);
void save_png(const std::filesystem::path& path, const Image& image);

}  // namespace refcnn

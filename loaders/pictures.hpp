// Picture files. load_image is declared in refcnn/image.hpp.
#pragma once

#include <string>

#include "refcnn/image.hpp"

namespace refcnn {

/// Whether the content starts like a picture, even one of a kind that load_image refuses.
bool is_picture(const Bytes& content);

std::string encode_png(const Image& image);
void save_png(const std::filesystem::path& path, const Image& image);

}  // namespace refcnn

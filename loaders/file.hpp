// Paths, and reading whole files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/bytes.hpp"

namespace refcnn {

/// The path in UTF-8, for messages.
std::string path_text(const std::filesystem::path& path);
std::filesystem::path path_from_text(std::string_view utf8);

/// The extension in lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

/// Maps a regular file, and reads anything else (a pipe) to its end. Errors name the file.
Bytes read_file(const std::filesystem::path& path);

}  // namespace refcnn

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

/// The content of a file or a pipe. A large file is mapped, so that looking at a part of it is
/// cheap; what is kept for later must go through snapshot(). Errors name the file.
Bytes read_file(const std::filesystem::path& path);

/// The same bytes, safe from changes to their file. A part of a mapped file is read into memory of
/// its own, which throws if the file has changed since it was opened. Other bytes are shared.
Bytes snapshot(const Bytes& bytes);

}  // namespace refcnn

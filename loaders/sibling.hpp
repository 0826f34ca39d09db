// Files that another file names. They come from its own folder only, so that a model from a
// stranger cannot make the library read anything else.
#pragma once

#include <filesystem>
#include <string>

namespace refcnn {

/// The file `name` in the folder of `owner`, which is empty for content from memory. Throws where
/// it is missing, or lies elsewhere by its path or through a link.
std::filesystem::path sibling_file(const std::filesystem::path& owner, const std::string& name);

}  // namespace refcnn

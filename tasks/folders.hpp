// Walking over a folder without keeping a list of its files.
#pragma once

#include <functional>

#include "refcnn/inputs.hpp"

namespace refcnn {

enum class FileKind { kPicture, kTensors, kOther };

bool is_named_like_a_picture(const std::filesystem::path& path);
bool is_named_like_a_tensor(const std::filesystem::path& path);

/// Visits each file that find_pictures() considers, in no fixed order. It gives what could not be
/// listed or opened.
std::vector<Error> walk_folder(
    const std::filesystem::path& folder,
    const std::function<void(const std::filesystem::path&, FileKind)>& visit);

}  // namespace refcnn

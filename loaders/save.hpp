// Choosing the writer for a file. save_checkpoint is declared in refcnn/checkpoint.hpp.
#pragma once

#include "refcnn/checkpoint.hpp"

namespace refcnn {

/// The name of the format that save_checkpoint would write. Throws where there is none.
std::string_view output_format(const std::filesystem::path& path, const SaveOptions& options);

}  // namespace refcnn

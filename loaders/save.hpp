// Choosing the writer for a file. save_checkpoint is declared in refcnn/checkpoint.hpp.
#pragma once

#include "loaders/file_writer.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

/// The name of the format that save_checkpoint would write. Throws where there is none.
std::string_view output_format(const std::filesystem::path& path, const SaveOptions& options);

/// As save_checkpoint, for a file that is one of a set.
void write_checkpoint(FileWriter& file, const Checkpoint& checkpoint,
                      const SaveOptions& options = {});

}  // namespace refcnn

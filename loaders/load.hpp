// What opening a model needs of the readers, beyond load_checkpoint in refcnn/checkpoint.hpp.
#pragma once

#include "loaders/reading.hpp"

namespace refcnn {

struct LoadedFile {
  Checkpoint checkpoint;
  SavedNetwork network;
};

/// The file of weights that a folder stands for. Any other path stands for itself.
std::filesystem::path weights_file(const std::filesystem::path& path);

/// `path` is the file that `content` came from, or empty.
LoadedFile load_file(const Bytes& content, const std::filesystem::path& path,
                     const LoadOptions& options);

}  // namespace refcnn

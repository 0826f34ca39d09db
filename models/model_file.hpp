// What an importer is given, and the importers of networks that are a description and a checkpoint.
#pragma once

#include "models/network.hpp"

namespace refcnn {

struct ModelFile {
  Bytes content;
  /// Empty for content from memory.
  std::filesystem::path path;
  const ModelOptions& options;
  /// Set by a caller that lists or converts the file's tensors, as open_network() describes.
  std::optional<Checkpoint>* tensors = nullptr;

  /// A model that is to be run reads its weights as it opens, so that nothing done to its files
  /// reaches it. A listing leaves them there, like an open checkpoint.
  bool owns_weights() const { return tensors == nullptr; }
  /// Whether the options leave it to the content to say how it is read.
  bool is_read_by_content() const { return !options.load.raw && options.load.format.empty(); }
};

/// A description, with the weights that it names.
Network open_description(const ModelFile& file);

/// Tensors, whose graph comes from the options, from their metadata or from a known architecture.
Network open_checkpoint(const ModelFile& file);

}  // namespace refcnn

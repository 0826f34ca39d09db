// Keras's files: HDF5 with or without a model's layers, and the .keras archive.
#pragma once

#include "loaders/zip.hpp"

namespace refcnn {

struct KerasFile {
  /// The JSON that lists the layers; empty in a file of weights alone.
  std::string config;
  /// Such as "2.10.0"; may be empty.
  std::string version;
  /// Such as "tensorflow"; may be empty.
  std::string backend;
  /// Whether weights are filed by their layers' classes, as in a .keras, and not by their names.
  bool by_class = false;
  /// By its path, each group that holds one layer's weights: their keys in the checkpoint, in
  /// Keras's order.
  std::map<std::string, std::vector<std::string>> weights;
  /// The layers' names, for those of the groups that state one.
  std::map<std::string, std::string> layer_names;
};

bool is_keras_zip(const Zip& zip);

/// These add the tensors to `reading.result`, under their paths with dots for slashes.
KerasFile read_keras_hdf5(const Bytes& content, Reading& reading);
KerasFile read_keras_zip(const Zip& zip, Reading& reading);

}  // namespace refcnn

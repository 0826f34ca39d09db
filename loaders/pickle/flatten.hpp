// Turns a pickle's nested values into named tensors and metadata.
#pragma once

#include <set>

#include "loaders/pickle/tensors.hpp"

namespace refcnn::pickle {

using Names = std::set<std::string, std::less<>>;

/// What the container around a pickle knows.
struct Container {
  StorageFinder find_storage;
  /// The parameters and buffers of a TorchScript class; null where all its tensors count.
  std::function<const Names*(std::string_view class_name)> script_state;
};

/// Adds everything under `root` to the reading, with `name` before each key.
void flatten(const Pickled& root, const std::string& name, const Document& document,
             const Container& container, Reading& reading);

}  // namespace refcnn::pickle

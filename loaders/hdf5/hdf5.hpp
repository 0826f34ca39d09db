// The part of HDF5 that h5py writes by default, and so Keras: superblock 0 or 1, groups that are
// symbol tables, and data that is neither chunked nor compressed. Anything else is refused by name.
#pragma once

#include "loaders/reading.hpp"

namespace refcnn {

/// A group or a dataset.
struct Hdf5Object {
  /// Without a slash at its start; empty for the root.
  std::string path;
  /// Set for a dataset of numbers.
  std::optional<Tensor> tensor;
  /// Those that hold text or numbers, as text. A dataset of text is the attribute "".
  std::map<std::string, std::vector<std::string>> attributes;
};

bool is_hdf5(const Bytes& content);

/// The root first, and each group before what it holds. Adds nothing to `reading.result`.
std::vector<Hdf5Object> read_hdf5_objects(const Bytes& content, Reading& reading);

}  // namespace refcnn

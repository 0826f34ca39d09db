// The elements of an HDF5 dataset or attribute.
#pragma once

#include "loaders/hdf5/source.hpp"

namespace refcnn {

struct Hdf5Array {
  enum class Kind { kNumbers, kFixedText, kHeapText, kOpaque, kOther };

  /// From a datatype message and a dataspace message.
  Hdf5Array(const Bytes& datatype, const Bytes& dataspace, const Reading& reading);

  bool is_text() const { return kind == Kind::kFixedText || kind == Kind::kHeapText; }
  /// Takes the elements from `cursor`.
  void take_elements(Cursor cursor);
  /// For numbers, which are read at their first use.
  Tensor tensor() const;
  /// For text or numbers.
  std::vector<std::string> texts(Hdf5Source& source) const;

  Kind kind = Kind::kOther;
  /// What to call elements that are neither numbers nor text.
  std::string_view type_name;
  DType dtype = DType::kFloat32;
  bool big_endian = false;
  std::uint32_t element_size = 0;
  Shape shape;
  Bytes elements;
};

}  // namespace refcnn

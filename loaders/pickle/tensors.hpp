// Recognises PyTorch's tensors and NumPy's arrays among a pickle's values.
#pragma once

#include "loaders/pickle/value.hpp"
#include "loaders/storage.hpp"

namespace refcnn::pickle {

/// The storage class that torch.save names for a type ("FloatStorage"), or nothing.
std::string_view storage_class(DType dtype);

/// The type of the elements of the storage with a persistent id.
DType storage_dtype(const Pickled& id);

struct TypedStorage {
  Storage bytes;
  DType dtype;
  bool big_endian = false;
};

/// Finds the storage that a value stands for, which depends on the container around the pickle.
using StorageFinder = std::function<TypedStorage(const Pickled&)>;

/// Nothing where the value is not a tensor. Quantized tensors are dequantized.
std::optional<Tensor> torch_tensor(const Pickled& value, const StorageFinder& find_storage,
                                   const Reading& reading, int depth = 0);

/// A NumPy array or scalar.
struct NumpyArray {
  std::string descr;
  Shape shape;
  bool fortran_order = false;
  /// Bytes, or for an array of objects a list.
  const Pickled* data = nullptr;
  bool scalar = false;
  /// Where it is not empty, the array is the data transposed to these axes.
  Shape axes;
};

std::optional<NumpyArray> numpy_array(const Pickled& value, const Reading& reading);

}  // namespace refcnn::pickle

// Bytes that are read at their first use, and tensors that are views of them.
#pragma once

#include "core/shape.hpp"

namespace refcnn {

/// Copies share the bytes, so tensors that view one storage read and check it once.
class Storage {
 public:
  /// Takes a snapshot() of the bytes at their first use.
  explicit Storage(const Bytes& bytes);
  Storage(size_t size, std::function<Bytes()> read);

  size_t size() const { return bytes_->size(); }
  Bytes read() const { return {bytes_->bytes(), bytes_}; }
  /// Throws where the range passes the end.
  Storage part(std::uint64_t offset, std::uint64_t size) const;

 private:
  std::shared_ptr<const Tensor> bytes_;
};

/// A row-major tensor that takes a snapshot() of its bytes at their first use.
Tensor stored_tensor(DType dtype, Shape shape, const Bytes& bytes);

/// Where a tensor's elements lie in a storage, counted in elements.
struct View {
  DType dtype;
  Shape shape;
  Shape strides;
  int64_t offset = 0;
  bool big_endian = false;
};

/// Checks the bounds now and reads later. Row-major elements are shared, and others are copied.
Tensor view_tensor(const Storage& storage, const View& view);

}  // namespace refcnn

// Casting stored tensors without losing a value in silence.
#pragma once

#include <string>

#include "refcnn/tensor.hpp"

namespace refcnn {

/// Casts tensors to one floating-point type, and keeps track of what that does to them.
class Narrowing {
 public:
  /// Integers that the type cannot hold keep their own type, unless `one_type` forbids it.
  explicit Narrowing(std::optional<DType> dtype, bool one_type = false);

  /// Throws where a value would overflow. With no type, the tensor stays as it is.
  Tensor cast(const std::string& name, const Tensor& tensor);
  void add_notes(std::vector<std::string>& notes) const;

 private:
  std::optional<DType> dtype_;
  bool one_type_;
  std::vector<std::string> with_vanished_values_, inexact_integers_;
};

}  // namespace refcnn

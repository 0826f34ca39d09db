// What the elements of a value in a graph are.
#pragma once

#include <optional>
#include <string>

#include "core/shape.hpp"

namespace refcnn {

/// A stored integer q stands for the real number (q - zero_point) * scale.
struct Quantization {
  float scale = 1;
  std::int32_t zero_point = 0;

  bool operator==(const Quantization&) const = default;
};

struct ElementType {
  /// An integer type, kBool, or kFloat32 for every real number: each back end computes those in a
  /// precision of its own.
  DType dtype = DType::kFloat32;
  std::optional<Quantization> quantization;

  bool is_real() const { return dtype == DType::kFloat32; }
  bool operator==(const ElementType&) const = default;
};

struct ValueType {
  Shape shape;
  ElementType element;

  bool operator==(const ValueType&) const = default;
};

}  // namespace refcnn

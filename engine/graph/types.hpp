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

/// The type in a graph of values that a file or a framework holds as `dtype`.
ElementType element_type(DType dtype);

/// "real numbers", "int64" or "int8 (scale 0.5, zero point -3)".
std::string type_text(const ElementType& type);

/// The least and the greatest value of an integer type, or 0 and 1 for booleans.
std::pair<int64_t, int64_t> integer_range(DType dtype);

}  // namespace refcnn

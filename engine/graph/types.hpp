// What the elements of a value in a graph are.
#pragma once

#include <array>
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

/// The ways in which engines multiply an integer by a real factor; graph/fixed_point.hpp has them.
enum class Rescaling { kDouble, kDoubleUp, kSingle, kFloat32, kFloat64 };
constexpr auto names_of(Rescaling) {
  return std::array{"double", "double-up", "single", "float32", "float64"};
}

/// How a layer turns its result into stored integers.
struct Requantization {
  /// int8 or uint8.
  DType dtype = DType::kInt8;
  Quantization quantization;
  Rescaling rounding = Rescaling::kDouble;
  /// Stored values. A fused activation narrows them; so does the type.
  std::int32_t min = -128, max = 255;
  /// Whether a product of two scales is rounded to float32, as LiteRT's uint8 kernels do.
  bool float32_scales = false;

  ElementType element() const { return {dtype, quantization}; }
  std::int32_t low() const { return dtype == DType::kUInt8 && min < 0 ? 0 : min; }
  std::int32_t high() const { return dtype == DType::kInt8 && max > 127 ? 127 : max; }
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

// How finely numbers are held: in a port's arithmetic, and in a trace's file.
#pragma once

#include <string_view>

#include "reference/array.hpp"

namespace refcnn::verify {

/// Float32's unit roundoff. A port in doubles is held to it too: its weights were floats.
constexpr double kRoundoff = 0x1p-24;

/// A type narrower than float32.
struct FloatFormat {
  enum Mode { kTiesToEven, kTiesAway, kTruncate };
  std::string_view name;
  /// The gap between 1 and the next number.
  double epsilon;
  double least_normal;
  Mode mode = kTiesToEven;

  /// The gap between neighbouring numbers at `value`.
  double spacing(double value) const;
  double rounded(double value) const;
};

constexpr FloatFormat kFloat16{"float16", 0x1p-10, 0x1p-14};
constexpr FloatFormat kBFloat16{"bfloat16", 0x1p-7, 0x1p-126};
constexpr FloatFormat kTf32{"TF32", 0x1p-10, 0x1p-126};

/// A tensor's values as this type, with none rounded or wrapped around to fit it.
Array unaltered(const Tensor& tensor, const ElementType& element);

/// What writing a tensor to its file lost, beyond float32's rounding.
class Storage {
 public:
  Storage() = default;
  explicit Storage(const Tensor& tensor);

  bool is_exact() const { return format_ == nullptr && relative_ == 0; }
  /// How far the port's own number may lie from this stored one.
  double uncertainty(double stored) const;

 private:
  const FloatFormat* format_ = nullptr;
  /// Half of the last printed digit: of a number from 1 to 10, and of any number.
  double relative_ = 0, absolute_ = 0;
};

}  // namespace refcnn::verify

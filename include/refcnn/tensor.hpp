#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "refcnn/error.hpp"

namespace refcnn {

/// Sizes, outermost first. Empty for a scalar.
using Shape = std::vector<std::int64_t>;

enum class DType {
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kFloat8E4M3FN,
  kFloat8E5M2,
  kInt64,
  kInt32,
  kInt16,
  kInt8,
  kUInt64,
  kUInt32,
  kUInt16,
  kUInt8,
  kBool,
};

/// NumPy's name for the type, or PyTorch's where NumPy has none.
REFCNN_API std::string_view dtype_name(DType dtype);
REFCNN_API std::size_t dtype_size(DType dtype);

/// The C++ types that elements can be given and read as.
template <class T>
concept Element = std::integral<T> || std::same_as<T, float> || std::same_as<T, double>;

template <Element T>
constexpr DType dtype_of() {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (std::same_as<T, bool>) return DType::kBool;
  if (std::floating_point<T>) return sizeof(T) == 4 ? DType::kFloat32 : DType::kFloat64;
  if (sizeof(T) == 1) return kSigned ? DType::kInt8 : DType::kUInt8;
  if (sizeof(T) == 2) return kSigned ? DType::kInt16 : DType::kUInt16;
  if (sizeof(T) == 4) return kSigned ? DType::kInt32 : DType::kUInt32;
  return kSigned ? DType::kInt64 : DType::kUInt64;
}

/// Read-only bytes that keep their owner (a mapped file, a vector) alive.
struct Bytes {
  std::span<const std::byte> view;
  /// Null where the caller keeps the bytes alive for as long as anything made from them is used.
  std::shared_ptr<const void> owner;
};

/// How finely the numbers of a text were printed: the most digits that any of them showed.
struct PrintedDigits {
  int decimals = 0;
  int significant = 0;
};

/// An immutable row-major array in its stored element type. Copies share the elements, and any
/// number of threads may read one. A tensor from a file is read when its elements are first asked
/// for, so those calls throw Error if the file proves to be damaged.
class REFCNN_API Tensor {
 public:
  /// No elements: float32 of shape [0].
  Tensor();
  Tensor(Shape shape, std::vector<float> values);
  Tensor(Shape shape, std::vector<double> values);
  template <std::integral T>
  Tensor(Shape shape, std::vector<T> values)
      : Tensor(dtype_of<T>(), std::move(shape), owned(std::move(values))) {}
  /// `bytes` holds the elements in this machine's byte order, at any alignment.
  Tensor(DType dtype, Shape shape, Bytes bytes);
  /// `read` is called at the first use of the elements.
  Tensor(DType dtype, Shape shape, std::function<Bytes()> read);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  std::int64_t rank() const { return static_cast<std::int64_t>(shape_.size()); }
  /// The number of elements.
  std::int64_t size() const { return size_; }

  /// The elements as stored, at any alignment.
  std::span<const std::byte> bytes() const;

  /// The elements without a copy, for as long as this tensor or a copy of it lives. T must be the
  /// stored type: call cast() first where it may not be.
  template <Element T>
  std::span<const T> values() const {
    return {static_cast<const T*>(aligned(dtype_of<T>())), static_cast<std::size_t>(size_)};
  }

  /// A copy of the elements. An integer type drops fractions, and throws for a value beyond its
  /// range.
  template <Element T>
  std::vector<T> to_vector() const {
    if constexpr (std::same_as<T, bool>) {
      const std::vector<double> numbers = to_vector<double>();
      return {numbers.begin(), numbers.end()};
    } else {
      std::vector<T> copy(bytes().size() / dtype_size(dtype_));
      convert_to(dtype_of<T>(), copy.data());
      return copy;
    }
  }

  /// The same values in another type. Float64, float32, float16 and bfloat16 round to nearest; an
  /// integer type or bool throws for a value that it cannot hold exactly. Shares the elements where
  /// the type is already `dtype`.
  Tensor cast(DType dtype) const;
  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;

  /// Set where the tensor was read from text.
  const std::optional<PrintedDigits>& printed_digits() const { return printed_digits_; }
  Tensor with_printed_digits(PrintedDigits digits) const;

 private:
  struct Storage;

  template <class T>
  static Bytes owned(std::vector<T> values) {
    if constexpr (std::same_as<T, bool>) {
      return owned(std::vector<std::uint8_t>(values.begin(), values.end()));
    } else {
      auto owner = std::make_shared<const std::vector<T>>(std::move(values));
      return {std::as_bytes(std::span(*owner)), owner};
    }
  }
  const void* aligned(DType dtype) const;
  void convert_to(DType dtype, void* out) const;

  DType dtype_;
  Shape shape_;
  std::int64_t size_;
  std::shared_ptr<Storage> storage_;
  std::optional<PrintedDigits> printed_digits_;
};

}  // namespace refcnn

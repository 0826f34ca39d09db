#pragma once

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

  /// The elements without a copy, for as long as this tensor or a copy of it lives. T is float or
  /// double and must be the stored type: call cast() first where it may not be.
  template <class T>
  std::span<const T> values() const;

  /// A contiguous copy of the elements as float, double or std::int64_t.
  template <class T>
  std::vector<T> to_vector() const;

  /// The same values in float64, float32, float16 or bfloat16, rounded to nearest. Shares the
  /// elements where the type is already `dtype`.
  Tensor cast(DType dtype) const;
  /// The same elements under another shape.
  Tensor reshaped(Shape shape) const;

  /// Set where the tensor was read from text.
  const std::optional<PrintedDigits>& printed_digits() const { return printed_digits_; }
  Tensor with_printed_digits(PrintedDigits digits) const;

 private:
  struct Storage;

  DType dtype_;
  Shape shape_;
  std::int64_t size_;
  std::shared_ptr<Storage> storage_;
  std::optional<PrintedDigits> printed_digits_;
};

}  // namespace refcnn

#include "refcnn/tensor.hpp"

#include <algorithm>
#include <mutex>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"

namespace refcnn {
namespace {

void require_size(const Bytes& bytes, DType dtype, const Shape& shape) {
  const size_t wanted = element_count(shape) * dtype_size(dtype);
  if (bytes.view.size() != wanted) {
    fail("a {} tensor of shape {} takes {} bytes, but {} were given", dtype_name(dtype),
         shape_text(shape), wanted, bytes.view.size());
  }
}

}  // namespace

struct Tensor::Storage {
  std::mutex mutex;
  std::function<Bytes()> read;  // Empty once it has succeeded.
  Bytes bytes;
  std::vector<double> aligned_copy;
};

Tensor::Tensor() : Tensor(DType::kFloat32, {0}, Bytes{}) {}

Tensor::Tensor(Shape shape, std::vector<float> values)
    : Tensor(DType::kFloat32, std::move(shape), own_bytes(std::move(values))) {}

Tensor::Tensor(Shape shape, std::vector<double> values)
    : Tensor(DType::kFloat64, std::move(shape), own_bytes(std::move(values))) {}

Tensor::Tensor(DType dtype, Shape shape, Bytes bytes)
    : Tensor(dtype, std::move(shape), std::function<Bytes()>()) {
  require_size(bytes, dtype_, shape_);
  storage_->bytes = std::move(bytes);
}

Tensor::Tensor(DType dtype, Shape shape, std::function<Bytes()> read)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      storage_(std::make_shared<Storage>()) {
  storage_->read = std::move(read);
}

std::span<const std::byte> Tensor::bytes() const {
  const std::lock_guard lock(storage_->mutex);
  if (storage_->read) {
    storage_->bytes = storage_->read();
    require_size(storage_->bytes, dtype_, shape_);
    storage_->read = nullptr;
  }
  return storage_->bytes.view;
}

template <class T>
std::span<const T> Tensor::values() const {
  const DType wanted = std::is_same_v<T, float> ? DType::kFloat32 : DType::kFloat64;
  if (dtype_ != wanted) {
    fail("the tensor holds {}, not {}: cast it first", dtype_name(dtype_), dtype_name(wanted));
  }
  const std::span<const std::byte> stored = bytes();
  const void* elements = stored.data();
  if (reinterpret_cast<std::uintptr_t>(elements) % alignof(T) != 0 && size_ > 0) {
    const std::lock_guard lock(storage_->mutex);
    if (storage_->aligned_copy.empty()) {
      storage_->aligned_copy.resize(stored.size() / sizeof(double) + 1);
      std::memcpy(storage_->aligned_copy.data(), stored.data(), stored.size());
    }
    elements = storage_->aligned_copy.data();
  }
  return {static_cast<const T*>(elements), static_cast<size_t>(size_)};
}

template <class T>
std::vector<T> Tensor::to_vector() const {
  const std::byte* stored = bytes().data();
  std::vector<T> result(size_);
  convert_elements<T>(dtype_, stored, result);
  return result;
}

template REFCNN_API std::span<const float> Tensor::values() const;
template REFCNN_API std::span<const double> Tensor::values() const;
template REFCNN_API std::vector<float> Tensor::to_vector() const;
template REFCNN_API std::vector<double> Tensor::to_vector() const;
template REFCNN_API std::vector<std::int64_t> Tensor::to_vector() const;

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype == DType::kFloat64) return {shape_, to_vector<double>()};
  if (dtype == DType::kFloat32) return {shape_, to_vector<float>()};
  if (dtype != DType::kFloat16 && dtype != DType::kBFloat16) {
    fail("cannot cast to {}: choose float64, float32, float16 or bfloat16", dtype_name(dtype));
  }
  const std::vector<double> exact = to_vector<double>();
  std::vector<std::uint16_t> halves(exact.size());
  std::transform(exact.begin(), exact.end(), halves.begin(),
                 dtype == DType::kFloat16 ? to_float16 : to_bfloat16);
  return {dtype, shape_, own_bytes(std::move(halves))};
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) {
    fail("a tensor of shape {} cannot take the shape {}", shape_text(shape_), shape_text(shape));
  }
  Tensor result = *this;
  result.shape_ = std::move(shape);
  return result;
}

Tensor Tensor::with_printed_digits(PrintedDigits digits) const {
  Tensor result = *this;
  result.printed_digits_ = digits;
  return result;
}

}  // namespace refcnn

#include "refcnn/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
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

/// The least and the greatest value of an integer type or of bool, as far as int64_t reaches.
std::pair<int64_t, int64_t> castable_range(DType dtype) {
  if (dtype == DType::kBool) return {0, 1};
  const size_t unused_bits = 64 - 8 * dtype_size(dtype);
  const int64_t most = std::numeric_limits<int64_t>::max() >> unused_bits;
  if (dtype_name(dtype).starts_with("int")) return {-most - 1, most};
  return {0, unused_bits > 0 ? 2 * most + 1 : most};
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

const void* Tensor::aligned(DType dtype) const {
  if (dtype_ != dtype) {
    fail("the tensor holds {}, not {}: cast it first", dtype_name(dtype_), dtype_name(dtype));
  }
  const std::span<const std::byte> stored = bytes();
  if (reinterpret_cast<std::uintptr_t>(stored.data()) % dtype_size(dtype) == 0 || size_ == 0) {
    return stored.data();
  }
  const std::lock_guard lock(storage_->mutex);
  if (storage_->aligned_copy.empty()) {
    storage_->aligned_copy.resize(stored.size() / sizeof(double) + 1);
    std::memcpy(storage_->aligned_copy.data(), stored.data(), stored.size());
  }
  return storage_->aligned_copy.data();
}

void Tensor::convert_to(DType dtype, void* out) const {
  const std::span<const std::byte> stored = bytes();
  const auto count = static_cast<size_t>(size_);
  if (dtype == dtype_) {
    std::copy(stored.begin(), stored.end(), static_cast<std::byte*>(out));
  } else if (dtype == DType::kFloat32) {
    convert_elements(dtype_, stored.data(), std::span(static_cast<float*>(out), count));
  } else if (dtype == DType::kFloat64) {
    convert_elements(dtype_, stored.data(), std::span(static_cast<double*>(out), count));
  } else {
    std::vector<int64_t> whole(count);
    convert_elements<int64_t>(dtype_, stored.data(), whole);
    const auto [least, most] = castable_range(dtype);
    const size_t size = dtype_size(dtype);
    for (size_t i = 0; i < count; ++i) {
      if (whole[i] < least || whole[i] > most) {
        fail("{} does not fit {}", whole[i], dtype_name(dtype));
      }
      std::memcpy(static_cast<std::byte*>(out) + i * size, &whole[i], size);  // Low bytes first.
    }
  }
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype == DType::kFloat64) return {shape_, to_vector<double>()};
  if (dtype == DType::kFloat32) return {shape_, to_vector<float>()};
  if (!is_floating(dtype)) {
    for (const double value : to_vector<double>()) {
      if (value != std::trunc(value)) fail("{} does not fit {}", value, dtype_name(dtype));
    }
    std::vector<std::byte> whole(size_ * dtype_size(dtype));
    convert_to(dtype, whole.data());
    return {dtype, shape_, own_bytes(std::move(whole))};
  }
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

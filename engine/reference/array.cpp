#include "reference/array.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"

namespace refcnn {
namespace {

/// The nearest int64 that is also a double. Verifying a port can put any number in an array.
int64_t as_int64(double value) {
  constexpr double kGreatest = 0x1p63 - 1024;
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -0x1p63, kGreatest));
}

}  // namespace

Array::Array(const Tensor& tensor, const ElementType& type) : Array(tensor) {
  element = type;
  if (type.is_real()) return;
  const Shape integers = tensor.to_vector<int64_t>();
  for (int64_t i = 0; i < size(); ++i) set_integer(i, integers[i]);
}

int64_t Array::integer(int64_t index) const {
  return as_int64(values[index]) + (remainders.empty() ? 0 : int64_t(remainders[index]));
}

void Array::set_integer(int64_t index, int64_t value) {
  switch (element.dtype) {
    case DType::kBool: value = value != 0; break;
    case DType::kInt8: value = int64_t{static_cast<std::int8_t>(value)}; break;
    case DType::kUInt8: value = static_cast<std::uint8_t>(value); break;
    case DType::kInt16: value = static_cast<std::int16_t>(value); break;
    case DType::kUInt16: value = static_cast<std::uint16_t>(value); break;
    case DType::kInt32: value = static_cast<std::int32_t>(value); break;
    case DType::kUInt32: value = static_cast<std::uint32_t>(value); break;
    default: break;
  }
  values[index] = static_cast<double>(value);
  const int64_t remainder = value - as_int64(values[index]);
  if (remainder != 0) remainders.resize(values.size());
  if (!remainders.empty()) remainders[index] = static_cast<double>(remainder);
}

Tensor to_tensor(Array array) {
  if (array.element.is_real()) return {std::move(array.shape), std::move(array.values)};
  Shape integers(array.size());
  for (int64_t i = 0; i < array.size(); ++i) integers[i] = array.integer(i);
  return integer_tensor(array.element.dtype, std::move(array.shape), integers);
}

}  // namespace refcnn

#include "tasks/bare_numbers.hpp"

#include <algorithm>
#include <cmath>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"

namespace refcnn {
namespace {

/// Read as floats, the low half of a double is a wild number, or has only its top bits set.
bool looks_like_floats(std::span<const std::byte> bytes) {
  constexpr size_t kFewest = 16;
  size_t telling = 0;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    if ((load_unaligned<std::uint32_t>(&bytes[at]) & 0x1FFFFFFF) == 0) continue;
    const float size = std::abs(load_unaligned<float>(&bytes[at]));
    if (!(size > 1e-12F && size < 1e12F)) return false;
    ++telling;
  }
  return telling >= kFewest;
}

Tensor bytes_as(const Tensor& bytes, DType dtype) {
  return {dtype,
          {bytes.size() / static_cast<int64_t>(dtype_size(dtype))},
          Bytes{bytes.bytes(), std::make_shared<Tensor>(bytes)}};
}

/// An integer layer that a port dumped in elements of `width` bytes: as integers, or as floats that
/// are whole numbers. Read as a float, an integer is a tiny fraction or NaN.
std::optional<Tensor> bare_integers(const Tensor& bytes, int64_t width, DType layer_type) {
  if (width == 4 || width == 8) {
    Tensor floats = bytes_as(bytes, width == 4 ? DType::kFloat32 : DType::kFloat64);
    const auto is_whole = [](double x) { return x == std::trunc(x); };
    if (std::ranges::all_of(floats.to_vector<double>(), is_whole)) return floats;
  }
  const bool is_signed = dtype_name(layer_type).starts_with("int");
  const auto dtype = dtype_from_name(fmt::format("{}int{}", is_signed ? "" : "u", 8 * width));
  return dtype ? std::optional(bytes_as(bytes, *dtype)) : std::nullopt;
}

}  // namespace

Tensor bare_numbers(const Tensor& stored, const std::string& name, int64_t expected, DType dtype) {
  const int64_t size = stored.size();
  if (!is_floating(dtype) && expected > 0 && size % expected == 0) {
    if (const std::optional<Tensor> whole = bare_integers(stored, size / expected, dtype))
      return *whole;
  }
  if (size % 4 != 0) {
    fail("the {} bytes of '{}' are not a whole number of floats or doubles", size, name);
  }
  const bool floats = size == 4 * expected || size % 8 != 0 || looks_like_floats(stored.bytes());
  return bytes_as(stored, floats ? DType::kFloat32 : DType::kFloat64);
}

}  // namespace refcnn

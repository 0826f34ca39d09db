#include "core/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "core/bytes.hpp"
#include "core/fail.hpp"

namespace refcnn {
namespace {

static_assert(std::endian::native == std::endian::little,
              "files are mapped in place, which needs a little-endian machine");

struct TypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of DType.
constexpr std::array<TypeFacts, 15> kTypes = {{{"float64", 8},
                                               {"float32", 4},
                                               {"float16", 2},
                                               {"bfloat16", 2},
                                               {"float8_e4m3fn", 1},
                                               {"float8_e5m2", 1},
                                               {"int64", 8},
                                               {"int32", 4},
                                               {"int16", 2},
                                               {"int8", 1},
                                               {"uint64", 8},
                                               {"uint32", 4},
                                               {"uint16", 2},
                                               {"uint8", 1},
                                               {"bool", 1}}};

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// A float of few bits, reading its highest exponent as an ordinary one.
template <int kExponentBits, int kFractionBits>
float decode_finite(std::uint32_t bits) {
  constexpr int kBias = (1 << (kExponentBits - 1)) - 1;
  constexpr auto kDenormalStep = std::bit_cast<float>((128 - kBias - kFractionBits) << 23);
  constexpr std::uint32_t kSign = 1U << (kExponentBits + kFractionBits);
  const std::uint32_t rest = bits & (kSign - 1);
  const float magnitude =
      rest >> kFractionBits == 0
          ? static_cast<float>(rest) * kDenormalStep
          : std::bit_cast<float>((rest << (23 - kFractionBits)) + ((127 - kBias) << 23));
  return (bits & kSign) != 0 ? -magnitude : magnitude;
}

float from_float16(std::uint16_t bits) {
  const float value = decode_finite<5, 10>(bits);
  if ((bits & 0x7C00) != 0x7C00) return value;
  return (bits & 0x3FF) != 0 ? kNan : value * std::numeric_limits<float>::infinity();
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

float from_e4m3fn(std::uint8_t bits) {
  return (bits & 0x7F) == 0x7F ? kNan : decode_finite<4, 3>(bits);
}

float from_e5m2(std::uint8_t bits) { return from_float16(static_cast<std::uint16_t>(bits << 8)); }

/// Rounds straight from the double: going through float would round twice.
std::uint16_t encode_16_bits(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return static_cast<std::uint16_t>(infinity | 1 << (fraction_bits - 1));
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  if (exponent > bias) return static_cast<std::uint16_t>(sign | infinity);
  const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
  // The leading 1 in `steps` adds one to the exponent field, as does a carry from rounding.
  return static_cast<std::uint16_t>(
      sign | (((exponent + bias - 1) << fraction_bits) + static_cast<int>(steps)));
}

template <class T, class Value>
T converted(Value value) {
  if constexpr (std::is_integral_v<T> && !std::is_signed_v<Value>) {
    if (std::uint64_t{value} >> 63 != 0) fail("{} does not fit a 64-bit integer", value);
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<Value>) {
    if (!(value >= -0x1p63 && value < 0x1p63)) fail("{} does not fit a 64-bit integer", value);
  }
  return static_cast<T>(value);
}

template <class Stored, class T, class Decode = std::identity>
void convert(const std::byte* in, std::span<T> out, Decode decode = {}) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    out[i] = converted<T>(decode(load_unaligned<Stored>(in + i * sizeof(Stored))));
  }
}

}  // namespace

std::string_view dtype_name(DType dtype) { return kTypes.at(static_cast<std::size_t>(dtype)).name; }

std::size_t dtype_size(DType dtype) { return kTypes.at(static_cast<std::size_t>(dtype)).size; }

std::optional<DType> dtype_from_name(std::string_view name) {
  for (std::size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

bool is_floating(DType dtype) { return dtype < DType::kInt64; }

template <class T>
void convert_elements(DType dtype, const std::byte* in, std::span<T> out) {
  switch (dtype) {
    case DType::kFloat64: return convert<double>(in, out);
    case DType::kFloat32: return convert<float>(in, out);
    case DType::kFloat16: return convert<std::uint16_t>(in, out, from_float16);
    case DType::kBFloat16: return convert<std::uint16_t>(in, out, from_bfloat16);
    case DType::kFloat8E4M3FN: return convert<std::uint8_t>(in, out, from_e4m3fn);
    case DType::kFloat8E5M2: return convert<std::uint8_t>(in, out, from_e5m2);
    case DType::kInt64: return convert<std::int64_t>(in, out);
    case DType::kInt32: return convert<std::int32_t>(in, out);
    case DType::kInt16: return convert<std::int16_t>(in, out);
    case DType::kInt8: return convert<std::int8_t>(in, out, [](auto x) { return x * 1; });
    case DType::kUInt64: return convert<std::uint64_t>(in, out);
    case DType::kUInt32: return convert<std::uint32_t>(in, out);
    case DType::kUInt16: return convert<std::uint16_t>(in, out);
    case DType::kUInt8: return convert<std::uint8_t>(in, out);
    case DType::kBool: return convert<std::uint8_t>(in, out, [](auto x) { return x != 0 ? 1 : 0; });
  }
}

template void convert_elements(DType, const std::byte*, std::span<float>);
template void convert_elements(DType, const std::byte*, std::span<double>);
template void convert_elements(DType, const std::byte*, std::span<std::int64_t>);

Tensor integer_tensor(DType dtype, Shape shape, std::span<const std::int64_t> values) {
  const std::size_t size = dtype_size(dtype);
  std::vector<std::byte> bytes(values.size() * size);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::int64_t value = dtype == DType::kBool ? std::int64_t{values[i] != 0} : values[i];
    std::memcpy(&bytes[i * size], &value, size);  // The low bytes come first.
  }
  return {dtype, std::move(shape), own_bytes(std::move(bytes))};
}

FloatLayout float_layout(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return {23, -126, std::numeric_limits<float>::max(), HUGE_VAL};
    case DType::kFloat16: return {10, -14, 65504, HUGE_VAL};
    case DType::kBFloat16: return {7, -126, 0x1.FEp127, HUGE_VAL};
    case DType::kFloat8E4M3FN: return {3, -6, 448, kNan};
    case DType::kFloat8E5M2: return {2, -14, 57344, HUGE_VAL};
    default: return {52, -1022, std::numeric_limits<double>::max(), HUGE_VAL};
  }
}

double rounded_to(DType dtype, double value) {
  if (dtype == DType::kFloat64 || std::isnan(value) || value == 0) return value;
  const FloatLayout layout = float_layout(dtype);
  if (std::isfinite(value)) {
    const int step = std::max(std::ilogb(value), layout.least_exponent) - layout.fraction_bits;
    value = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  }
  return std::abs(value) > layout.greatest ? std::copysign(layout.overflow, value) : value;
}

std::uint16_t to_float16(double value) { return encode_16_bits(value, 10); }

std::uint16_t to_bfloat16(double value) { return encode_16_bits(value, 7); }

}  // namespace refcnn

#include "verify/precision.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace refcnn::verify {

double FloatFormat::spacing(double value) const {
  constexpr std::uint64_t kExponent = std::uint64_t{0x7FF} << 52;
  const auto power = std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & kExponent);
  return std::max(power, least_normal) * epsilon;
}

double FloatFormat::rounded(double value) const {
  if (!(std::abs(value) < 0x1p127)) return value;
  const double single = static_cast<float>(value);
  const double gap = spacing(single);
  const double steps = single / gap;
  if (mode == kTiesToEven) return std::rint(steps) * gap;
  return (mode == kTiesAway ? std::round(steps) : std::trunc(steps)) * gap;
}

Array unaltered(const Tensor& tensor, const ElementType& element) {
  // Only these can hold more digits than a double.
  if (tensor.dtype() == DType::kInt64 && element.dtype == DType::kInt64) return {tensor, element};
  Array values(tensor);
  values.element = element;
  return values;
}

Storage::Storage(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat16) format_ = &kFloat16;
  if (tensor.dtype() == DType::kBFloat16) format_ = &kBFloat16;
  if (const std::optional<PrintedDigits>& digits = tensor.printed_digits()) {
    // %g drops trailing zeros, so whole numbers alone do not show that it printed coarsely.
    const bool whole = digits->decimals == 0;
    const int significant = whole ? std::max(digits->significant, 6) : digits->significant;
    relative_ = 0.5 * std::pow(10.0, 1 - std::min(significant, 20));
    absolute_ = whole ? 0 : 0.5 * std::pow(10.0, -digits->decimals);
  }
}

double Storage::uncertainty(double stored) const {
  if (is_exact() || !std::isfinite(stored)) return 0;
  if (format_ != nullptr) return format_->spacing(stored) / 2;
  if (std::abs(stored) * relative_ <= absolute_) return absolute_;
  return std::max(absolute_, relative_ * std::pow(10.0, std::floor(std::log10(std::abs(stored)))));
}

}  // namespace refcnn::verify

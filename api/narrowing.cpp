#include "api/narrowing.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn {

Narrowing::Narrowing(std::optional<DType> dtype, bool one_type)
    : dtype_(dtype), one_type_(one_type) {
  if (dtype && !is_floating(*dtype)) {
    fail("{} is {}, but must be a floating-point type", option::kConvertDType, dtype_name(*dtype));
  }
}

Tensor Narrowing::cast(const std::string& name, const Tensor& tensor) {
  if (!dtype_ || tensor.dtype() == *dtype_) return tensor;
  Tensor narrowed = tensor.cast(*dtype_);
  const std::vector<double> before = tensor.to_vector<double>();
  const std::vector<double> after = narrowed.to_vector<double>();
  const auto beyond_doubles = [](double integer) { return std::abs(integer) >= 0x1p53; };
  if (!is_floating(tensor.dtype()) &&
      (before != after || std::ranges::any_of(before, beyond_doubles))) {
    inexact_integers_.push_back(name);
    if (!one_type_) return tensor;
  }
  bool vanished = false;
  for (size_t i = 0; i < before.size(); ++i) {
    if (std::isfinite(before[i]) && !std::isfinite(after[i])) {
      fail("'{}' holds {:g}, which is too large for {}", name, before[i], dtype_name(*dtype_));
    }
    vanished |= before[i] != 0 && after[i] == 0;
  }
  if (vanished) with_vanished_values_.push_back(name);
  return narrowed;
}

void Narrowing::add_notes(std::vector<std::string>& notes) const {
  constexpr size_t kNamesShown = 3;
  if (!dtype_) return;
  if (!with_vanished_values_.empty()) {
    notes.push_back(fmt::format("values too small for {} became 0 in {}", dtype_name(*dtype_),
                                listed(with_vanished_values_, kNamesShown)));
  }
  if (!inexact_integers_.empty()) {
    notes.push_back(fmt::format("{} cannot hold the integers of {}, so they {}",
                                dtype_name(*dtype_), listed(inexact_integers_, kNamesShown),
                                one_type_ ? "were rounded" : "keep their type"));
  }
}

}  // namespace refcnn

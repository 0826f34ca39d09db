#include "emit/requantizer.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace refcnn::emit {
namespace {

bool fits_int32(int64_t value) { return value == static_cast<std::int32_t>(value); }

/// The least and the greatest sum that any input can give.
std::pair<int64_t, int64_t> sum_range(const Filter& filter, const ElementType& input) {
  const auto [least, greatest] = integer_range(input.dtype);
  const int64_t below = least - input.quantization->zero_point;
  const int64_t above = greatest - input.quantization->zero_point;
  int64_t low = filter.bias, high = filter.bias;
  for (const int64_t weight : filter.weights) {
    low += weight * (weight < 0 ? above : below);
    high += weight * (weight < 0 ? below : above);
  }
  return {low, high};
}

/// The factor as finish_folded() takes it, if that is exact for every sum.
std::optional<Shape> folded_factor(Filter& filter, const ElementType& input,
                                   const Requantization& output) {
  const auto [low, high] = sum_range(filter, input);
  const Multiplier& factor = filter.factor;
  const int64_t zero_point = output.quantization.zero_point;
  if (!fits_int32(low) || !fits_int32(high) || factor.exponent > 0) return std::nullopt;
  if (const int shift = -factor.exponent; shift > 0) {
    const int64_t addend = (2 * zero_point + 1) * (int64_t{1} << (shift - 1));
    const auto total = [&](int64_t sum) {
      return addend + high_product(static_cast<std::int32_t>(sum), factor.fraction);
    };
    if (fits_int32(total(low) - 1) && fits_int32(total(high))) {
      return Shape{2 * int64_t{factor.fraction} - (int64_t{1} << 32),
                   static_cast<std::int32_t>(addend), shift};
    }
  }
  // A dead channel has so small a factor that the addend overflows, but its output never changes.
  const auto stored = [&](int64_t sum) {
    return std::clamp<int64_t>(
        rescaled(static_cast<std::int32_t>(sum), factor, output.rounding) + zero_point,
        output.low(), output.high());
  };
  const int64_t only = stored(low);
  if (only != stored(high)) return std::nullopt;
  filter = {Shape(filter.weights.size(), 0), 0, 0, factor};
  return Shape{0, only, 0};
}

struct Factors {
  std::string finish, array;
  int64_t step;
  std::string more;
};

/// Stores one factor where all are the same.
template <class T>
std::pair<std::vector<T>, int64_t> joined(const std::vector<std::vector<T>>& factors) {
  if (std::count(factors.begin(), factors.end(), factors[0]) == std::ssize(factors))
    return {factors[0], 0};
  std::vector<T> all;
  for (const std::vector<T>& factor : factors) all.insert(all.end(), factor.begin(), factor.end());
  return {all, std::ssize(factors[0])};
}

std::optional<Factors> folded_factors(Writer& writer, std::vector<Filter>& filters,
                                      const ElementType& input, const Requantization& output) {
  std::vector<Filter> changed = filters;
  std::vector<Shape> factors;
  for (Filter& filter : changed) {
    const std::optional<Shape> factor = folded_factor(filter, input, output);
    if (!factor) return std::nullopt;
    factors.push_back(*factor);
  }
  filters = std::move(changed);
  const auto [values, step] = joined(factors);
  const bool fills_type = output.high() - output.low() == 255;
  const bool has_negative_ties =
      output.rounding == Rescaling::kDouble && output.low() < output.quantization.zero_point;
  const char* ties = output.rounding == Rescaling::kSingle ? "once"
                     : has_negative_ties                   ? "away"
                                                           : "up";
  return Factors{
      fmt::format("finish_{}_{}", fills_type ? dtype_name(output.dtype) : "bounded", ties),
      writer.packed("factors", DType::kInt32, values), step};
}

Factors factors_of(Writer& writer, std::vector<Filter>& filters, const ElementType& input,
                   const Requantization& output) {
  if (output.rounding == Rescaling::kFloat32 || output.rounding == Rescaling::kFloat64) {
    const DType dtype = output.rounding == Rescaling::kFloat32 ? DType::kFloat32 : DType::kFloat64;
    std::vector<std::vector<double>> factors;
    for (const Filter& filter : filters) factors.push_back({filter.factor.real});
    const auto [values, step] = joined(factors);
    return {fmt::format("finish_{}", dtype_name(dtype)), writer.floats("factors", dtype, values),
            step};
  }
  if (const auto folded = folded_factors(writer, filters, input, output)) return *folded;
  std::vector<Shape> factors;
  for (const Filter& filter : filters)
    factors.push_back({filter.factor.fraction, filter.factor.exponent});
  const auto [values, step] = joined(factors);
  writer.require({rescaler_of(output.rounding)});
  return {"finish_fixed", writer.packed("factors", DType::kInt32, values), step,
          ", .rescale = " + rescaler_of(output.rounding)};
}

}  // namespace

std::string rescaler_of(Rescaling rounding) {
  std::string name = fmt::format("rescale_{}", names_of(rounding)[static_cast<size_t>(rounding)]);
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

std::string define_requantizer(Writer& writer, std::vector<Filter>& filters,
                               const ElementType& input, const Requantization& output) {
  const Factors factors = factors_of(writer, filters, input, output);
  writer.require({factors.finish});
  return fmt::format(
      "{{.finish = {}, .factors = {}, .factor_step = {},\n"
      "                 .channels = {}, .zero_point = {}, .low = {}, .high = {}{}}}",
      factors.finish, factors.array, factors.step, filters.size(), output.quantization.zero_point,
      output.low(), output.high(), factors.more);
}

}  // namespace refcnn::emit

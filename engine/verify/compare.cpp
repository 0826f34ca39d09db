#include "verify/compare.hpp"

#include <algorithm>
#include <limits>

namespace refcnn::verify {

double error_between(double expected, double actual) {
  if (std::isfinite(expected) && std::isfinite(actual)) return std::abs(expected - actual);
  if (std::isnan(expected) && std::isnan(actual)) return 0;
  const bool overflows = std::abs(expected) > std::numeric_limits<float>::max();
  return overflows && std::isinf(actual) && (expected > 0) == (actual > 0) ? 0 : HUGE_VAL;
}

double error_at(const Array& expected, const Array& actual, int64_t index) {
  const bool beyond_doubles = !expected.remainders.empty() || !actual.remainders.empty();
  if (beyond_doubles && expected[index] == actual[index]) {
    return std::abs(double(expected.integer(index) - actual.integer(index)));
  }
  return error_between(expected[index], actual[index]);
}

double rms_of(const Array& x) {
  double squares = 0;
  for (const double value : x.values) squares += std::isfinite(value) ? value * value : 0;
  return std::sqrt(squares / double(x.size()));
}

Difference difference(const Array& expected, const Array& actual) {
  double max = 0, squares = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double error = error_at(expected, actual, i);
    max = std::max(max, error);
    squares += error * error;
  }
  return {max, std::sqrt(squares / double(expected.size()))};
}

Array tolerance_of(Array bound, const Array& actual, const Storage& storage) {
  constexpr double kFlushed = 1e-35;  // Sums of terms that are too small for a normal float32.
  for (int64_t i = 0; i < bound.size(); ++i) {
    if (!std::isfinite(bound[i])) bound[i] = 0;
    bound[i] += storage.uncertainty(actual[i]) + kFlushed;
  }
  return bound;
}

Worst worst_element(const Array& expected, const Array& actual, const Array& tolerance) {
  Worst worst;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const double ratio = error_at(expected, actual, i) / tolerance[i];
    if (ratio > worst.ratio) worst = {i, ratio};
  }
  return worst;
}

}  // namespace refcnn::verify

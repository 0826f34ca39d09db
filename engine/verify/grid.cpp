#include "verify/grid.hpp"

#include <algorithm>
#include <cmath>

#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

constexpr double kMostLevels = 1 << 16;
/// That of Q16.16.
constexpr double kFinestOfWideTypes = 0x1p-16;
/// With fewer, a step is as likely a mistake, such as an integer sum, as a format.
constexpr double kFewestLevels = 12;
/// The chance that real numbers pass for fixed-point ones.
constexpr double kChance = 1e-7;
constexpr size_t kSample = 4096;

/// `guess` refined on ever larger values, each of which it is then exact enough to count steps in.
std::optional<double> refined_step(const std::vector<double>& sizes, double guess, double error) {
  double step = guess, doubt = 2 * error * guess / sizes[0];
  for (const double size : sizes) {
    const double steps = std::round(size / step);
    if (steps == 0) continue;
    if (std::abs(size - steps * step) > 2 * error + steps * doubt) return std::nullopt;
    step = size / steps;
    doubt = 2 * error / steps;
  }
  return step;
}

/// `error` is how far a value may lie from its place.
std::optional<double> step_of(const std::vector<double>& all, double error) {
  if (!std::ranges::all_of(all, [](double value) { return std::isfinite(value); }))
    return std::nullopt;
  std::vector<double> values = {0};
  for (size_t i = 0; i < all.size(); i += all.size() / kSample + 1) values.push_back(all[i]);
  std::ranges::sort(values);
  std::vector<double> sizes;
  for (size_t i = 1; i < values.size(); ++i) {
    if (values[i] - values[i - 1] > 2 * error) sizes.push_back(values[i] - values[i - 1]);
  }
  const auto distinct = double(sizes.size());
  if (sizes.empty()) return std::nullopt;
  for (const double value : values) {
    if (std::abs(value) > 2 * error) sizes.push_back(std::abs(value));
  }
  std::ranges::sort(sizes);
  const auto lie_on = [&](double step, double room) {
    return std::ranges::all_of(
        all, [&](double value) { return std::abs(std::remainder(value, step)) <= room; });
  };
  // There are few powers of two to try, so they need less evidence.
  for (double power = 2 * std::exp2(std::round(std::log2(sizes[0])));
       levels_of(values, power) <= kMostLevels || power >= kFinestOfWideTypes; power /= 2) {
    if (std::pow(2 * error / power, distinct) > kChance) break;
    if (lie_on(power, error))
      return levels_of(all, power) < kFewestLevels ? std::nullopt : std::optional(power);
  }
  for (double parts = 1; levels_of(values, sizes[0] / parts) <= kMostLevels; ++parts) {
    // Each further distinct value that falls on the grid makes chance less likely.
    const double guess = sizes[0] / parts;
    if (std::pow(8 * error / guess, distinct - 1) * parts > kChance) break;
    const std::optional<double> step = refined_step(sizes, guess, error);
    if (step && lie_on(*step, 3 * error))
      return levels_of(all, *step) < kFewestLevels ? std::nullopt : step;
  }
  return std::nullopt;
}

}  // namespace

double levels_of(const std::vector<double>& values, double step) {
  const auto [least, greatest] = std::ranges::minmax(values);
  return (std::max(greatest, 0.0) - std::min(least, 0.0)) / step;
}

std::optional<double> grid_step(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_vector<double>();
  const double largest = largest_magnitude(values);
  const std::optional<double> step =
      step_of(values, 2 * kRoundoff * largest + Storage(tensor).uncertainty(largest));
  // Narrow floats of about one size lie on a grid too, but leave the steps near 0 unused.
  const auto is_narrow = [&](double value) {
    constexpr double kFewestSteps = 32;
    return value == 0 ||
           (kFloat16.rounded(value) == value && std::abs(value) > kFewestSteps * *step);
  };
  return step && levels_of(values, *step) > 256 && std::ranges::all_of(values, is_narrow)
             ? std::nullopt
             : step;
}

std::optional<double> scores_step(const Tensor& tensor, bool logarithms) {
  // A smaller probability has too few digits, or none.
  constexpr double kLargestDoubt = 1e-4;
  const Storage storage(tensor);
  std::vector<double> scores;
  double error = 0;
  for (const double value : tensor.to_vector<double>()) {
    const double score = logarithms ? value : std::log(value);
    const double doubt = storage.uncertainty(value) / (logarithms ? 1 : value) +
                         4 * kRoundoff * (1 + std::abs(score));
    if (!(doubt < kLargestDoubt) || (!logarithms && value < 1e-30)) continue;
    scores.push_back(score);
    error = std::max(error, doubt);
  }
  if (scores.empty()) return std::nullopt;
  const double best = std::ranges::max(scores);
  for (double& score : scores) score -= best;
  return step_of(scores, error);
}

}  // namespace refcnn::verify

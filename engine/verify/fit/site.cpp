#include "verify/fit/site.hpp"

#include <algorithm>
#include <numeric>

namespace refcnn::verify {
namespace {

/// More than this many of one family fit only where the numbers say little.
constexpr size_t kMostKept = 6;

/// Solves a x = b in place for a positive definite a, by Cholesky's method.
void solve(std::vector<double>& a, std::vector<double>& b) {
  const size_t n = b.size();
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      const double rest =
          a[i * n + j] - std::inner_product(&a[i * n], &a[i * n + j], &a[j * n], 0.0);
      a[i * n + j] = i == j ? std::sqrt(std::max(rest, 1e-300)) : rest / a[j * n + j];
    }
    b[i] = (b[i] - std::inner_product(&a[i * n], &a[i * n + i], b.begin(), 0.0)) / a[i * n + i];
  }
  for (size_t i = n; i-- > 0;) {
    for (size_t j = i + 1; j < n; ++j) b[i] -= a[j * n + i] * b[j];
    b[i] /= a[i * n + i];
  }
}

}  // namespace

bool Site::agrees(int64_t i, double value) const {
  const double error = error_between(value, observed[i]);
  return std::isnan(value) ||
         (std::isfinite(error) && error <= tolerance[i] + kRoundingOfWrongSums * std::abs(value));
}

bool Site::passes(const std::function<double(int64_t)>& predict, const Shape& elements) const {
  std::vector<double> values, shares;
  if (!freedoms.empty()) {
    std::vector<std::vector<double>> bases(freedoms.size());
    std::vector<double> errors;
    for (const int64_t i : elements) {
      errors.push_back(values.emplace_back(predict(i)) - observed[i]);
      for (size_t k = 0; k < bases.size(); ++k) bases[k].push_back(freedoms[k][i]);
    }
    shares = fitted_weights(bases, errors);
    // A step near 0 would make any values fit a constant.
    constexpr double kLeastShare = -3.2;
    if (!shares.empty() && shares[0] < kLeastShare) return false;
  }
  size_t unknown = 0;
  for (size_t probe = 0; probe < elements.size(); ++probe) {
    const int64_t i = elements[probe];
    double value = values.empty() ? predict(i) : values[probe];
    for (size_t k = 0; k < shares.size(); ++k)
      value -= std::isnan(freedoms[k][i]) ? 0 : shares[k] * freedoms[k][i];
    if (!agrees(i, value) || (std::isnan(value) && 2 * ++unknown > elements.size())) return false;
  }
  return true;
}

std::vector<double> Site::fitted_to_errors(std::vector<std::vector<double>> bases) const {
  std::vector<double> errors = observed.values;
  for (int64_t i = 0; i < expected.size(); ++i) errors[i] -= expected[i];
  bases.insert(bases.end(), freedoms.begin(), freedoms.end());
  return fitted_weights(bases, errors);
}

AxisView Site::channels() const {
  const auto rank = std::ssize(expected.shape);
  if (rank < 2) return {{expected.size()}, 0};
  return {expected.shape,
          std::holds_alternative<Linear>(node().op) ? rank - 1 : node().channel_axis.value_or(1)};
}

Shape memory_order(const Shape& shape, bool channels_last) {
  Shape order(element_count(shape));
  std::iota(order.begin(), order.end(), 0);
  if (!channels_last || shape.size() < 3) return order;
  const AxisView view(shape, 1);
  for (int64_t& index : order)
    index =
        view.at(index / view.size / view.inner, index % view.size, index / view.size % view.inner);
  return order;
}

void Proposals::offer(Cause cause, std::string message,
                      const std::function<double(int64_t)>& predict) {
  if (kept.size() >= kMostKept || !site_.passes(predict)) return;
  const auto replay = [predict, shape = site_.expected.shape] {
    Array values(shape);
    for (int64_t i = 0; i < values.size(); ++i) values[i] = predict(i);
    return values;
  };
  kept.push_back({cause, std::move(message), replay});
}

void Proposals::offer(Cause cause, std::string message, Array values) {
  if (values.size() != site_.expected.size() || !site_.passes([&](int64_t i) { return values[i]; }))
    return;
  offer(cause, std::move(message), [values = std::move(values)](int64_t i) { return values[i]; });
}

std::vector<double> fitted_weights(const std::vector<std::vector<double>>& bases,
                                   const std::vector<double>& target) {
  // Enough equations beyond the unknowns that a wrong explanation cannot meet them all.
  constexpr size_t kSpareRows = 3;
  const size_t n = bases.size();
  std::vector<double> gram(n * n), weights(n), row(n);
  size_t rows = 0;
  for (size_t r = 0; r < target.size(); ++r) {
    for (size_t i = 0; i < n; ++i) row[i] = bases[i][r];
    if (!std::isfinite(target[r]) ||
        std::ranges::any_of(row, [](double x) { return !std::isfinite(x); }))
      continue;
    ++rows;
    for (size_t i = 0; i < n; ++i) {
      weights[i] += row[i] * target[r];
      for (size_t j = 0; j <= i; ++j) gram[i * n + j] += row[i] * row[j];
    }
  }
  if (rows < n + n / 2 + kSpareRows) return {};
  // A little on the diagonal leaves the weight of an input that is always 0 at 0.
  for (size_t i = 0; i < n; ++i) gram[i * n + i] = gram[i * n + i] * (1 + 1e-12) + 1e-30;
  solve(gram, weights);
  return weights;
}

}  // namespace refcnn::verify

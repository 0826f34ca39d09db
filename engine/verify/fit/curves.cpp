// A layer's result as another function of the same numbers: activations, softmaxes, norms, colours.
#include <algorithm>

#include "core/fail.hpp"
#include "reference/reference.hpp"
#include "verify/fit/site.hpp"

namespace refcnn::verify {
namespace {

using Series = std::vector<double>;

/// c * f(a * x) + d, with a sign or a power of two for a.
void propose_stretched(const Site& site, Proposals& proposals) {
  for (const double factor : {-1.0, 1.0, 2.0, 0.5, 4.0, 0.25, 8.0, 0.125, 16.0, 0.0625}) {
    Array x = *site.inputs[0];
    for (double& value : x.values) value *= factor;
    Array y = evaluate(site.node().op, {&x}, x.shape);
    const std::string input = factor == -1 ? "its input's sign is flipped"
                                           : fmt::format("its input is multiplied by {:g}", factor);
    const Cause cause =
        site.format.is_fixed() && factor > 0 ? Cause::kFixedScale : Cause::kActivationVariant;
    if (factor != 1) proposals.offer(cause, input + " before the function is applied.", y);
    const Series line = fitted_weights({y.values, Series(y.size(), 1)}, site.observed.values);
    if (line.empty() || !proposals.kept.empty() || std::abs(factor) != 1 || !site.freedoms.empty())
      continue;
    for (double& value : y.values) value = line[0] * value + line[1];
    proposals.offer(Cause::kActivationVariant,
                    fmt::format("it gives {:.4g} * f({}x) + {:.4g} in place of f(x).", line[0],
                                factor < 0 ? "-" : "", line[1]),
                    std::move(y));
  }
}

void propose_softmax_variants(const Site& site, const Softmax& op, Proposals& proposals) {
  const Array& x = *site.inputs[0];
  const AxisView view(x.shape, op.dim);
  const Array logs = evaluate(Softmax{Softmax::kLog, op.dim}, {&x}, x.shape);
  const auto result = [&](double logarithm) {
    return op.kind == Softmax::kLog ? logarithm : std::exp(logarithm);
  };
  Array running = logs;
  Series sums(x.size()), seen = site.observed.values;
  for (int64_t i = 0; i < x.size(); ++i) {
    sums[i] = std::exp(logs[i]) + (i / view.inner % view.size > 0 ? sums[i - view.inner] : 0);
    running[i] = result(logs[i] - std::log(sums[i]));
    if (op.kind == Softmax::kPlain)
      seen[i] = seen[i] > 8 * site.tolerance[i] ? std::log(seen[i]) : NAN;
  }
  proposals.offer(Cause::kAccumulator,
                  "it divides by the sum so far; finish the sum before the first division.",
                  std::move(running));
  const Series line =
      x.size() == view.size ? fitted_weights({logs.values, Series(x.size(), 1)}, seen) : Series();
  if (line.empty()) return;
  Array values = logs;
  for (double& value : values.values) value = result(line[0] * value + line[1]);
  proposals.offer(
      Cause::kOperationWrong,
      std::abs(line[0] - 1) > 1e-3
          ? fmt::format(
                "its scores are multiplied by {:.4g} before exp, as by another base or scale.",
                line[0])
          : fmt::format("its exponentials are right, but their sum counts {:.4g} times.",
                        std::exp(-line[1])),
      std::move(values));
}

/// Whatever a port takes for a group's mean and variance, it gives a line in the normalised values.
template <class Norm>
void propose_statistics(const Site& site, const Norm& right, int64_t length, Proposals& proposals) {
  const Array zeros(site.expected.shape), bias = evaluate(right, {&zeros}, zeros.shape);
  Norm gains = right;
  gains.bias = right.weight;
  const Array gain = right.weight ? evaluate(gains, {&zeros}, zeros.shape) : Array(zeros.shape, 1);
  Array values = site.expected;
  Series first;
  for (int64_t start = 0; start < values.size(); start += length) {
    Series normalised, errors;
    for (int64_t i = start; i < start + length; ++i)
      normalised.push_back(site.expected[i] - bias[i]),
          errors.push_back(site.observed[i] - site.expected[i]);
    const Series line = fitted_weights(
        {normalised, Series(&gain.values[start], &gain.values[start] + length)}, errors);
    if (line.empty()) return;
    for (int64_t i = start; i < start + length; ++i)
      values[i] += line[0] * normalised[i - start] + line[1] * gain[i];
    if (first.empty()) first = line;
  }
  const double variance = 1 / std::pow(1 + first[0], 2);
  const bool is_unbiased = std::abs((variance - 1) * double(length - 1) - 1) < 0.1;
  proposals.offer(
      Cause::kOperationWrong,
      is_unbiased ? fmt::format("it divides the squares by {}, where a norm's variance takes {}.",
                                length - 1, length)
                  : fmt::format("its statistics differ: in the first group the variance is {:.5g} "
                                "times the model's, and the mean is off by {:.2g} deviations.",
                                variance, -first[1]),
      std::move(values));
}

/// Each channel of an input as a mixture of the right ones.
void propose_colour_mixtures(const Site& site, Proposals& proposals) {
  const AxisView view = site.channels();
  if (view.size != 3 || site.expected.shape.size() != 4) return;
  std::vector<Series> colours(4), targets(3), mixtures;
  for (int64_t i = 0; i < site.expected.size(); ++i) {
    colours[i / view.inner % 3].push_back(site.expected[i]);
    targets[i / view.inner % 3].push_back(site.observed[i]);
  }
  colours[3].assign(colours[0].size(), 1);
  for (const Series& target : targets) {
    if (mixtures.emplace_back(fitted_weights(colours, target)).empty()) return;
  }
  const size_t worst = std::abs(mixtures[0][1]) + std::abs(mixtures[0][2]) > 0.01 ? 0 : 2;
  proposals.offer(Cause::kInputDecoding,
                  fmt::format("its colours are mixed, as in another colour space: channel {} is "
                              "{:.2f}, {:.2f} and {:.2f} of the right three.",
                              worst, mixtures[worst][0], mixtures[worst][1], mixtures[worst][2]),
                  [&site, view, mixtures](int64_t i) {
                    const int64_t own = i / view.inner % 3;
                    double value = mixtures[own][3];
                    for (int64_t c = 0; c < 3; ++c)
                      value += mixtures[own][c] * site.expected[i + (c - own) * view.inner];
                    return value;
                  });
}

/// Whether the errors of these elements, which are sorted by `x`, depend on nothing but that: each
/// then follows from its neighbours'.
bool is_curve(const Site& site, const Array& x, const Shape& sorted) {
  constexpr double kShare = 0.03, kLeastAgreeing = 0.9, kFewestWrong = 24;
  const auto error = [&](int64_t i) { return site.observed[i] - site.expected[i]; };
  Series sizes;
  for (const int64_t i : sorted) {
    if (site.is_wrong(i)) sizes.push_back(std::abs(error(i)));
  }
  std::ranges::sort(sizes);
  // Where a curve crosses the model's, its error says nothing about how smooth it is.
  const double least_size = sizes[sizes.size() / 4];
  std::array<double, 2> count = {}, agreeing = {};
  for (size_t k = 1; k + 1 < sorted.size(); ++k) {
    const int64_t before = sorted[k - 1], i = sorted[k], after = sorted[k + 1];
    const double along = x[after] > x[before] ? (x[i] - x[before]) / (x[after] - x[before]) : 0.5;
    const double miss =
        std::min({std::abs(std::lerp(error(before), error(after), along) - error(i)),
                  std::abs(error(before) - error(i)), std::abs(error(after) - error(i))});
    const bool is_on_stair = site.observed[i] != 0 && (site.observed[before] == site.observed[i] ||
                                                       site.observed[after] == site.observed[i]);
    const size_t is_wrong = site.is_wrong(i) ? 1 : 0;
    ++count[is_wrong];
    const double room = site.tolerance[i] * (is_wrong == 1 ? 0.3 : 2) +
                        kShare * std::max(std::abs(error(i)), least_size);
    if (is_on_stair || miss <= room) ++agreeing[is_wrong];
  }
  return count[1] >= kFewestWrong && agreeing[1] >= kLeastAgreeing * count[1] &&
         agreeing[0] >= kLeastAgreeing * count[0];
}

/// Between neighbouring inputs, by a good part of the whole range.
bool has_jump(const Site& site, const Shape& sorted) {
  const auto [least, greatest] = std::ranges::minmax(site.observed.values);
  return std::ranges::adjacent_find(sorted, [&, range = greatest - least](int64_t a, int64_t b) {
           return site.observed[a] - site.observed[b] > 0.4 * range;
         }) != sorted.end();
}

void propose_any_curve(const Site& site, Proposals& proposals) {
  const bool is_activation = std::holds_alternative<Unary>(site.node().op) &&
                             !is_kind<Unary>(site.node().op, Unary::kIdentity);
  const Array& x = is_activation ? *site.inputs[0] : site.expected;
  const AxisView view = site.channels();
  // An input's channels each have a mean and a deviation of their own.
  std::vector<Shape> groups(site.inputs.empty() && view.size <= 4 ? view.size : 1);
  for (int64_t i = 0; i < x.size(); ++i) {
    if (!std::isfinite(site.observed[i]) || !std::isfinite(x[i] + site.expected[i])) return;
    groups[i / view.inner % std::ssize(groups)].push_back(i);
  }
  const auto is_wrong = [&](int64_t i) { return site.is_wrong(i); };
  std::erase_if(groups, [&](const Shape& group) { return std::ranges::none_of(group, is_wrong); });
  for (Shape& group : groups) {
    std::ranges::stable_sort(group, {}, [&](int64_t i) { return x[i]; });
    if (!is_curve(site, x, group)) return;
  }
  // Any large mistake leaves most values at the ends of their range.
  const auto [least, greatest] = std::ranges::minmax(site.observed.values);
  const auto at_ends = std::ranges::count(site.observed.values, greatest) +
                       (least != 0 ? std::ranges::count(site.observed.values, least) : 0);
  if (groups.empty() || 10 * at_ends > 7 * x.size()) return;
  const Shape& sorted = groups[0];
  const int64_t first = *std::ranges::find_if(sorted, is_wrong),
                last = *std::find_if(sorted.rbegin(), sorted.rend(), is_wrong);
  const int64_t worst = std::ranges::max(
      sorted, {}, [&](int64_t i) { return std::abs(site.observed[i] - site.expected[i]); });
  const std::string range = fmt::format("from {:.3g} to {:.3g}", x[first], x[last]);
  const std::string example = fmt::format("{:.4g} becomes {:.4g}", x[worst], site.observed[worst]);
  if (site.inputs.empty()) {
    proposals.offer(Cause::kInputDecoding,
                    fmt::format("its levels {} are changed, as by fewer bits or a tone curve: {}.",
                                range, example),
                    site.observed);
  } else if (site.format.is_fixed() && has_jump(site, sorted)) {
    proposals.offer(
        Cause::kFixedOverflow,
        fmt::format("its values {} jump, as when a number wraps around or loses its sign: {}.",
                    range, example),
        site.observed);
  } else if (is_activation) {
    proposals.offer(Cause::kActivationVariant,
                    fmt::format("it is another function for inputs {}: {}, and not {:.4g}.", range,
                                example, site.expected[worst]),
                    site.observed);
  } else {
    proposals.offer(
        Cause::kOperationWrong,
        fmt::format("it passes its results {} through a further function: {}.", range, example),
        site.observed);
  }
}

}  // namespace

void propose_variants(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  const Shape& shape = site.expected.shape;
  if (const auto* unary = std::get_if<Unary>(&op); unary != nullptr && !unary->takes_integers())
    propose_stretched(site, proposals);
  if (const auto* softmax = std::get_if<Softmax>(&op))
    propose_softmax_variants(site, *softmax, proposals);
  if (const auto* norm = std::get_if<GroupNorm>(&op))
    propose_statistics(site, *norm, element_count(shape) / shape[0] / norm->num_groups, proposals);
  if (const auto* norm = std::get_if<LayerNorm>(&op))
    propose_statistics(site, *norm, element_count(shape, norm->dim, std::ssize(shape)), proposals);
}

void propose_curves(const Site& site, Proposals& proposals) {
  propose_any_curve(site, proposals);
  if (site.inputs.empty() && proposals.kept.empty()) propose_colour_mixtures(site, proposals);
}

}  // namespace refcnn::verify

// Measuring a layer's weights and bias from its input and its output.
#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

using Values = std::vector<double>;

/// With the first so many filters fitted. Empty where a filter has too few outputs for its weights,
/// or too many weights for the time.
Values fitted_parameters(const Site& site, const LoopNest& right, int64_t filters) {
  constexpr double kMostWork = 4e9;
  const AxisView view = site.channels();
  const int64_t size = right.filter_step, rows = std::min(view.outer * view.inner, 8 * size + 2000);
  if (double(filters) * double(rows) * double(size) * double(size) > kMostWork) return {};
  Values parameters = *right.parameters;
  for (int64_t filter = 0; filter < filters; ++filter) {
    std::vector<Values> bases(size + 1);
    Values errors;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t place = row * (view.outer * view.inner) / rows,
                    i = view.at(place / view.inner, filter, place % view.inner);
      const Values patch = right.patch(i);
      for (int64_t term = 0; term <= size; ++term)
        bases[term].push_back(term < size ? patch[term] : 1);
      errors.push_back(site.observed[i] - site.expected[i]);
    }
    // The changes are fitted, so that a weight which never counts stays the model's.
    const Values changes = fitted_weights(bases, errors);
    if (changes.empty()) return {};
    for (int64_t term = 0; term <= size; ++term) {
      const int64_t at = term < size ? filter * size + term : right.bias_offset + filter;
      parameters[at] = (*right.parameters)[at] + changes[term];
    }
  }
  return parameters;
}

void propose_fitted_weights(const Site& site, const LoopNest& right, Proposals& proposals) {
  const Values parameters = fitted_parameters(site, right, right.filters);
  if (parameters.empty()) return;
  Values fitted(parameters.begin(), parameters.begin() + right.weight_count()),
      own(right.parameters->begin(), right.parameters->begin() + right.weight_count());
  const double size =
      std::sqrt(std::inner_product(own.begin(), own.end(), own.begin(), 0.0) / double(own.size()));
  const auto is_near = [&](double a, double b) { return std::abs(a - b) < 0.01 * size; };
  double squares = 0;
  int64_t zeros = 0, same = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    squares += std::pow(fitted[i] - own[i], 2) / double(own.size());
    is_near(fitted[i], own[i]) ? ++same : zeros += is_near(fitted[i], 0) ? 1 : 0;
  }
  const std::string first =
      fmt::format("The first are {:.4g} and {:.4g}, where the model has {:.4g} and {:.4g}.",
                  fitted[0], fitted[1 % own.size()], own[0], own[1 % own.size()]);
  const LoopNest nest = right.with_parameters(parameters);
  if (zeros > 0 && zeros + same == std::ssize(own)) {
    return proposals.offer(
        Cause::kTermsMissing,
        fmt::format(
            "{} of its {} weights count as 0, so a loop skips them or they were never read.", zeros,
            own.size()),
        nest);
  }
  if (10 * same > 9 * std::ssize(own) && same < std::ssize(own)) {
    const auto [port, model] = std::ranges::mismatch(fitted, own, is_near);
    return proposals.offer(
        Cause::kWeightsWrong,
        fmt::format(
            "it differs in {} of its {} weights; number {} is {:.4g}, where the model has {:.4g}.",
            std::ssize(own) - same, own.size(), port - fitted.begin(), *port, *model),
        nest);
  }
  if (const double distance = std::sqrt(squares) / size; distance < 0.5) {
    return proposals.offer(Cause::kWeightsWrong,
                           fmt::format("its weights are {:.2g}% away from the model's, as those of "
                                       "another checkpoint would be. {}",
                                       100 * distance, first),
                           nest);
  }
  // Other weights would also make up for channels that an earlier layer has scaled or moved.
  if (!site.has_known_inputs) return;
  std::ranges::sort(fitted);
  std::ranges::sort(own);
  if (std::ranges::equal(fitted, own, is_near)) {
    return proposals.offer(
        Cause::kWeightLayout,
        "it has the right weights in another order, or else it reads its inputs in another. " +
            first,
        nest);
  }
  proposals.offer(Cause::kWeightsWrong,
                  "it computes the right kind of sum with other weights. " + first, nest);
}

/// A line through each channel: first with the model's slope, and then with any.
void propose_channel_lines(const Site& site, Proposals& proposals) {
  const AxisView view = site.channels();
  for (const bool has_slope : {false, true}) {
    Values offsets(view.size), slopes(view.size, 1);
    int64_t fitted = 0;
    for (int64_t c = 0; c < view.size; ++c) {
      Values values, errors;
      for (int64_t place = 0; place < view.outer * view.inner; ++place) {
        const int64_t i = view.at(place / view.inner, c, place % view.inner);
        values.push_back(site.expected[i]), errors.push_back(site.observed[i] - site.expected[i]);
      }
      const Values ones(values.size(), 1), line = has_slope ? fitted_weights({ones, values}, errors)
                                                            : fitted_weights({ones}, errors);
      offsets[c] = line.empty() ? NAN : line[0];
      if (!line.empty()) slopes[c] += has_slope ? line[1] : 0, ++fitted;
    }
    if (fitted == 0) return;
    const auto predict = [&site, view, offsets, slopes](int64_t i) {
      return site.expected[i] * slopes[i / view.inner % view.size] +
             offsets[i / view.inner % view.size];
    };
    const auto worst = std::ranges::max_element(
                           offsets, {}, [](double x) { return std::isnan(x) ? 0 : std::abs(x); }) -
                       offsets.begin();
    if (!has_slope) {
      proposals.offer(Cause::kBiasWrong,
                      fmt::format("each channel is off by a constant, channel {} by {:.4g}, so its "
                                  "weights are right and its bias is not. If a batch norm is "
                                  "folded in, the bias must be scaled as the weights are.",
                                  worst, offsets[worst]),
                      predict);
    } else if (proposals.kept.empty()) {
      proposals.offer(site.format.is_fixed() ? Cause::kFixedScale : Cause::kWeightsWrong,
                      fmt::format("each channel has a scale of its own that is wrong: channel {} "
                                  "is {:.4g} times the model's, plus {:.4g}.",
                                  worst, slopes[worst], offsets[worst]),
                      predict);
    }
  }
}

void propose_slopes(const Site& site, Proposals& proposals) {
  const AxisView view = site.channels();
  const Array& x = *site.inputs[0];
  Values products(view.size), squares(view.size), counts(view.size);
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t c = i / view.inner % view.size;
    if (x[i] < 0 && site.is_seen(i))
      products[c] += x[i] * site.observed[i], squares[c] += x[i] * x[i], ++counts[c];
  }
  const int64_t i = site.probes.empty() ? 0 : site.probes[0], c = i / view.inner % view.size;
  constexpr double kFewest = 3;
  if (!(x[i] < 0) || counts[c] < kFewest) return;
  proposals.offer(
      Cause::kWeightsWrong,
      fmt::format("it has other slopes: that of channel {} is {:.4g}, where the model has {:.4g}.",
                  c, products[c] / squares[c], site.expected[i] / x[i]),
      [&x, view, products, squares](int64_t at) {
        const int64_t channel = at / view.inner % view.size;
        return x[at] < 0 ? x[at] * products[channel] / squares[channel] : x[at];
      });
}

}  // namespace

void propose_general_fits(const Site& site, Proposals& proposals) {
  if (weights_of(site.node().op).empty() || std::holds_alternative<Constant>(site.node().op))
    return;
  if (std::holds_alternative<PRelu>(site.node().op)) return propose_slopes(site, proposals);
  propose_channel_lines(site, proposals);
  const std::optional<LoopNest> right = loops_of(site);
  if (right && proposals.kept.empty()) propose_fitted_weights(site, *right, proposals);
}

ErrorMaps first_filters(const Site& site) {
  constexpr int64_t kMostFilters = 16, kMostWeights = 4096;
  const std::optional<LoopNest> right = loops_of(site);
  if (!right || right->kind != LoopNest::kProduct) return {};
  const int64_t size = right->filter_step;
  const int64_t filters = std::min({right->filters, kMostFilters, kMostWeights / size});
  const Values fitted = fitted_parameters(site, *right, filters);
  if (fitted.empty() || filters == 0) return {};
  const LoopNest nest = right->with_parameters(fitted);
  const AxisView view = site.channels();
  bool explains = false;
  for (int64_t i = 0; i < site.observed.size(); ++i) {
    if (i / view.inner % view.size >= filters || !site.is_seen(i)) continue;
    if (!site.agrees(i, nest(i))) return {};
    explains |= site.is_wrong(i);
  }
  if (!explains) return {};
  ErrorMaps maps{fmt::format("{}: a row for each of its first {} filters, with the bias last.",
                             site.node().name, filters),
                 filters, size + 1};
  for (int64_t i = 0; i < filters * maps.width; ++i) {
    const int64_t filter = i / maps.width, term = i % maps.width;
    const int64_t at = term < size ? filter * size + term : right->bias_offset + filter;
    maps.expected.push_back((*right->parameters)[at]);
    maps.actual.push_back(fitted[at]);
  }
  return maps;
}

}  // namespace refcnn::verify

// Measuring which places of its input a layer weighs, and by how much.
#include <algorithm>
#include <map>
#include <numeric>

#include "core/fail.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/fit/loop_nest.hpp"
#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

using Column = std::vector<double>;

/// A nest for each tap of the window, and a last one for the bias.
std::vector<LoopNest> parts_of(const LoopNest& right) {
  std::vector<LoopNest> parts(right.rows.taps * right.columns.taps + 1, right);
  for (int64_t tap = 0; tap + 1 < std::ssize(parts); ++tap) {
    parts[tap].rows.taps = 1 + (parts[tap].rows.first_tap = tap / right.columns.taps);
    parts[tap].columns.taps = 1 + (parts[tap].columns.first_tap = tap % right.columns.taps);
    parts[tap].bias_count = 0;
  }
  parts.back().terms = 0;
  return parts;
}

/// How many times more than once each part counts in these elements; empty unless that is whole.
Column extra_counts(const Site& site, const std::vector<LoopNest>& parts, const Shape& elements) {
  const size_t rows = std::min(elements.size(), 20 * parts.size());
  std::vector<Column> bases(parts.size());
  Column errors;
  for (size_t row = 0; row < rows; ++row) {
    const int64_t i = elements[row * kScatteringStep % elements.size()];
    for (size_t part = 0; part < parts.size(); ++part) bases[part].push_back(parts[part](i));
    errors.push_back(site.observed[i] - site.expected[i]);
  }
  Column counts = fitted_weights(bases, errors);
  for (double& count : counts) {
    if (std::abs(count - std::round(count)) > 0.25 || std::abs(count) > 1.5) return {};
    count = std::round(count);
  }
  return counts;
}

/// Taps that are left out or counted twice: everywhere, or in some columns, rows or corners.
void propose_tap_counts(const Site& site, const LoopNest& right, Proposals& proposals) {
  constexpr int64_t kMostTaps = 49, kBorder = 3;
  const int64_t width = right.columns.outputs, height = right.rows.outputs;
  if (right.kind != LoopNest::kProduct || right.weight_channel_step < 2 ||
      right.weight_channel_step > kMostTaps)
    return;
  const std::vector<LoopNest> parts = parts_of(right);
  const auto zone = [](int64_t at, int64_t size) {
    return at < kBorder || at >= size - kBorder ? at : kBorder;
  };
  const std::function<int64_t(int64_t)> regions[] = {
      [](int64_t) { return 0; }, [=](int64_t i) { return i % width; },
      [=](int64_t i) { return i / width % height; },
      [=](int64_t i) { return zone(i / width % height, height) * width + zone(i % width, width); }};
  for (const auto& region_of : regions) {
    std::map<int64_t, Shape> members;
    for (int64_t i = 0; i < site.observed.size(); ++i) {
      if (site.is_seen(i)) members[region_of(i)].push_back(i);
    }
    std::map<int64_t, Column> counts;
    const auto is_measured = [&](const auto& region) {
      const auto is_wrong = [&](int64_t i) { return site.is_wrong(i); };
      return std::ranges::none_of(region.second, is_wrong) ||
             !(counts[region.first] = extra_counts(site, parts, region.second)).empty();
    };
    if (!std::ranges::all_of(members, is_measured) || counts.empty()) continue;
    const Column& first = counts.begin()->second;
    const auto missing = std::count(first.begin(), first.end() - 1, -1),
               doubled = std::count(first.begin(), first.end() - 1, 1);
    if (missing + doubled == 0) continue;
    const int64_t example = members[counts.begin()->first][0];
    const std::string where = members.size() == 1
                                  ? "everywhere"
                                  : fmt::format("at row {}, column {}, and at places like that,",
                                                example / width % height, example % width);
    return proposals.offer(doubled == 0 ? Cause::kTermsMissing : Cause::kIndexArithmetic,
                           fmt::format("{} it {} {} of the kernel's {} taps; check how its loops "
                                       "skip the padding and where they end.",
                                       where, doubled == 0 ? "leaves out" : "counts twice",
                                       doubled == 0 ? missing : doubled, parts.size() - 1),
                           [=, &site](int64_t i) {
                             double value = site.expected[i];
                             const auto found = counts.find(region_of(i));
                             for (size_t part = 0; found != counts.end() && part < parts.size();
                                  ++part) {
                               if (found->second[part] != 0)
                                 value += found->second[part] * parts[part](i);
                             }
                             return value;
                           });
  }
}

/// An output row, as a weighted sum of the input's rows from `first` on. Likewise for columns.
struct Blend {
  int64_t first;
  Column weights;
};

/// Pools and resizes work on the rows and on the columns apart, and alike in every channel.
class SeparableFit {
 public:
  /// `room` is for the taps that a port may add on each side.
  SeparableFit(const Site& site, int64_t room) : site_(site), x_(*site.inputs[0]) {
    const bool has_rows = x_.shape.size() == 4;
    in_ = {has_rows ? x_.shape[2] : 1, x_.shape.back()};
    out_ = {has_rows ? site.expected.shape[2] : 1, site.expected.shape.back()};
    for (const size_t axis : {0, 1}) blends_[axis] = right_[axis] = model_blends(axis, room);
  }

  /// Each axis in turn, by least squares. False where there are too few values.
  bool run() {
    constexpr int kMostRounds = 200;
    constexpr int64_t kEnoughValues = 20'000;
    const int64_t all = x_.size() / in_[0] / in_[1];
    const int64_t planes = std::clamp<int64_t>(kEnoughValues / out_[0] / out_[1], 1, all);
    for (int round = 0; round < kMostRounds; ++round) {
      const auto before = blends_;
      for (const size_t axis : {0, 1}) {
        for (int64_t at = 0; in_[axis] > 1 && at < out_[axis]; ++at) {
          if (!refit(axis, at, planes)) return false;
        }
      }
      if (distance(before[0], blends_[0]) + distance(before[1], blends_[1]) < kRoundoff) break;
    }
    return true;
  }

  double operator()(int64_t i) const {
    const Blend& rows = blends_[0][i / out_[1] % out_[0]];
    double sum = 0;
    for (int64_t k = 0; k < std::ssize(rows.weights); ++k)
      sum += rows.weights[k] * across(i / out_[1] / out_[0], 0, rows.first + k, i % out_[1]);
    return sum;
  }

  /// The first row or column whose weights are not the model's.
  std::string text() const {
    for (const size_t axis : {0, 1}) {
      for (int64_t at = 0; at < out_[axis]; ++at) {
        const std::string used = blend_text(blends_[axis][at]),
                          right = blend_text(right_[axis][at]);
        if (used == right) continue;
        return fmt::format(
            "for output {0} {1} it weighs the input {0}s {2}, where the model has {3}.",
            axis == 0 && in_[0] > 1 ? "row" : "column", at, used, right);
      }
    }
    return "it takes the right places, but divides their sums by other numbers.";
  }

 private:
  /// What the op makes of one bright line.
  std::vector<Blend> model_blends(size_t axis, int64_t room) const {
    Shape shape = x_.shape;
    shape[0] = 1, shape[1] = in_[axis];
    Array lines(shape);
    for (int64_t i = 0; i < lines.size(); ++i) {
      lines[i] = (axis == 0 ? i / in_[1] % in_[0] : i % in_[1]) == i / in_[0] / in_[1] ? 1 : 0;
    }
    Op op = site_.node().op;
    if (auto* resize = std::get_if<Resize>(&op);
        resize != nullptr && resize->size.size() == shape.size()) {
      resize->size.erase(resize->size.begin(), resize->size.begin() + 2);
    }
    const Shape result = resolve(op, {shape});
    const Array response = evaluate(op, {&lines}, result);
    std::vector<Blend> blends;
    for (int64_t at = 0; at < out_[axis]; ++at) {
      Column weights;
      for (int64_t line = 0; line < in_[axis]; ++line)
        weights.push_back(response[element(line, axis, at, out_[1 - axis] / 2)]);
      const auto is_used = [](double weight) { return weight != 0; };
      const int64_t end =
          std::min(weights.rend() - std::find_if(weights.rbegin(), weights.rend(), is_used) + room,
                   in_[axis]);
      const int64_t first = std::clamp<int64_t>(
          std::ranges::find_if(weights, is_used) - weights.begin() - room, 0, end);
      blends.push_back({first, {weights.begin() + first, weights.begin() + end}});
    }
    return blends;
  }

  int64_t element(int64_t plane, size_t axis, int64_t at, int64_t other) const {
    return (plane * out_[0] + (axis == 0 ? at : other)) * out_[1] + (axis == 0 ? other : at);
  }

  /// One input line of this axis, blended along the other axis.
  double across(int64_t plane, size_t axis, int64_t line, int64_t other) const {
    const Blend& blend = blends_[1 - axis][other];
    double sum = 0;
    for (int64_t k = 0; k < std::ssize(blend.weights); ++k) {
      const int64_t place = blend.first + k;
      sum +=
          blend.weights[k] *
          x_[(plane * in_[0] + (axis == 0 ? line : place)) * in_[1] + (axis == 0 ? place : line)];
    }
    return sum;
  }

  bool refit(size_t axis, int64_t at, int64_t planes) {
    Blend& blend = blends_[axis][at];
    std::vector<Column> bases(blend.weights.size());
    Column targets;
    for (int64_t k = 0; k < planes * out_[1 - axis]; ++k) {
      const int64_t plane = k / out_[1 - axis], other = k % out_[1 - axis];
      for (size_t tap = 0; tap < bases.size(); ++tap)
        bases[tap].push_back(across(plane, axis, blend.first + int64_t(tap), other));
      targets.push_back(site_.observed[element(plane, axis, at, other)]);
    }
    blend.weights = fitted_weights(bases, targets);
    return !blend.weights.empty();
  }

  static double distance(const std::vector<Blend>& a, const std::vector<Blend>& b) {
    double largest = 0;
    for (size_t at = 0; at < a.size(); ++at) {
      for (size_t k = 0; k < a[at].weights.size(); ++k)
        largest = std::max(largest, std::abs(a[at].weights[k] - b[at].weights[k]));
    }
    return largest;
  }

  /// As shares of their sum, because the two axes can trade a factor.
  static std::string blend_text(const Blend& blend) {
    const double sum = std::accumulate(blend.weights.begin(), blend.weights.end(), 0.0);
    std::vector<std::pair<int64_t, double>> taps;
    for (int64_t k = 0; k < std::ssize(blend.weights); ++k) {
      if (const double share = std::round(100 * blend.weights[k] / sum) / 100; share != 0)
        taps.emplace_back(blend.first + k, share);
    }
    const auto is_like_first = [&](const auto& tap) {
      return std::abs(tap.second - taps[0].second) < 0.015;
    };
    if (taps.size() > 2 && std::ranges::all_of(taps, is_like_first) &&
        taps.back().first - taps[0].first + 1 == std::ssize(taps)) {
      return fmt::format("{} to {} alike", taps[0].first, taps.back().first);
    }
    std::string text;
    for (const auto& [line, share] : taps)
      text += fmt::format("{}{} by {:g}", text.empty() ? "" : " and ", line, share);
    return text;
  }

  const Site& site_;
  const Array& x_;
  /// Heights and widths.
  std::array<int64_t, 2> in_, out_;
  std::array<std::vector<Blend>, 2> right_, blends_;
};

}  // namespace

void propose_measured_windows(const Site& site, Proposals& proposals) {
  constexpr int64_t kLongestSide = 256;
  const Op& op = site.node().op;
  if (const std::optional<LoopNest> right = loops_of(site))
    propose_tap_counts(site, *right, proposals);
  const auto* resize = std::get_if<Resize>(&op);
  const auto* reduce = std::get_if<Reduce>(&op);
  const bool blends = is_kind<Pool>(op, Pool::kAverage) ||
                      is_kind<AdaptivePool>(op, AdaptivePool::kAverage) || resize != nullptr ||
                      (reduce != nullptr && reduce->kind == Reduce::kMean && reduce->keepdim &&
                       std::ranges::min(reduce->dim) > 1);
  if (!blends || (site.expected.shape.size() != 3 && site.expected.shape.size() != 4)) return;
  const Shape& in = site.inputs[0]->shape;
  if (in[0] != site.expected.shape[0] || in[1] != site.expected.shape[1] ||
      *std::max_element(in.begin() + 2, in.end()) > kLongestSide)
    return;
  for (const int64_t room : {2, 1, 0}) {
    if (SeparableFit fit(site, room); fit.run()) {
      return proposals.offer(resize != nullptr ? Cause::kResizeConvention : Cause::kIndexArithmetic,
                             fit.text(), fit);
    }
  }
}

}  // namespace refcnn::verify

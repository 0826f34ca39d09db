#include "quantizer/ranges.hpp"

#include <algorithm>
#include <cmath>

#include "quantizer/layers.hpp"

namespace refcnn::quantizer {
namespace {

constexpr int kSteps = 255;
/// Eight for each step, so that a range can shrink severalfold and still be judged.
constexpr int kBins = 2048;

using Extents = std::vector<std::optional<Range>>;

/// The least and the greatest of each value; empty for one that is not real, or not finite.
Extents measure_extents(const Graph& graph, Probe& probe, const Calibration& calibration) {
  Extents extents(graph.nodes.size());
  for (size_t id = 0; id < extents.size(); ++id) {
    if (graph.nodes[id].element.is_real()) extents[id].emplace();
  }
  calibration.for_each("measuring ranges", [&](const Sample& sample) {
    const std::vector<Tensor> values = probe.run(sample);
    for (size_t id = 0; id < extents.size(); ++id) {
      std::optional<Range>& extent = extents[id];
      if (!extent) continue;
      auto low = float(extent->low), high = float(extent->high);
      bool finite = true;
      for (const float value : values[id].values<float>()) {
        low = std::min(low, value), high = std::max(high, value);
        finite &= std::isfinite(value);
      }
      extent = finite ? std::optional(Range{low, high}) : std::nullopt;
    }
  });
  return extents;
}

/// `range` without the ends over which the function hardly changes.
Range told_apart_by(const Unary& function, const Range& range) {
  std::vector<double> x(kBins + 1);
  for (int i = 0; i <= kBins; ++i) x[i] = range.low + range.width() * i / kBins;
  const std::vector<double> y = values_at(function, x);
  if (!std::ranges::all_of(y, [](double value) { return std::isfinite(value); })) return range;
  const auto [least, greatest] = std::ranges::minmax(y);
  // Rounding the function's own result costs twice as much.
  const double slack = (greatest - least) / kSteps / 4;
  int first = 0, last = kBins;
  while (first + 1 < last && std::abs(y[first + 1] - y.front()) <= slack) ++first;
  while (first + 1 < last && std::abs(y[last - 1] - y.back()) <= slack) --last;
  return {std::min(x[first], 0.0), std::max(x[last], 0.0)};
}

/// Cuts each extent to what the layers that read it can tell apart.
void cut_to_readers(const Graph& graph, Extents& extents) {
  const std::vector<std::vector<NodeId>> readers = readers_of(graph);
  for (size_t id = extents.size(); id-- > 0;) {
    std::optional<Range>& extent = extents[id];
    if (!extent || readers[id].empty()) continue;
    Range needed;
    for (const NodeId reader : readers[id]) {
      Range part = *extent;
      if (reader != kOutside && extents[reader]) {
        const Op& op = graph.nodes[reader].op;
        if (is_clamp(op) || traits_of(op).role == Role::kMoves || is_kind<Pool>(op, Pool::kMax)) {
          part = *extents[reader];
        } else if (const auto* function = std::get_if<Unary>(&op)) {
          part = told_apart_by(*function, *extent);
        }
      }
      needed = {std::min(needed.low, part.low), std::max(needed.high, part.high)};
    }
    extent = {std::max(extent->low, needed.low), std::min(extent->high, needed.high)};
  }
}

class Histogram {
 public:
  explicit Histogram(const Range& range) : range_(range), counts_(kBins) {}

  void add(std::span<const float> values) {
    const double per_unit = kBins / range_.width();
    for (const float value : values) {
      const double bin = std::min(kBins - 1.0, std::max(0.0, (value - range_.low) * per_unit));
      // Zeros are exact in any range.
      counts_[int(bin)] += value != 0 ? 1 : 0;
    }
  }

  /// Moves each end in turn to where the squared error of rounding and clipping is least.
  Range best_range() const {
    constexpr int kCandidates = 64;
    Range best = range_;
    double least = error_of(best);
    for (const auto end : {&Range::high, &Range::low, &Range::high}) {
      Range tried = best;
      for (int i = kCandidates; i > 0; --i) {
        tried.*end = range_.*end * i / kCandidates;
        if (const double error = error_of(tried); error < least) least = error, best = tried;
      }
    }
    return best;
  }

 private:
  double error_of(const Range& range) const {
    const double step = range.width() / kSteps;
    double error = 0;
    for (int bin = 0; bin < kBins; ++bin) {
      const double value = range_.low + range_.width() * (bin + 0.5) / kBins;
      const double clipped = value - std::clamp(value, range.low, range.high);
      error += double(counts_[bin]) * (clipped * clipped + step * step / 12);
    }
    return error;
  }

  Range range_;
  std::vector<int64_t> counts_;
};

/// Whether an output is made of this value with no weighted layer between.
std::vector<bool> near_outputs(const Graph& graph) {
  std::vector<bool> near(graph.nodes.size());
  for (const GraphOutput& output : graph.outputs) near[output.node] = true;
  for (size_t id = near.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    if (!near[id] || is_weighted(node.op)) continue;
    for (const NodeId input : node.inputs) near[input] = true;
  }
  return near;
}

}  // namespace

Quantization int8_quantization(const Range& range) {
  // For a value that was always 0. Products of smaller scales would leave float32's range.
  constexpr double kNarrowest = 1e-15;
  if (range.width() < kNarrowest) return {1.0F / kSteps, 0};
  const double scale = range.width() / kSteps;
  return {float(scale), std::int32_t(std::lround(-range.low / scale)) - 128};
}

std::map<std::string, Range> choose_ranges(const Graph& graph, const GraphAt& graph_at,
                                           const Calibration& calibration) {
  Probe probe(graph_at, Probe::kEveryLayer, calibration);
  const Extents whole = measure_extents(graph, probe, calibration);
  Extents extents = whole;
  cut_to_readers(graph, extents);

  // The rare large values of an output are its answers, so they are never clipped.
  const std::vector<bool> unclipped = near_outputs(graph);
  std::map<size_t, Histogram> histograms;
  for (size_t id = 0; id < extents.size(); ++id) {
    const std::optional<Range>& extent = extents[id];
    if (extent && extent->width() > 0 && !unclipped[id]) histograms.emplace(id, *extent);
  }
  calibration.for_each("choosing ranges", [&](const Sample& sample) {
    const std::vector<Tensor> values = probe.run(sample);
    for (auto& [id, histogram] : histograms) histogram.add(values[id].values<float>());
  });

  // A sum that is too many steps beyond its output's range would wrap around as it is rescaled.
  constexpr double kLeastShare = 0x1p-16;
  std::map<std::string, Range> ranges;
  for (size_t id = 0; id < extents.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (!extents[id]) continue;
    Range range = histograms.contains(id) ? histograms.at(id).best_range() : *extents[id];
    if (is_clamp(node.op) && whole[node.inputs[0]]) {
      range.high = std::max(range.high, range.low + whole[node.inputs[0]]->width() * kLeastShare);
    }
    ranges[node.name] = range;
  }
  return ranges;
}

}  // namespace refcnn::quantizer

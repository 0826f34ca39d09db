#include "verify/evidence.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace refcnn::verify {
namespace {

constexpr std::string_view kLostInBound =
    "its values are no larger than their bound, so zeros would pass too";

bool is_non_finite(double value) { return !std::isfinite(value); }

/// Whether a port that never wrote the layer would pass as well. An integer that must be exact
/// tells something even where it is 0.
bool is_lost_in_bound(const Array& expected, const Array& tolerance, bool is_real) {
  for (int64_t i = 0; i < expected.size(); ++i) {
    if (std::abs(expected[i]) > tolerance[i] || (!is_real && tolerance[i] < 1)) return false;
  }
  return true;
}

}  // namespace

void Evidence::add_source(NodeId id, const Array& values) {
  const Node& node = graph_.nodes[id];
  if (std::ranges::any_of(values.values, is_non_finite)) non_finite_sources_.push_back(id);
  if (std::holds_alternative<Input>(node.op)) gaps_[id] = {};
  const double zero = node.element.quantization ? node.element.quantization->zero_point : 0;
  const bool is_uniform = std::ranges::count(values.values, values[0]) == values.size();
  if (is_uniform && (values.size() > 1 || values[0] == zero)) {
    notes_.push_back(fmt::format(
        "this trace is weak evidence: every value of '{}' is {:g}, which hides {}. Use a real "
        "input",
        node.name, values[0],
        values[0] == zero ? "the next layer's weights" : "mistakes in the order of values"));
  }
}

void Evidence::add_comparison(NodeId id, const Array& expected, const Array& tolerance, bool ok) {
  const Node& node = graph_.nodes[id];
  gaps_[id] = {};
  if (std::holds_alternative<Input>(node.op)) return;
  // An integer cannot show that a NaN has decided it.
  const bool may_hold_nan =
      !node.element.is_real() || std::ranges::any_of(expected.values, is_non_finite);
  if (may_hold_nan && reads_non_finite_source(id)) {
    gaps_[id] = "a NaN or an infinity in the input reaches it";
  } else if (ok && std::ranges::all_of(expected.values, [](double x) { return std::isnan(x); })) {
    gaps_[id] = "the model gives nothing but NaN there";
  } else if (ok && is_lost_in_bound(expected, tolerance, node.element.is_real())) {
    gaps_[id] = kLostInBound;
  } else if (ok) {
    last_confirmed_ = node.name;
  }
}

bool Evidence::reads_non_finite_source(NodeId id) const {
  if (non_finite_sources_.empty()) return false;
  std::vector<bool> reached(graph_.nodes.size());
  for (const NodeId source : non_finite_sources_) reached[source] = true;
  for (NodeId later = 0; later <= id; ++later) {
    for (const NodeId input : graph_.nodes[later].inputs)
      reached[later] = reached[later] || reached[input];
  }
  return reached[id];
}

void Evidence::conclude(Report& report) const {
  report.last_confirmed = last_confirmed_;
  report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
  std::vector<std::string_view> gaps = gaps_;
  for (const GraphOutput& output : graph_.outputs) {
    std::string_view gap = std::exchange(gaps[output.node], {});
    if (gap.empty() && has_blind_spot_)
      gap =
          "the rounding of so many untraced 8-bit layers can hide a mistake, so trace more of them";
    if (!gap.empty()) report.missing.push_back({graph_.nodes[output.node].name, std::string(gap)});
  }
  std::vector<std::string> lost;
  for (size_t id = 0; id < gaps.size(); ++id) {
    if (gaps[id] == kLostInBound) lost.push_back(graph_.nodes[id].name);
  }
  if (!lost.empty()) {
    report.notes.push_back("weak evidence, because zeros would pass there too: " + listed(lost));
  }
}

}  // namespace refcnn::verify

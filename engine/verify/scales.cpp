#include "verify/scales.hpp"

#include <algorithm>

#include "verify/number_format.hpp"

namespace refcnn::verify {
namespace {

using Entries = std::vector<TraceEntry>;

bool is_scaled(const TraceEntry& entry) { return entry.layer && entry.scaling.step != 0; }

/// As near as the rounding of weights lets a right layer come: a step or so of an 8-bit one.
bool is_tight(const TraceEntry& entry) {
  constexpr double kMostSteps = 1.2, kLevels = 128;
  const double largest = largest_magnitude(entry.tensor.to_vector<double>());
  return is_scaled(entry) && entry.steps_off < kMostSteps * std::max(largest / 2 / kLevels, 1.0);
}

/// The scaled entries before the first wrong one, in the graph's order. Later ones inherit its
/// step.
std::vector<const TraceEntry*> leading_entries(const Entries& entries) {
  std::vector<const TraceEntry*> leading;
  for (const TraceEntry& entry : entries) {
    if (is_scaled(entry)) leading.push_back(&entry);
  }
  std::ranges::sort(leading, {}, &TraceEntry::layer);
  leading.erase(
      std::ranges::find_if_not(leading, [](const TraceEntry* entry) { return is_tight(*entry); }),
      leading.end());
  return leading;
}

/// A wrong layer's own values do not show its step, so it gets the one that all before it share.
void keep_common_step(const Graph& graph, Entries& entries) {
  std::vector<const TraceEntry*> leading = leading_entries(entries);
  const NodeId last = leading.empty() ? 0 : *leading.back()->layer;
  const auto is_own = [&](const TraceEntry* entry) {
    return entry->scaling.step == leading[0]->scaling.step;
  };
  if (leading.size() < 2 || !std::ranges::all_of(leading, is_own)) return;
  TraceEntry* wrong = nullptr;
  for (TraceEntry& entry : entries) {
    if (is_scaled(entry) && entry.layer > last && (wrong == nullptr || entry.layer < wrong->layer))
      wrong = &entry;
  }
  if (wrong == nullptr || has_own_format(graph.nodes[*wrong->layer])) return;
  wrong->given_step = leading[0]->scaling.step;
}

/// Where printf has no floats, people print (int)(x * 1000). That is a way to print, and no
/// format.
bool read_as_decimals(Entries& entries) {
  constexpr double kSlack = 0.01;
  const std::vector<const TraceEntry*> leading = leading_entries(entries);
  if (leading.empty()) return false;
  const auto decimals = int(std::lround(-std::log10(leading[0]->scaling.step)));
  const auto is_decimal = [&](const TraceEntry* entry) {
    return std::abs(std::log10(entry->scaling.step) + decimals) < kSlack &&
           std::abs(entry->scaling.zero_point) <= 1;
  };
  if (decimals < 2 ||
      !std::all_of(leading.begin(),
                   leading.begin() + std::min<std::ptrdiff_t>(std::ssize(leading), 2), is_decimal))
    return false;
  for (TraceEntry& entry : entries) {
    if (!is_scaled(entry)) continue;
    // They may be cut and not rounded, so the last digit counts for nothing.
    entry.tensor =
        scaled(entry.tensor, {std::pow(10.0, -decimals)}).with_printed_digits({decimals - 1, 9});
    entry.is_unscaled = false;
    entry.scaling = {0};
  }
  return true;
}

/// A fitted zero point or step can absorb an error. So all layers are held to powers of two with no
/// zero point where most have those, or where some do and that costs nothing.
bool hold_to_symmetry(const Graph& graph, const GivenInputs& inputs, Entries& entries) {
  size_t symmetric = 0, others = 0;
  bool has_example = false;
  for (const TraceEntry& entry : entries) {
    if (!is_scaled(entry)) continue;
    const bool is_symmetric = entry.scaling.zero_point == 0 && is_power_of_two(entry.scaling.step);
    has_example |= is_symmetric && is_tight(entry);
    if (!has_own_format(graph.nodes[*entry.layer])) ++(is_symmetric ? symmetric : others);
  }
  if (!has_example) return false;
  Entries held = entries;
  for (TraceEntry& entry : held) entry.is_symmetric = true;
  walk_through(graph, inputs, held);
  const bool is_habit = symmetric >= 2 && symmetric > others;
  if (!is_habit && std::ranges::count_if(held, is_tight) < std::ranges::count_if(entries, is_tight))
    return false;
  entries = std::move(held);
  keep_common_step(graph, entries);
  return true;
}

}  // namespace

Tensor scaled(const Tensor& stored, const Scaling& scaling) {
  std::vector<double> values = stored.to_vector<double>();
  for (double& value : values) value = (value - scaling.zero_point) * scaling.step;
  const Tensor real(stored.shape(), std::move(values));
  // Printed integers are exact, but may still be only a layer's first values.
  return stored.printed_digits() ? real.with_printed_digits({17, 17}) : real;
}

bool settle_scales(const Graph& graph, const GivenInputs& inputs, Entries& entries) {
  if (std::ranges::none_of(entries, is_scaled)) return false;
  return read_as_decimals(entries) || hold_to_symmetry(graph, inputs, entries);
}

}  // namespace refcnn::verify

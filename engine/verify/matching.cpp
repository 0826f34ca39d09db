#include "verify/matching.hpp"

#include <algorithm>
#include <set>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/compare.hpp"
#include "verify/grid.hpp"
#include "verify/scales.hpp"

namespace refcnn::verify {
namespace {

/// Each takes one run of the model.
constexpr int kMostWalks = 40;
constexpr size_t kSuspectsTried = 4;
/// A wrong layer that still correlates this much with the right one is taken to be it.
constexpr double kTellingCorrelation = 0.5;

/// Whether a tensor of floats, or of text, looks like stored integers.
bool holds_whole_numbers(const Tensor& tensor) {
  constexpr double kLeastSpan = 12;
  const std::vector<double> values = tensor.to_vector<double>();
  const auto is_whole = [](double value) {
    return value == std::round(value) && std::abs(value) < 0x1p31;
  };
  return std::ranges::all_of(values, is_whole) &&
         std::ranges::max(values) - std::ranges::min(values) >= kLeastSpan;
}

/// Whether `other` holds the scores again, or the probabilities that they give.
bool follows_from(const Tensor& other, const Tensor& scores) {
  constexpr double kPrinted = 0.01;
  const Array x(scores.reshaped({1, scores.size()})), y(other.reshaped({1, other.size()}));
  const auto gives = [&](const Op& op) {
    const Array wanted = evaluate(op, {&x}, x.shape);
    return difference(wanted, y).max <= kPrinted * largest_magnitude(wanted.values);
  };
  return std::ranges::any_of(
      std::vector<Op>{make_unary(Unary::kIdentity), make_unary(Unary::kSigmoid),
                      Softmax{Softmax::kPlain, 1}, Softmax{Softmax::kLog, 1}},
      gives);
}

class Matcher {
 public:
  Matcher(const Graph& graph, const GivenInputs& inputs)
      : graph_(graph), inputs_(inputs), names_(graph), next_(fusable_readers(graph)) {}

  MatchedTrace run(const Checkpoint& trace, const StatedMatches& stated,
                   std::vector<std::string>& notes) {
    for (const auto& [name, tensor] : trace) add_entry(name, tensor, stated);
    for (const auto& match : stated) {
      if (trace.find(match.first) == nullptr)
        notes.push_back(
            fmt::format("{} names '{}', which is not in the trace", option::kMap, match.first));
    }
    find_stored_integers();
    if (!std::ranges::any_of(entries_, [&](const TraceEntry& entry) { return is_open(entry); }))
      return result(notes);
    walk_ = walk_through(graph_, inputs_, entries_);
    while (walks_ < kMostWalks && place_a_suspect()) {
    }
    if (settle_scales(graph_, inputs_, entries_)) walk_ = walk_through(graph_, inputs_, entries_);
    return result(notes);
  }

 private:
  void add_entry(const std::string& name, const Tensor& tensor, const StatedMatches& stated) {
    TraceEntry& entry = entries_.emplace_back(TraceEntry{name, tensor, names_.find(name)});
    entry.scaling.step = 0;
    if (const auto match = stated.find(name); match != stated.end()) {
      entry.layer = names_.find(match->second.layer);
      if (!entry.layer)
        fail("{}: the model has no layer named '{}'{}", option::kMap, match->second.layer,
             names_.suggestion_for(match->second.layer));
      entry.is_stated = true;
      if (const auto& scaling = match->second.scaling; scaling && is_real(entry)) {
        entry.tensor = scaled(tensor, *scaling);
        entry.step = scaling->step;
      }
    }
    if (entry.layer) named_.insert(*entry.layer);
    if (!entry.step && is_real(entry) && is_floating(tensor.dtype()) && tensor.size() > 0)
      entry.step = grid_step(tensor);
  }

  bool is_real(const TraceEntry& entry) const {
    return !entry.layer || graph_.nodes[*entry.layer].element.is_real();
  }
  bool is_input(const TraceEntry& entry) const {
    return entry.layer && graph_.nodes[*entry.layer].inputs.empty();
  }

  /// An input of whole floats alone is rather a picture that nobody scaled.
  void find_stored_integers() {
    std::vector<TraceEntry*> whole;
    size_t computed = 0, computed_whole = 0;
    for (TraceEntry& entry : entries_) {
      if (!is_real(entry) || entry.tensor.size() == 0 || (entry.is_stated && entry.step)) continue;
      const bool is_integer = !is_floating(entry.tensor.dtype());
      entry.is_unscaled = is_integer;
      if (!is_integer && holds_whole_numbers(entry.tensor)) whole.push_back(&entry);
      if (is_input(entry)) continue;
      ++computed;
      computed_whole += !whole.empty() && whole.back() == &entry ? 1 : 0;
    }
    for (TraceEntry* entry : whole) entry->is_unscaled = 2 * computed_whole > computed;
    for (TraceEntry& entry : entries_) {
      if (entry.is_unscaled) entry.step.reset();
    }
  }

  /// Whether only a walk can tell what the entry holds.
  bool is_open(const TraceEntry& entry) const {
    if (!entry.layer || entry.is_unscaled || (entry.step && !is_input(entry)) ||
        step_of_scores(entry))
      return true;
    if (!is_real(entry) && entry.tensor.printed_digits()) return true;
    const NodeId next = next_[*entry.layer];
    return next >= 0 && !is_input(entry) && !named_.contains(next);
  }

  /// The step of the untraced scores behind a traced softmax.
  std::optional<double> step_of_scores(const TraceEntry& entry) const {
    const Node& node = graph_.nodes[*entry.layer];
    const auto* softmax = std::get_if<Softmax>(&node.op);
    if (softmax == nullptr || !is_real(entry) || entry.is_unscaled ||
        entry.tensor.size() != node.shape[softmax->dim] ||
        std::ranges::count(entries_, std::optional(node.inputs[0]), &TraceEntry::layer) > 0) {
      return std::nullopt;
    }
    return scores_step(entry.tensor, softmax->kind == Softmax::kLog);
  }

  static auto count_fitting(const std::vector<TraceEntry>& entries) {
    return std::ranges::count(entries, true, &TraceEntry::fits);
  }

  /// The proof is that more tensors fit than before.
  bool try_suspect(const Suspect& suspect, bool needs_proof) {
    std::vector<TraceEntry> entries = entries_;
    entries[suspect.entry].layer = suspect.layer;
    Walk walk = walk_through(graph_, inputs_, entries);
    ++walks_;
    if (needs_proof && count_fitting(entries) <= count_fitting(entries_)) return false;
    entries_ = std::move(entries);
    walk_ = std::move(walk);
    return true;
  }

  NodeId last_step_of(NodeId id) const {
    const auto is_free = [&](NodeId step) {
      return std::ranges::count(entries_, std::optional(step), &TraceEntry::layer) == 0;
    };
    while (next_[id] >= 0 && is_free(next_[id])) id = next_[id];
    return id;
  }

  /// A wrong layer fits nowhere. It lies where it makes later tensors fit; or else where it is most
  /// like the model's values; or else, if the sizes leave no choice, where its turn comes.
  bool place_a_suspect() {
    std::vector<Suspect> suspects = walk_.suspects;
    if (suspects.empty()) return false;
    // Layers after the fault correlate too, so the earliest fused layer goes first.
    const NodeId earliest = last_step_of(suspects[0].layer);
    const auto key = [&](const Suspect& suspect) {
      return std::pair(last_step_of(suspect.layer) != earliest, -suspect.correlation);
    };
    std::ranges::stable_sort(suspects, {}, key);
    Suspect likeliest = std::ranges::max(suspects, {}, &Suspect::correlation);
    std::vector<Suspect> tried(
        suspects.begin(),
        suspects.begin() + std::ptrdiff_t(std::min(suspects.size(), kSuspectsTried)));
    tried.push_back(likeliest);
    const size_t size = entries_[suspects[0].entry].tensor.size();
    std::set<size_t> tensors;
    std::set<NodeId> places;
    for (const Suspect& suspect : suspects) {
      if (size_t(entries_[suspect.entry].tensor.size()) != size) continue;
      tensors.insert(suspect.entry);
      places.insert(last_step_of(suspect.layer));
    }
    // A port that shows only whole fused layers does so for the wrong one too.
    const auto is_inner = [&](const TraceEntry& entry) {
      return entry.fits && !is_input(entry) && next_[*entry.layer] >= 0 &&
             !std::holds_alternative<Reshape>(graph_.nodes[next_[*entry.layer]].op);
    };
    if (tensors.size() <= places.size() && std::ranges::none_of(entries_, is_inner)) {
      likeliest.layer = last_step_of(likeliest.layer);
      tried.insert(tried.begin(), {suspects[0].entry, earliest, 0});
    }
    const Suspect in_turn{*tensors.begin(), *places.begin(), 0};
    tried.push_back(in_turn);
    if (std::ranges::any_of(tried,
                            [&](const Suspect& suspect) { return try_suspect(suspect, true); }))
      return true;
    if (likeliest.correlation > kTellingCorrelation) return try_suspect(likeliest, false);
    if (tensors.size() == places.size()) return try_suspect(in_turn, false);
    std::erase_if(walk_.suspects,
                  [&](const Suspect& suspect) { return tensors.contains(suspect.entry); });
    return true;
  }

  /// A port may print the scores that it expects beside its own, and only those would be matched.
  std::vector<MissingOutput> doubtful_outputs() const {
    std::vector<MissingOutput> doubts;
    for (const TraceEntry& entry : entries_) {
      if (!entry.layer || named_.contains(*entry.layer) ||
          std::ranges::count(graph_.outputs, *entry.layer, &GraphOutput::node) == 0)
        continue;
      const auto is_rival = [&](const TraceEntry& other) {
        return !other.layer && other.tensor.size() == entry.tensor.size() &&
               !follows_from(other.tensor, entry.tensor);
      };
      if (const auto rival = std::ranges::find_if(entries_, is_rival); rival != entries_.end()) {
        doubts.push_back({graph_.nodes[*entry.layer].name,
                          fmt::format("'{}' fits it, but '{}' has its size too and differs; say "
                                      "with {} which is the port's",
                                      entry.name, rival->name, option::kMap)});
      }
    }
    return doubts;
  }

  /// Too few values, or too few digits, can hide a grid.
  static bool could_hide_grid(const Tensor& tensor) {
    constexpr size_t kEnough = 24;
    const std::vector<double> values = tensor.to_vector<double>();
    const double largest = largest_magnitude(values);
    std::set<double> distinct;
    for (size_t i = 0; i < values.size() && distinct.size() < kEnough; ++i) {
      if (std::isfinite(values[i])) distinct.insert(values[i]);
    }
    return distinct.size() < kEnough || Storage(tensor).uncertainty(largest) > 0x1p-18 * largest;
  }

  /// A layer that sums products shows a fixed-point port. Others may only pass on an input's grid.
  NumberFormat format_of(const std::map<NodeId, SeenFormat>& seen) const {
    double levels = 0;
    for (const TraceEntry& entry : entries_) {
      if (!entry.layer || !seen.contains(*entry.layer) || walk_.spans.empty()) continue;
      if (const std::optional<double> step = step_of_scores(entry)) {
        levels = std::max(levels, walk_.spans[graph_.nodes[*entry.layer].inputs[0]] / *step);
      } else if (!is_input(entry) && !entry.has_natural_step) {
        levels = std::max(levels, seen.at(*entry.layer).levels);
      }
    }
    // A difference of large floats lies on a fine grid too, but the layers around it do not.
    const auto is_float = [&](const auto& layer) {
      return !layer.second.may_be_rounded && !graph_.nodes[layer.first].inputs.empty();
    };
    if (levels > 0x1p16 && std::ranges::any_of(seen, is_float)) return {};
    return levels == 0 ? NumberFormat() : fixed_format(graph_, seen, walk_.spans, levels);
  }

  MatchedTrace result(std::vector<std::string>& notes) const {
    MatchedTrace matched;
    std::map<NodeId, SeenFormat> seen;
    std::vector<std::string> unscaled;
    // One such tensor has the wrong size, and several are the first values of their layers.
    const auto is_short = [&](const TraceEntry& entry) {
      return entry.layer && entry.tensor.size() != element_count(graph_.nodes[*entry.layer].shape);
    };
    for (const TraceEntry& entry : entries_) {
      if (entry.layer && entry.is_unscaled && is_real(entry) && entry.scaling.step == 0) {
        const bool is_bytes = is_input(entry) && !inputs_.contains(*entry.layer) &&
                              entries_.size() > 1 &&
                              std::ranges::count(entries_, true, &TraceEntry::is_unscaled) == 1;
        if (!is_bytes && (!is_short(entry) || (entry.tensor.printed_digits() &&
                                               std::ranges::count_if(entries_, is_short) > 1))) {
          unscaled.push_back(entry.name);
          continue;
        }
      }
      const bool is_scaled = entry.layer && entry.scaling.step != 0;
      const Tensor tensor = is_scaled ? scaled(entry.tensor, entry.scaling) : entry.tensor;
      const bool is_renamed = entry.layer && entry.layer != names_.find(entry.name);
      const std::string& name = is_renamed ? graph_.nodes[*entry.layer].name : entry.name;
      if (matched.tensors.find(name) != nullptr)
        fail("two of the trace's tensors stand for layer '{}'", name);
      matched.tensors.add(name, tensor);
      if (is_renamed || is_scaled) {
        matched.matches.push_back({entry.name, graph_.nodes[*entry.layer].name, entry.scaling.step,
                                   int(entry.scaling.zero_point)});
      }
      if (!entry.layer || !is_real(entry) || tensor.size() == 0) continue;
      const double step = is_scaled ? entry.scaling.step : entry.step.value_or(0);
      const bool is_natural = is_scaled && entry.scaling.step == 1 && entry.scaling.zero_point == 0;
      seen[*entry.layer] = {
          step, step > 0 && !is_natural ? levels_of(tensor.to_vector<double>(), step) : 0,
          step > 0 ? !(is_input(entry) && entry.has_natural_step)
                   : step_of_scores(entry) || could_hide_grid(tensor),
          4 * Storage(tensor).uncertainty(largest_magnitude(tensor.to_vector<double>())),
          fitting_of(entry, graph_.nodes[*entry.layer])};
    }
    if (!unscaled.empty()) {
      notes.push_back(
          fmt::format("not compared, because the trace does not show what their integers stand "
                      "for: {}. Give the input and whole layers, or their scales with {}",
                      listed(unscaled), option::kMap));
    }
    matched.format = format_of(seen);
    matched.format.has_fitted_steps = std::ranges::any_of(entries_, &TraceEntry::is_unscaled);
    matched.doubts = doubtful_outputs();
    return matched;
  }

  const Graph& graph_;
  const GivenInputs& inputs_;
  LayerNames names_;
  std::vector<NodeId> next_;
  std::vector<TraceEntry> entries_;
  /// The layers that the names and the map settle.
  std::set<NodeId> named_;
  Walk walk_;
  int walks_ = 0;
};

}  // namespace

MatchedTrace match_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& trace,
                         const StatedMatches& stated, std::vector<std::string>& notes) {
  return Matcher(graph, inputs).run(trace, stated, notes);
}

}  // namespace refcnn::verify

#include "verify/walk.hpp"

#include <algorithm>
#include <utility>

#include "reference/reference.hpp"
#include "verify/compare.hpp"
#include "verify/grid.hpp"

namespace refcnn::verify {
namespace {

/// As shares of a layer's spread: above any float32 rounding, and above that of several int8
/// layers.
constexpr double kCloseInFloat = 2e-3, kCloseInFixedPoint = 0.12;
/// That of one or two int8 layers, which leaves no room for a mistake before them.
constexpr double kTelling = 0.03;
/// Float32's own rounding, which no other tensor would beat.
constexpr double kAsCloseAsAny = 1e-6;
/// A scale and a zero point can be fitted to fewer values, whatever they are.
constexpr int64_t kFewestToScale = 6;

class Walker {
 public:
  Walker(const Graph& graph, const GivenInputs& inputs, std::vector<TraceEntry>& entries)
      : graph_(graph),
        inputs_(inputs),
        entries_(entries),
        in_source_orders_(has_source_orders(graph)),
        next_(fusable_readers(graph)),
        unread_(graph.reader_counts()),
        is_vouched_(graph.nodes.size()) {
    for (size_t i = 0; i < entries.size(); ++i) {
      entries[i].fits = false;
      entries[i].layer ? void(taken_.emplace(*entries[i].layer, i))
                       : void(open_.emplace(entries[i].tensor.size(), i));
    }
  }

  Walk run() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) visit(id);
    std::erase_if(walk_.suspects, [&](const Suspect& suspect) {
      return is_vouched_[suspect.layer] || taken_.contains(suspect.layer) ||
             entries_[suspect.entry].layer;
    });
    return std::move(walk_);
  }

 private:
  /// `previous` stands for the value of the node `previous_id`.
  std::optional<Array> computed(NodeId id, NodeId previous_id = -1,
                                const Array* previous = nullptr) const {
    const Node& node = graph_.nodes[id];
    if (std::holds_alternative<Input>(node.op)) {
      return inputs_.contains(id) ? std::optional(unaltered(inputs_.at(id).tensor, node.element))
                                  : std::nullopt;
    }
    std::vector<const Array*> operands;
    for (const NodeId input : node.inputs) {
      if (input != previous_id && !values_.contains(input)) return std::nullopt;
      operands.push_back(input == previous_id ? previous : &values_.at(input));
    }
    return evaluate(node.op, operands, node.shape);
  }

  bool needs_scaling(const TraceEntry& entry, NodeId id) const {
    return entry.is_unscaled && graph_.nodes[id].element.is_real();
  }

  Likeness likeness(const TraceEntry& entry, NodeId id,
                    const std::optional<Array>& expected) const {
    const bool scales = needs_scaling(entry, id);
    if (scales && (!expected || entry.tensor.size() < kFewestToScale)) return {};
    return likeness_of({entry.tensor, graph_.nodes[id], in_source_orders_},
                       expected ? &*expected : nullptr, fitting_of(entry, graph_.nodes[id]));
  }

  bool is_close(const TraceEntry& entry, NodeId id, double misfit) const {
    const bool is_coarse = entry.is_unscaled || entry.step ||
                           graph_.nodes[id].element.quantization ||
                           !Storage(entry.tensor).is_exact();
    return misfit < (is_coarse ? kCloseInFixedPoint : kCloseInFloat);
  }

  /// The later step of a fused layer that the tensor is closest to, if any is closer than `misfit`.
  std::optional<NodeId> closer_step(const TraceEntry& entry, NodeId id, Array value,
                                    double misfit) const {
    std::optional<NodeId> best;
    for (NodeId step = next_[id]; step >= 0 && !taken_.contains(step);
         id = std::exchange(step, next_[step])) {
      std::optional<Array> later = computed(step, id, &value);
      if (!later) break;
      const double own = likeness(entry, step, later).misfit;
      // An output that only reshapes the layer must not go without its tensor.
      const bool is_output = std::ranges::count(graph_.outputs, step, &GraphOutput::node) > 0;
      if ((own < 0.5 * misfit || (is_output && !entry.layer && own <= misfit)) &&
          is_close(entry, step, own))
        best = step, misfit = own;
      value = std::move(*later);
    }
    return best;
  }

  void match_by_values(NodeId id, const std::optional<Array>& expected) {
    const auto [first, last] = open_.equal_range(element_count(graph_.nodes[id].shape));
    auto best = last;
    double least = HUGE_VAL;
    for (auto open = first; open != last && least > kAsCloseAsAny; ++open) {
      const Likeness found = likeness(entries_[open->second], id, expected);
      if (!std::isfinite(found.misfit)) continue;
      // The input has nothing to be compared with, so only what follows can show it.
      if (expected || graph_.nodes[id].inputs.empty())
        walk_.suspects.push_back({open->second, id, expected ? found.correlation : 0.5});
      if (found.misfit < least && is_close(entries_[open->second], id, found.misfit))
        least = found.misfit, best = open;
    }
    if (best == last || closer_step(entries_[best->second], id, *expected, least)) return;
    entries_[best->second].layer = id;
    taken_.emplace(id, best->second);
    open_.erase(best);
  }

  /// Signed integers that were printed in hexadecimal have lost their signs.
  void try_as_signed(TraceEntry& entry, NodeId id, const Array& expected, Likeness& found) const {
    if (!entry.tensor.printed_digits() ||
        (!entry.is_unscaled && graph_.nodes[id].element.is_real()))
      return;
    std::vector<double> values = entry.tensor.to_vector<double>();
    const double greatest = std::ranges::max(values);
    const double range = greatest < 0x1p8 ? 0x1p8 : greatest < 0x1p16 ? 0x1p16 : 0x1p32;
    for (double& value : values) value -= value >= range / 2 ? range : 0;
    TraceEntry other = entry;
    other.tensor = Tensor(entry.tensor.shape(), std::move(values))
                       .with_printed_digits(*entry.tensor.printed_digits());
    if (Likeness better = likeness(other, id, expected);
        better.misfit < 0.5 * std::min(found.misfit, 1.0)) {
      entry = std::move(other);
      found = std::move(better);
    }
  }

  /// Nothing where the tensor does not stand for the layer's value.
  std::optional<Array> adopted(NodeId id, const std::optional<Array>& expected) {
    const size_t index = taken_.at(id);
    TraceEntry& entry = entries_[index];
    Likeness found = likeness(entry, id, expected);
    if (!std::isfinite(found.misfit)) return std::nullopt;
    if (expected && !is_close(entry, id, found.misfit)) try_as_signed(entry, id, *expected, found);
    entry.fits = expected && is_close(entry, id, found.misfit);
    const bool may_move = expected && !entry.is_stated && found.misfit > kCloseInFloat &&
                          !graph_.nodes[id].inputs.empty();
    if (const auto step =
            may_move ? closer_step(entry, id, *expected, found.misfit) : std::nullopt) {
      taken_.erase(id);
      taken_.emplace(*(entry.layer = step), index);
      return std::nullopt;
    }
    if (entry.given_step) {
      for (double& value : found.values.values) value *= *entry.given_step / found.scaling.step;
      found.scaling.step = *entry.given_step;
    }
    entry.scaling = needs_scaling(entry, id) ? found.scaling : Scaling{0};
    if (entry.scaling.step != 0)
      entry.steps_off = difference(*expected, found.values).rms / entry.scaling.step;
    const auto is_on_grid = [&](double value) {
      return std::abs(std::remainder(value, *entry.step)) < 0.01 * *entry.step;
    };
    entry.has_natural_step =
        entry.step && expected && std::ranges::all_of(expected->values, is_on_grid);
    if (entry.fits) vouch_for(id, found.misfit < kTelling);
    return std::move(found.values);
  }

  /// A rough fit speaks only for the steps that are fused into the layer.
  void vouch_for(NodeId id, bool is_telling) {
    for (std::vector<NodeId> open = {id}; !open.empty();) {
      const Node& node = graph_.nodes[open.back()];
      open.pop_back();
      for (const NodeId input : node.inputs) {
        if (!taken_.contains(input) && !is_vouched_[input] && (is_telling || next_[input] >= 0))
          is_vouched_[input] = true, open.push_back(input);
      }
    }
  }

  void visit(NodeId id) {
    const Node& node = graph_.nodes[id];
    std::optional<Array> value = computed(id);
    walk_.spans.push_back(value ? levels_of(value->values, 1) : 0);
    if (!taken_.contains(id) && !std::holds_alternative<Constant>(node.op))
      match_by_values(id, value);
    if (std::optional<Array> own = taken_.contains(id) ? adopted(id, value) : std::nullopt)
      value = std::move(own);
    if (value) values_[id] = std::move(*value);
    for (const NodeId input : node.inputs) {
      if (--unread_[input] == 0) values_.erase(input);
    }
  }

  const Graph& graph_;
  const GivenInputs& inputs_;
  std::vector<TraceEntry>& entries_;
  bool in_source_orders_;
  std::vector<NodeId> next_;
  std::vector<int> unread_;
  std::vector<bool> is_vouched_;
  std::map<NodeId, size_t> taken_;
  /// The entries without a layer, by size.
  std::multimap<int64_t, size_t> open_;
  std::map<NodeId, Array> values_;
  Walk walk_;
};

}  // namespace

Walk walk_through(const Graph& graph, const GivenInputs& inputs, std::vector<TraceEntry>& entries) {
  return Walker(graph, inputs, entries).run();
}

bool has_own_format(const Node& node) {
  return node.inputs.empty() || std::holds_alternative<Softmax>(node.op) ||
         is_kind<Unary>(node.op, Unary::kSigmoid);
}

Fitting fitting_of(const TraceEntry& entry, const Node& node) {
  if (!entry.is_unscaled || !node.element.is_real()) return Fitting::kNone;
  return entry.is_symmetric && !has_own_format(node) ? Fitting::kPowerOfTwo : Fitting::kAny;
}

std::vector<NodeId> fusable_readers(const Graph& graph) {
  const std::vector<int> readers = graph.reader_counts();
  std::vector<NodeId> next(graph.nodes.size(), -1);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    const bool fuses = traits_of(node.op).role == Role::kElementwise ||
                       std::holds_alternative<BatchNorm>(node.op) ||
                       std::holds_alternative<PRelu>(node.op) ||
                       std::holds_alternative<Reshape>(node.op);
    for (const NodeId input : node.inputs) {
      if (fuses && readers[input] == 1 &&
          element_count(graph.nodes[input].shape) == element_count(node.shape))
        next[input] = id;
    }
  }
  return next;
}

}  // namespace refcnn::verify

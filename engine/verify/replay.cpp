#include "verify/replay.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/parallel.hpp"
#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

using Operands = std::vector<const NoisyValue*>;

/// Whether the least change in its input can change its output by a whole step.
bool jumps(const Op& op, const Array& output) {
  constexpr std::string_view kSteps[] = {"floor",        "ceil", "round",    "trunc",
                                         "floor_divide", "fmod", "remainder"};
  return !output.element.is_real() || std::ranges::count(kSteps, op_name(op)) > 0;
}

/// Every port turns small integers into the same real numbers, so a tie after that is no near miss.
bool is_exact_cast(const Op& op, const std::vector<const Array*>& inputs, const Array& output) {
  return std::holds_alternative<Cast>(op) && !inputs[0]->element.is_real() &&
         inputs[0]->values == output.values && largest_magnitude(output.values) <= 1 / kRoundoff;
}

/// Runs one layer: its value alone, or with its noisy copies too.
class LayerRun {
 public:
  LayerRun(const PortLayer& layer, NodeId id, bool noisy)
      : layer_(layer), noisy_(noisy), seed_(static_cast<std::uint64_t>(id) << 16) {}

  /// With a `bound`, the last op's rounding goes there and not into the copies.
  NoisyValue operator()(Operands operands, Rounding* bound = nullptr) {
    if (layer_.only_input) operands = {operands[*layer_.only_input]};
    std::vector<NoisyValue> narrowed(layer_.input_format ? operands.size() : 0);
    for (size_t i = 0; i < narrowed.size(); ++i) {
      narrowed[i] = noisy_ ? *operands[i] : NoisyValue{operands[i]->value};
      narrow(narrowed[i], *layer_.input_format);
      operands[i] = &narrowed[i];
    }
    std::vector<Op> ops = layer_.ops();
    NoisyValue y;
    for (Op& op : ops) {
      Rounding* last = &op == &ops.back() ? bound : nullptr;
      y = layer_.given != nullptr ? input(last) : step(op, operands, last, &op == &ops.back());
      operands = {&y};
    }
    if (layer_.output_format) narrow(y, *layer_.output_format);
    for (int64_t i = 0; layer_.output_format && bound != nullptr && i < y.value.size(); ++i) {
      bound->bound[i] += layer_.output_format->spacing(y.value[i]);
    }
    return y;
  }

 private:
  NoisyValue input(Rounding* bound) {
    NoisyValue x{prepared(*layer_.given, layer_.preparation)};
    x.value.element = layer_.node->element;
    if (!noisy_) return x;
    const bool is_approximate =
        layer_.preparation.is_approximate() || layer_.given->is_approximate();
    if (!x.value.element.is_real() && !is_approximate) {
      account(x, {Array(x.value.shape)}, bound);
      return x;
    }
    // Subtracting the mean leaves small values with the error of large ones.
    Rounding rounding = rounding_in(Array(x.value.shape, largest_magnitude(x.value.values)), 16);
    if (!layer_.given->picture && layer_.preparation.is_right()) {
      // A tensor is exactly what the port was given, however few digits its file shows.
      rounding.deviation = x.value;
      for (double& value : rounding.deviation.values) value = std::abs(value - float(value));
      if (largest_magnitude(rounding.deviation.values) == 0) rounding.deviation = {};
    }
    if (is_approximate) {
      // Positions in float32, or fixed-point weights and a tie between two bytes.
      const bool bytes = !layer_.preparation.resize || layer_.preparation.resizes_bytes;
      const double step = pixel_step(*layer_.given, layer_.preparation);
      for (double& value : rounding.bound.values) value += (bytes ? 1 : 0.05) * step;
      for (double& value : rounding.deviation.values) value += (bytes ? 0.3 : 0.002) * step;
    }
    if (layer_.fixed != nullptr) add_output_rounding(rounding, *layer_.fixed, nullptr);
    account(x, std::move(rounding), bound);
    return x;
  }

  NoisyValue step(Op& op, const Operands& operands, Rounding* bound, bool is_last) {
    std::vector<Shape> shapes;
    std::vector<const Array*> values;
    bool exact = true;
    for (const NoisyValue* operand : operands) {
      shapes.push_back(operand->value.shape);
      values.push_back(&operand->value);
      exact &= operand->noisy.empty();
    }
    const Shape shape = resolve(op, shapes);
    if (!noisy_) return {evaluate(op, values, shape)};

    NoisyValue y{{}, std::vector<Array>(exact ? 0 : kCopies)};
    Rounding rounding;
    parallel_for(1 + y.noisy.size(), [&](size_t job) {
      if (job == 0) {
        y.value = evaluate(op, values, shape);
        rounding = rounding_of(op, values, y.value);
        return;
      }
      std::vector<const Array*> copies;
      for (const NoisyValue* operand : operands) copies.push_back(&operand->copy(job - 1));
      y.noisy[job - 1] = evaluate(op, copies, shape);
    });
    if (jumps(op, y.value)) y.noisy.clear();
    if (is_exact_cast(op, values, y.value)) rounding.deviation = {};
    add_flipped_copies(y, op, operands);
    if (const auto* norm = std::get_if<BatchNorm>(&op); norm != nullptr && !exact) {
      add_folding(rounding, *norm, layer_.input_terms);
    }
    if (layer_.fixed != nullptr && !values.empty()) {
      add_weight_rounding(rounding, *layer_.fixed, op, *values[0]);
      if (is_last) add_output_rounding(rounding, *layer_.fixed, &op);
    }
    account(y, std::move(rounding), bound);
    return y;
  }

  static void add_flipped_copies(NoisyValue& y, const Op& op, const Operands& operands) {
    const bool decides = jumps(op, y.value);
    const auto may_flip = [&](const NoisyValue* operand) {
      return !operand->flipped.empty() || (decides && !operand->noisy.empty());
    };
    if (std::ranges::none_of(operands, may_flip)) return;
    y.flipped.resize(kFlippedCopies);
    parallel_for(kFlippedCopies, [&](size_t index) {
      std::vector<Array> extremes;
      extremes.reserve(operands.size());
      std::vector<const Array*> copies;
      for (const NoisyValue* operand : operands) {
        copies.push_back(decides ? &extremes.emplace_back(operand->extreme_copy(index))
                                 : &operand->flipped_copy(index));
      }
      y.flipped[index] = evaluate(op, copies, y.value.shape);
    });
    const auto is_unchanged = [&](const Array& copy) { return copy.values == y.value.values; };
    if (std::ranges::all_of(y.flipped, is_unchanged)) y.flipped.clear();
  }

  void account(NoisyValue& y, Rounding rounding, Rounding* bound) {
    if (bound != nullptr) {
      *bound = std::move(rounding);
    } else if (rounding.deviation.size() > 0) {
      add_noise(y, rounding.deviation, ++seed_);
    }
  }

  /// A value that is a little uncertain may round either way, so it becomes much more so.
  void narrow(NoisyValue& uncertain, const FloatFormat& format) {
    if (!uncertain.value.element.is_real()) return;
    for (double& value : uncertain.value.values) value = format.rounded(value);
    if (uncertain.noisy.empty()) return;
    Array deviation = uncertain.value;
    for (double& value : deviation.values) value = 0.3 * format.spacing(value);
    add_noise(uncertain, deviation, ++seed_);
  }

  const PortLayer& layer_;
  bool noisy_;
  std::uint64_t seed_;
};

/// Equal but for the order of float64 operations.
bool is_same(const Array& a, const Array& b) {
  return a.shape == b.shape &&
         std::equal(a.values.begin(), a.values.end(), b.values.begin(), [](double x, double y) {
           return x == y || std::abs(x - y) <= 1e-12 * (std::abs(x) + 1e-3);
         });
}

}  // namespace

bool edits(const Hypothesis& hypothesis, NodeId id) {
  return std::any_of(hypothesis.begin(), hypothesis.end(),
                     [id](const Edit& edit) { return edit.node == id; });
}

Replay::Replay(const Graph& graph, const GivenInputs& inputs, NumberFormat format)
    : graph_(graph),
      inputs_(inputs),
      format_(std::move(format)),
      doubtful_(graph.nodes.size()),
      readers_(graph.nodes.size()) {
  for (const Node& node : graph.nodes) {
    for (const NodeId input : node.inputs) ++readers_[input];
  }
}

Segment Replay::segment_to(NodeId target) const {
  std::set<NodeId> found = {target};
  for (std::vector<NodeId> open = {target}; !open.empty();) {
    const Node& node = graph_.nodes[open.back()];
    open.pop_back();
    for (const NodeId input : node.inputs) {
      if (!known_.contains(input) && found.insert(input).second) open.push_back(input);
    }
  }
  return {found.begin(), found.end()};
}

bool Replay::can_run(const Segment& segment) const {
  return std::none_of(segment.begin(), segment.end(), [&](NodeId id) {
    return std::holds_alternative<Input>(graph_.nodes[id].op) && !inputs_.contains(id);
  });
}

bool Replay::is_doubtful(const Segment& segment) const {
  const std::map<NodeId, int> reads = reads_in(segment);
  return std::any_of(reads.begin(), reads.end(),
                     [&](const auto& read) { return bool(doubtful_[read.first]); });
}

PortLayer Replay::layer(NodeId id, const Hypothesis& hypothesis,
                        std::vector<std::string>* messages) const {
  const Node& node = graph_.nodes[id];
  PortLayer layer{.node = &node, .fixed = format_.of(id), .op = node.op};
  if (!node.inputs.empty()) {
    const Node& input = graph_.nodes[node.inputs[0]];
    layer.input_shape = input.shape;
    layer.input_type = input.element;
    layer.input_terms = flops_of(graph_, input) / 2 / element_count(input.shape);
  }
  if (inputs_.contains(id)) layer.given = &inputs_.at(id);
  for (const Edit& edit : hypothesis) {
    if (edit.node != id) continue;
    std::string message = edit.mistake->make(layer, edit.constants);
    if (messages != nullptr) messages->push_back(std::move(message));
  }
  return layer;
}

Outcome Replay::run(const Segment& segment, const Hypothesis& hypothesis, bool bounded) const {
  Outcome outcome;
  std::map<NodeId, int> reads;
  for (const NodeId id : segment) {
    const bool is_judged = bounded && id == segment.back();
    const PortLayer edited = layer(id, hypothesis);
    Rounding own;
    NoisyValue y =
        LayerRun(edited, id, bounded)(operands(id, outcome.values), is_judged ? &own : nullptr);
    if (is_judged) {
      add_spread(outcome.bound = std::move(own.bound), y);
      outcome.deviation = std::move(own.deviation);
    }
    outcome.values[id] = std::move(y);
    for (const NodeId input : graph_.nodes[id].inputs) {
      if (++reads[input] == readers_[input] && outcome.values.contains(input)) {
        outcome.values[input].noisy.clear();
        outcome.values[input].flipped.clear();
      }
    }
  }
  return outcome;
}

Array Replay::rerun(const Segment& segment, const Hypothesis& hypothesis, const Outcome& plain,
                    double& work) const {
  std::map<NodeId, NoisyValue> changed;
  std::map<NodeId, int> unread = reads_in(segment);
  for (const NodeId id : segment) {
    const std::vector<NodeId>& inputs = graph_.nodes[id].inputs;
    const auto is_changed = [&](NodeId input) { return changed.contains(input); };
    if (edits(hypothesis, id) || std::any_of(inputs.begin(), inputs.end(), is_changed)) {
      const PortLayer edited = layer(id, hypothesis);
      NoisyValue y = LayerRun(edited, id, false)(operands(id, changed, &plain));
      work += work_of(id);
      if (!is_same(y.value, plain.values.at(id).value)) changed[id] = std::move(y);
    }
    for (const NodeId input : inputs) {
      if (--unread[input] == 0) changed.erase(input);
    }
  }
  if (!changed.contains(segment.back())) return plain.result();
  return std::move(changed[segment.back()].value);
}

Hypothesis Replay::effective(const Hypothesis& hypothesis, const Outcome& outcome) const {
  Hypothesis kept = hypothesis;
  for (size_t i = kept.size(); i-- > 0;) {
    Hypothesis without = kept;
    without.erase(without.begin() + static_cast<std::ptrdiff_t>(i));
    const NodeId id = kept[i].node;
    try {
      const PortLayer edited = layer(id, without);
      const NoisyValue y = LayerRun(edited, id, false)(operands(id, outcome.values));
      if (is_same(y.value, outcome.values.at(id).value)) kept = std::move(without);
    } catch (const Error&) {
      // The shapes fit only with this edit, so it stays.
    }
  }
  return kept;
}

const Array& Replay::value_of(NodeId id, const Outcome& outcome) const {
  return (outcome.values.contains(id) ? outcome.values : known_).at(id).value;
}

double Replay::work_of(NodeId id) const {
  const Node& node = graph_.nodes[id];
  double work = 5e4 + double(flops_of(graph_, node)) + 20 * double(parameters_of(node)) +
                40 * double(element_count(node.shape));
  if (const auto* conv = std::get_if<Conv>(&node.op)) {
    // Gathering the patches, which outweighs the products where the groups are small.
    work += 8 * double(flops_of(graph_, node)) * double(conv->groups) / double(node.shape[1]);
  }
  if (const auto given = inputs_.find(id); given != inputs_.end() && given->second.picture) {
    work += 100 * double(given->second.picture->pixels.size());
  }
  return work;
}

void Replay::settle(const Segment& segment, Outcome outcome, bool doubtful) {
  for (auto& [id, uncertain] : outcome.values) set(id, std::move(uncertain), doubtful);
  for (const auto& [id, reads] : reads_in(segment)) {
    if ((readers_[id] -= reads) == 0) known_.erase(id);
  }
}

void Replay::set(NodeId id, NoisyValue uncertain, bool doubtful) {
  if (readers_[id] > 0) known_[id] = std::move(uncertain);
  doubtful_[id] = doubtful;
}

std::vector<const NoisyValue*> Replay::operands(NodeId id,
                                                const std::map<NodeId, NoisyValue>& values,
                                                const Outcome* fallback) const {
  Operands found;
  for (const NodeId input : graph_.nodes[id].inputs) {
    const bool falls_back = fallback != nullptr && fallback->values.contains(input);
    found.push_back(&(values.contains(input) ? values
                      : falls_back           ? fallback->values
                                             : known_)
                         .at(input));
  }
  return found;
}

std::map<NodeId, int> Replay::reads_in(const Segment& segment) const {
  std::map<NodeId, int> reads;
  for (const NodeId id : segment) {
    for (const NodeId input : graph_.nodes[id].inputs) ++reads[input];
  }
  return reads;
}

}  // namespace refcnn::verify

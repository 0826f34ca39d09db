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

using Operands = std::vector<const Signal*>;

/// Runs one layer: its value alone, or with its noisy copies too.
class LayerRun {
 public:
  LayerRun(const Layer& layer, NodeId id, bool noisy)
      : layer_(layer), noisy_(noisy), seed_(static_cast<std::uint64_t>(id) << 16) {}

  /// With a `bound`, the last op's rounding goes there and not into the copies.
  Signal operator()(Operands operands, Array* bound = nullptr) {
    if (layer_.only_input) operands = {operands[*layer_.only_input]};
    std::vector<Signal> narrowed(layer_.input_format ? operands.size() : 0);
    for (size_t i = 0; i < narrowed.size(); ++i) {
      narrowed[i] = noisy_ ? *operands[i] : Signal{operands[i]->value};
      narrow(narrowed[i], *layer_.input_format);
      operands[i] = &narrowed[i];
    }
    std::vector<Op> ops = layer_.ops();
    Signal y;
    for (Op& op : ops) {
      Array* last = &op == &ops.back() ? bound : nullptr;
      y = layer_.given != nullptr ? input(last) : step(op, operands, last);
      operands = {&y};
    }
    if (layer_.output_format) narrow(y, *layer_.output_format);
    for (int64_t i = 0; layer_.output_format && bound != nullptr && i < bound->size(); ++i) {
      (*bound)[i] += layer_.output_format->spacing(y.value[i]);
    }
    return y;
  }

 private:
  Signal input(Array* bound) {
    Signal x{prepared(*layer_.given, layer_.preparation)};
    if (!noisy_) return x;
    // Subtracting the mean leaves small values with the error of large ones.
    Rounding rounding = rounding_in(Array(x.value.shape, largest_magnitude(x.value.values)), 16);
    const Storage storage(layer_.given->tensor);
    for (int64_t i = 0; i < x.value.size(); ++i) {
      rounding.bound[i] += storage.uncertainty(x.value[i]);
      rounding.deviation[i] += storage.uncertainty(x.value[i]);
    }
    if (layer_.preparation.resize) {
      // Positions in float32, or fixed-point weights and a tie between two bytes.
      const bool bytes = layer_.preparation.resizes_bytes;
      const double step = pixel_step(*layer_.given, layer_.preparation);
      for (double& value : rounding.bound.values) value += (bytes ? 1 : 0.05) * step;
      for (double& value : rounding.deviation.values) value += (bytes ? 0.3 : 0.002) * step;
    }
    account(x, std::move(rounding), bound);
    return x;
  }

  Signal step(Op& op, const Operands& operands, Array* bound) {
    std::vector<Shape> shapes;
    std::vector<const Array*> values;
    bool exact = true;
    for (const Signal* operand : operands) {
      shapes.push_back(operand->value.shape);
      values.push_back(&operand->value);
      exact &= operand->noisy.empty();
    }
    const Shape shape = resolve(op, shapes);
    if (!noisy_) return {evaluate(op, values, shape)};

    Signal y{{}, std::vector<Array>(exact ? 0 : kCopies)};
    Rounding rounding;
    parallel_for(1 + y.noisy.size(), [&](size_t job) {
      if (job == 0) {
        y.value = evaluate(op, values, shape);
        rounding = rounding_of(op, values, y.value);
        return;
      }
      std::vector<const Array*> copies;
      for (const Signal* operand : operands) copies.push_back(&operand->copy(job - 1));
      y.noisy[job - 1] = evaluate(op, copies, shape);
    });
    if (const auto* norm = std::get_if<BatchNorm>(&op); norm != nullptr && !exact) {
      add_folding(rounding, *norm, layer_.input_terms);
    }
    account(y, std::move(rounding), bound);
    return y;
  }

  void account(Signal& y, Rounding rounding, Array* bound) {
    if (bound != nullptr) {
      *bound = std::move(rounding.bound);
    } else if (rounding.deviation.size() > 0) {
      add_noise(y, rounding.deviation, ++seed_);
    }
  }

  /// A value that is a little uncertain may round either way, so it becomes much more so.
  void narrow(Signal& signal, const FloatFormat& format) {
    for (double& value : signal.value.values) value = format.rounded(value);
    if (signal.noisy.empty()) return;
    Array deviation = signal.value;
    for (double& value : deviation.values) value = 0.3 * format.spacing(value);
    add_noise(signal, deviation, ++seed_);
  }

  const Layer& layer_;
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

Replay::Replay(const Graph& graph, const GivenInputs& inputs)
    : graph_(graph), inputs_(inputs), doubtful_(graph.nodes.size()), readers_(graph.nodes.size()) {
  for (const Node& node : graph.nodes) {
    for (const NodeId input : node.inputs) ++readers_[input];
  }
}

Stretch Replay::stretch_to(NodeId target) const {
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

bool Replay::can_run(const Stretch& stretch) const {
  return std::none_of(stretch.begin(), stretch.end(), [&](NodeId id) {
    return std::holds_alternative<Input>(graph_.nodes[id].op) && !inputs_.contains(id);
  });
}

bool Replay::is_doubtful(const Stretch& stretch) const {
  const std::map<NodeId, int> reads = reads_in(stretch);
  return std::any_of(reads.begin(), reads.end(),
                     [&](const auto& read) { return bool(doubtful_[read.first]); });
}

Layer Replay::layer(NodeId id, const Hypothesis& hypothesis,
                    std::vector<std::string>* messages) const {
  const Node& node = graph_.nodes[id];
  Layer layer{.node = &node, .op = node.op};
  if (!node.inputs.empty()) {
    const Node& input = graph_.nodes[node.inputs[0]];
    layer.input_shape = input.shape;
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

Outcome Replay::run(const Stretch& stretch, const Hypothesis& hypothesis, bool bounded) const {
  Outcome outcome;
  std::vector<int> unread = readers_;
  for (const NodeId id : stretch) {
    Array* bound = bounded && id == stretch.back() ? &outcome.bound : nullptr;
    const Layer edited = layer(id, hypothesis);
    Signal y = LayerRun(edited, id, bounded)(operands(id, outcome.values), bound);
    if (bound != nullptr) add_spread(*bound, y);
    outcome.values[id] = std::move(y);
    for (const NodeId input : graph_.nodes[id].inputs) {
      if (--unread[input] == 0 && outcome.values.contains(input)) {
        outcome.values[input].noisy.clear();
      }
    }
  }
  return outcome;
}

Array Replay::rerun(const Stretch& stretch, const Hypothesis& hypothesis, const Outcome& plain,
                    double& work) const {
  std::map<NodeId, Signal> changed;
  std::map<NodeId, int> unread = reads_in(stretch);
  for (const NodeId id : stretch) {
    const std::vector<NodeId>& inputs = graph_.nodes[id].inputs;
    const auto is_changed = [&](NodeId input) { return changed.contains(input); };
    if (edits(hypothesis, id) || std::any_of(inputs.begin(), inputs.end(), is_changed)) {
      const Layer edited = layer(id, hypothesis);
      Signal y = LayerRun(edited, id, false)(operands(id, changed, &plain));
      work += work_of(id);
      if (!is_same(y.value, plain.values.at(id).value)) changed[id] = std::move(y);
    }
    for (const NodeId input : inputs) {
      if (--unread[input] == 0) changed.erase(input);
    }
  }
  if (!changed.contains(stretch.back())) return plain.result();
  return std::move(changed[stretch.back()].value);
}

Hypothesis Replay::effective(const Hypothesis& hypothesis, const Outcome& outcome) const {
  Hypothesis kept = hypothesis;
  for (size_t i = kept.size(); i-- > 0;) {
    Hypothesis without = kept;
    without.erase(without.begin() + static_cast<std::ptrdiff_t>(i));
    const NodeId id = kept[i].node;
    try {
      const Layer edited = layer(id, without);
      const Signal y = LayerRun(edited, id, false)(operands(id, outcome.values));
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

void Replay::settle(const Stretch& stretch, Outcome outcome, bool doubtful) {
  for (auto& [id, signal] : outcome.values) set(id, std::move(signal), doubtful);
  for (const auto& [id, reads] : reads_in(stretch)) {
    if ((readers_[id] -= reads) == 0) known_.erase(id);
  }
}

void Replay::set(NodeId id, Signal signal, bool doubtful) {
  if (readers_[id] > 0) known_[id] = std::move(signal);
  doubtful_[id] = doubtful;
}

std::vector<const Signal*> Replay::operands(NodeId id, const std::map<NodeId, Signal>& values,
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

std::map<NodeId, int> Replay::reads_in(const Stretch& stretch) const {
  std::map<NodeId, int> reads;
  for (const NodeId id : stretch) {
    for (const NodeId input : graph_.nodes[id].inputs) ++reads[input];
  }
  return reads;
}

}  // namespace refcnn::verify

#include "verify/verify.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/evidence.hpp"
#include "verify/pattern.hpp"
#include "verify/rounding.hpp"
#include "verify/search.hpp"

namespace refcnn::verify {
namespace {

constexpr size_t kMostMaps = 12;

/// Errors are described and drawn by channel, row and column, in that order.
Array channels_first(const Array& x, const Node& node) {
  if (node.channel_axis.value_or(1) <= 1 || x.shape.size() != node.shape.size()) return x;
  Shape axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + *node.channel_axis,
              axes.begin() + *node.channel_axis + 1);
  Op permute = Permute{axes};
  const Shape shape = resolve(permute, {x.shape});
  return evaluate(permute, {&x}, shape);
}

class Verifier {
 public:
  Verifier(const Graph& graph, const GivenInputs& inputs, std::optional<Diagnoser> diagnoser)
      : graph_(graph),
        inputs_(inputs),
        replay_(graph, inputs),
        evidence_(graph),
        diagnoser_(std::move(diagnoser)) {}

  void run(const Trace& trace, Report& report) {
    for (const auto& [id, given] : inputs_) {
      evidence_.add_source(id, Array(given.tensor));
    }
    for (const auto& [id, traced] : trace) visit(id, traced);
    std::stable_sort(findings_.begin(), findings_.end(),
                     [](const auto& a, const auto& b) { return a.first < b.first; });
    for (auto& [id, finding] : findings_) report.findings.push_back(std::move(finding));
    report.layers = std::move(layers_);
    report.trusted = unreached_;
    evidence_.conclude(report);
    if (!unreached_.empty()) {
      report.notes.push_back("not compared, for want of the input: " + listed(unreached_));
    }
    if (!inheriting_.empty()) {
      report.notes.push_back("not judged, because an earlier fault may have reached them: " +
                             listed(inheriting_));
    }
  }

 private:
  const std::string& name(NodeId id) const { return graph_.nodes[id].name; }

  void visit(NodeId id, Traced traced) {
    const Segment segment = replay_.segment_to(id);
    const Node& node = graph_.nodes[id];
    if (!replay_.can_run(segment)) {
      const std::optional<Array> actual = traced.as(node.shape);
      if (!actual) {
        fail("'{}' is {} in the trace, but {} in the model", node.name,
             shape_text(traced.tensor.shape()), shape_text(node.shape));
      }
      if (!std::holds_alternative<Input>(node.op)) {
        unreached_.push_back(node.name);
        evidence_.add_unjudged(id, "what it is computed from is neither traced nor given");
      }
      evidence_.add_source(id, *actual);
      return adopt(id, traced, node.shape, false);
    }
    Outcome outcome;
    try {
      outcome = replay_.run(segment, {}, true);
    } catch (const Error&) {
      if (findings_.empty()) throw;
      // A size that went wrong earlier does not fit these layers.
      pass_over(id);
      return adopt(id, traced, node.shape, true);
    }
    LayerResult result = compare(id, traced, outcome);
    if (!result.ok && traced.channels_last && !std::holds_alternative<Input>(node.op)) {
      // A port may keep some layers in the model's order, such as those around an attention.
      if (LayerResult other = compare(id, {traced.tensor, graph_, id}, outcome); other.ok) {
        result = std::move(other);
        traced.channels_last = false;
      }
    }
    bool explained = result.ok;
    // The given tensor is exact, while its copy in the trace may have lost digits.
    const bool keeps_given = result.ok && inputs_.contains(id) && !inputs_.at(id).picture &&
                             !Storage(traced.tensor).is_exact();
    if (!result.ok && replay_.is_doubtful(segment)) {
      pass_over(id);
    } else {
      const Array& expected = outcome.result();
      const Array actual = traced.as(expected.shape).value_or(expected);
      evidence_.add_comparison(
          id, expected, tolerance_of(outcome.bound, actual, Storage(traced.tensor)), result.ok);
      if (!result.ok) explained = explain(segment, traced, outcome);
      maps_ += result.maps.expected.empty() ? 0 : 1;
      layers_.push_back(std::move(result));
    }
    const Shape shape = outcome.result().shape;
    replay_.settle(segment, std::move(outcome), !explained);
    if (!keeps_given) adopt(id, traced, shape, !explained);
  }

  void pass_over(NodeId id) {
    inheriting_.push_back(name(id));
    evidence_.add_unjudged(id, "an earlier fault may have reached it");
  }

  /// From here on the port's own values stand for the layer.
  void adopt(NodeId id, const Traced& traced, const Shape& shape, bool unexplained) {
    std::optional<Array> actual = traced.as(shape);
    if (!actual) return replay_.set(id, {Array(shape)}, true);
    // Ports differ in what they make of a NaN, so a layer that reads one is not to blame.
    const bool finite = std::all_of(actual->values.begin(), actual->values.end(),
                                    [](double value) { return std::isfinite(value); });
    replay_.set(id, traced.with_noise(std::move(*actual), id),
                !finite && (unexplained || !findings_.empty()));
  }

  LayerResult compare(NodeId id, const Traced& traced, const Outcome& outcome) const {
    const Array& expected = outcome.result();
    const std::optional<Array> actual = traced.as(expected.shape);
    if (!actual) return {name(id), false, HUGE_VAL, HUGE_VAL};
    const Array tolerance = tolerance_of(outcome.bound, *actual, Storage(traced.tensor));
    const double ratio = worst_element(expected, *actual, tolerance).ratio;
    LayerResult result{name(id), ratio <= 1, difference(expected, *actual).max, ratio};
    if (!result.ok && maps_ < kMostMaps) {
      const Node& node = graph_.nodes[id];
      const Array wanted = channels_first(expected, node), found = channels_first(*actual, node);
      result.maps = maps_around(
          wanted, found, worst_element(wanted, found, channels_first(tolerance, node)).index);
    }
    return result;
  }

  /// Adds the findings. If a hypothesis fits, `outcome` becomes what that gives.
  bool explain(const Segment& segment, const Traced& traced, Outcome& outcome) {
    Diagnosis diagnosis;
    if (diagnoser_) diagnosis = diagnoser_->diagnose({replay_, segment, traced, outcome});
    if (diagnosis.hypothesis.empty()) {
      std::string message = pattern_text(segment.back(), traced, outcome);
      if (diagnoser_ && segment.size() > 1) {
        message += fmt::format(" The fault lies between {} and here{}. {}", name(segment.front()),
                               diagnosis.cut_short ? ", too far to try every known mistake" : "",
                               what_to_dump(segment));
      }
      add(segment.back(), "unknown", message);
      return false;
    }
    outcome = std::move(diagnosis.outcome);
    const std::vector<std::string> causes = causes_of(diagnosis.hypothesis);
    std::vector<std::string> rivals;
    bool same_causes = true;
    for (const Hypothesis& rival : diagnosis.rivals) {
      rivals.push_back(summary(rival));
      same_causes &= causes_of(rival) == causes;
    }
    const std::string advice = segment.size() > 1 ? what_to_dump(segment) : "Try another input.";
    if (!same_causes) {
      add(segment.back(), "unknown",
          fmt::format("the evidence fits several causes: {}, {}. {}", summary(diagnosis.hypothesis),
                      listed(rivals, 4), advice));
      return false;
    }
    for (const Edit& edit : diagnosis.hypothesis) {
      std::vector<std::string> messages;
      replay_.layer(edit.node, {edit}, &messages);
      if (!rivals.empty()) {
        messages[0] += fmt::format(" The evidence also fits {}. {}", listed(rivals, 4), advice);
      }
      add(edit.node, edit.mistake->cause, messages[0]);
    }
    return rivals.empty();
  }

  std::string pattern_text(NodeId id, const Traced& traced, const Outcome& outcome) const {
    const Array& expected = outcome.result();
    const std::optional<Array> actual = traced.as(expected.shape);
    if (!actual) {
      return fmt::format("it has the wrong size: {} where {} ({} values) is expected.",
                         shape_text(traced.tensor.shape()), shape_text(expected.shape),
                         expected.size());
    }
    const Node& node = graph_.nodes[id];
    const Array tolerance = tolerance_of(outcome.bound, *actual, Storage(traced.tensor));
    std::string text =
        describe_pattern(channels_first(expected, node), channels_first(*actual, node),
                         channels_first(tolerance, node));
    if (node.element.quantization && difference(expected, *actual).max == 1) {
      // Single steps fit an offset or a factor by chance, so only their places are told.
      text = text.substr(0, std::min(text.find(". "), text.size() - 1)) +
             ". None is off by more than one step.";
    }
    if (const auto given = inputs_.find(id); given != inputs_.end() && given->second.picture) {
      const double steps = difference(expected, *actual).max / pixel_step(given->second);
      if (steps < 4.5) {
        text += fmt::format(
            " That is at most {:.2g} of a pixel's 255 steps, as another JPEG decoder "
            "or resizer would give; leave out {} to judge the rest.",
            steps, option::kVerifyInputs);
      }
    }
    return text;
  }

  /// "bias-missing in conv1 and 3 more".
  std::string summary(const Hypothesis& hypothesis) const {
    std::string text;
    for (const std::string& cause : causes_of(hypothesis)) {
      std::vector<std::string> layers;
      for (const Edit& edit : hypothesis) {
        if (edit.mistake->cause == cause) layers.push_back(name(edit.node));
      }
      text += fmt::format("{}{} in {}", text.empty() ? "" : " with ", cause, listed(layers, 1));
    }
    return text;
  }

  /// Layers that cut the segment into even parts, where no connection passes them by.
  std::string what_to_dump(const Segment& segment) const {
    constexpr size_t kMost = 4;
    std::map<NodeId, NodeId> last_reader;
    for (const NodeId id : segment) {
      for (const NodeId input : graph_.nodes[id].inputs) last_reader[input] = id;
    }
    std::vector<std::string> all, cuts;
    NodeId reach = 0;
    for (const NodeId id : std::span(segment).first(segment.size() - 1)) {
      if (std::holds_alternative<Constant>(graph_.nodes[id].op)) continue;
      all.push_back(name(id));
      if (reach <= id) cuts.push_back(name(id));
      reach = std::max(reach, last_reader[id]);
    }
    const std::vector<std::string>& from = cuts.size() >= kMost ? cuts : all;
    std::vector<std::string> chosen;
    const size_t count = std::min(kMost, from.size());
    for (size_t i = 0; i < count; ++i) chosen.push_back(from[i * from.size() / count]);
    return chosen.empty() ? "" : fmt::format("Dump {} as well.", listed(chosen));
  }

  void add(NodeId id, std::string cause, std::string message) {
    findings_.push_back({id, {name(id), std::move(cause), std::move(message)}});
  }

  const Graph& graph_;
  const GivenInputs& inputs_;
  Replay replay_;
  Evidence evidence_;
  std::optional<Diagnoser> diagnoser_;
  std::vector<LayerResult> layers_;
  size_t maps_ = 0;
  std::vector<std::pair<NodeId, Finding>> findings_;
  std::vector<std::string> unreached_, inheriting_;
};

}  // namespace

Report verify_layers(const Graph& graph, const GivenInputs& inputs, const Checkpoint& trace,
                     const SearchOptions& search) {
  Report report;
  Verifier(graph, inputs, Diagnoser(search))
      .run(align_trace(graph, inputs, trace, report.notes), report);
  const bool only_inputs =
      std::all_of(report.layers.begin(), report.layers.end(), [&](auto& layer) {
        return layer.ok &&
               std::holds_alternative<Input>(graph.nodes[*traced_layer(graph, layer.name)].op);
      });
  if (only_inputs) {
    fail(
        "the trace has nothing to compare: it needs a layer's output, and either the input or an "
        "earlier layer{}",
        inputs.empty() ? fmt::format(" ({} gives the input)", option::kVerifyInputs) : "");
  }
  return report;
}

void verify_fast_path(const Graph& graph, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& outputs, Report& report) {
  // Most outputs are this close, relative to the largest, which saves deriving a bound.
  constexpr double kClose = 2e-5;
  const std::vector<Tensor> exact = run_reference(graph, inputs);
  GivenInputs given;
  for (size_t i = 0; i < inputs.size(); ++i)
    given[graph.inputs[i]] = {.tensor = inputs[i], .element = graph.nodes[graph.inputs[i]].element};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const GraphOutput& output = graph.outputs[i];
    const Node& node = graph.nodes[output.node];
    const Array expected = unaltered(exact[i], node.element);
    const double error = difference(expected, unaltered(outputs[i], node.element)).max;
    const double ratio = error == 0 ? 0 : error / (kClose * largest_magnitude(expected.values));
    Report own{{{output.name, true, error, ratio}}};
    if (ratio > 1 || (error > 0 && !node.element.is_real())) {
      Verifier(graph, given, {}).run({{output.node, {outputs[i], graph, output.node}}}, own);
    }
    report.fast_path.push_back(
        {output.name, own.findings.empty(), error, own.layers[0].error_over_bound});
    if (own.findings.empty()) continue;
    report.findings.push_back(
        {graph.nodes[output.node].name, "unknown",
         "refcnn's own fast back end disagrees with its reference, which is a fault in refcnn and "
         "not in the port: " +
             own.findings[0].message});
  }
}

}  // namespace refcnn::verify

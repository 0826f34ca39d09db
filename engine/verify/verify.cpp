#include "verify/verify.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/evidence.hpp"
#include "verify/fit/fitter.hpp"
#include "verify/pattern.hpp"
#include "verify/port_weights.hpp"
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

/// What each traced layer is computed from.
enum class Start { kPortsOwnValues, kInputs };

class Verifier {
 public:
  Verifier(const Graph& graph, const GivenInputs& inputs, std::optional<Diagnoser> diagnoser,
           const NumberFormat& format = {}, Start start = Start::kPortsOwnValues)
      : graph_(graph),
        inputs_(inputs),
        start_(start),
        replay_(graph, inputs, format),
        evidence_(graph),
        diagnoser_(std::move(diagnoser)) {}

  void run(const Trace& trace, Report& report) {
    trace_ = &trace;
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
    if (!printed_as_.empty()) {
      report.notes.push_back(fmt::format(
          "the port's weights were printed with {}, which loses digits; %.9g keeps them all",
          printed_as_));
    }
    if (!unreached_.empty()) {
      report.notes.push_back("not compared, for want of the input: " + listed(unreached_));
    }
    if (!inheriting_.empty()) {
      report.notes.push_back("not blamed, because an earlier fault may have reached them: " +
                             listed(inheriting_));
    }
  }

  bool has_printed_weights() const { return !printed_as_.empty(); }

 private:
  const std::string& name(NodeId id) const { return graph_.nodes[id].name; }

  void visit(NodeId id, Traced traced) {
    const Segment segment = replay_.segment_to(id);
    const Node& node = graph_.nodes[id];
    if (!replay_.can_run(segment)) {
      if (traced.is_cut) return;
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
    if (traced.is_cut || start_ == Start::kInputs)
      return judge_without_adopting(segment, traced, std::move(outcome));
    LayerResult result = compare(id, traced, outcome);
    if (!result.ok) allow_printed_weights(segment, traced, outcome, result);
    if (!result.ok && traced.channels_last && !std::holds_alternative<Input>(node.op)) {
      // A port may keep some layers in the model's order, such as those around an attention.
      traced.channels_last = false;
      LayerResult other = compare(id, traced, outcome);
      traced.channels_last = !other.ok;
      if (other.ok) result = std::move(other);
    }
    bool explained = result.ok;
    // The given tensor is exact, while its copy in the trace may have lost digits.
    const bool keeps_given = result.ok && inputs_.contains(id) && !inputs_.at(id).picture &&
                             !Storage(traced.tensor).is_exact() && !replay_.format().is_fixed();
    if (!result.ok && (replay_.is_doubtful(segment) || has_lost_track_)) {
      pass_over(id);
      if (has_cut_layers_) layers_.push_back(std::move(result));
    } else {
      const Array& expected = outcome.result();
      const Array actual = traced.as(expected.shape).value_or(expected);
      evidence_.add_comparison(
          id, expected, tolerance_of(outcome.bound, actual, Storage(traced.tensor)), result.ok);
      if (result.ok && hides_mistakes(segment)) evidence_.add_blind_spot();
      if (!result.ok && diagnoser_ && findings_.empty()) {
        result.weights = fitted_filters({replay_, segment, traced, outcome}, *trace_);
      }
      if (!result.ok) explained = explain(segment, traced, outcome);
      maps_ += result.maps.expected.empty() ? 0 : 1;
      layers_.push_back(std::move(result));
    }
    const Shape shape = outcome.result().shape;
    has_lost_track_ |=
        !findings_.empty() && (traced.has_swapped_sizes || replay_.format().has_fitted_steps);
    replay_.settle(segment, std::move(outcome), !explained);
    if (!keeps_given) adopt(id, traced, shape, !explained);
  }

  /// Later layers go on from the model's own values, with this one's rounding in their noise.
  void judge_without_adopting(const Segment& segment, Traced traced, Outcome outcome) {
    const NodeId id = segment.back();
    const Array& expected = outcome.result();
    const bool is_cut = traced.is_cut && traced.tensor.size() < expected.size();
    has_cut_layers_ |= is_cut;
    const auto whole = [&] { return is_cut ? traced.completed(expected) : traced; };
    if (is_cut && !compare(id, whole(), outcome).ok) {
      traced.channels_last = !traced.channels_last;
      if (!compare(id, whole(), outcome).ok) traced.channels_last = !traced.channels_last;
    }
    LayerResult result = compare(id, whole(), outcome);
    const bool is_inherited = !result.ok && replay_.is_doubtful(segment),
               is_doubtful = !result.ok || replay_.is_doubtful(segment);
    if (is_inherited) {
      pass_over(id);
    } else {
      if (!result.ok)
        add(id, "unknown",
            pattern_text(id, whole(), outcome) +
                (is_cut ? " Print the whole layer, and the one before it, to learn why." : ""));
      evidence_.add_unjudged(id, "only its first values are in the trace");
    }
    layers_.push_back(std::move(result));
    if (outcome.deviation.size() > 0)
      add_noise(outcome.values[id], outcome.deviation, static_cast<std::uint64_t>(id));
    replay_.settle(segment, std::move(outcome), is_doubtful);
  }

  void allow_printed_weights(const Segment& segment, const Traced& traced, Outcome& outcome,
                             LayerResult& result) {
    // Six digits are off by a few float32 roundoffs, unless a variance is tiny.
    constexpr double kMostOverBound = 1000;
    if (!(result.error_over_bound < kMostOverBound) || replay_.format().is_fixed()) return;
    for (const Mistake& way : printed_weights()) {
      Hypothesis hypothesis;
      for (const NodeId id : segment) hypothesis.push_back({id, &way});
      Outcome printed = replay_.run(segment, hypothesis, true);
      if (LayerResult other = compare(segment.back(), traced, printed); other.ok) {
        PortLayer any = replay_.layer(segment.back(), {});
        printed_as_ = way.make(any, {});
        result = std::move(other);
        outcome = std::move(printed);
        return;
      }
    }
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
    Array tolerance = tolerance_of(outcome.bound, *actual, Storage(traced.tensor));
    if (const LayerFormat* format = replay_.format().of(id);
        format != nullptr && format->may_clip) {
      allow_clipping(tolerance, expected, *actual);
    }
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
    const Failure failure{replay_, segment, traced, outcome};
    const bool is_input = graph_.nodes[segment.back()].inputs.empty();
    // The catalogue knows how a picture is prepared, but can only guess that for a tensor.
    if (is_input && !inputs_.at(segment.back()).picture && add_fitted(failure, false)) return false;
    Diagnosis diagnosis;
    if (diagnoser_ && can_tell_causes(failure)) diagnosis = diagnoser_->diagnose(failure);
    // Any mistake that silences a layer gives what an input of zeros would.
    const auto silences = [](const Edit& edit) {
      return edit.mistake->cause == "input-scale" && edit.constants == Constants{0};
    };
    if (segment.size() > 1 && std::ranges::any_of(diagnosis.hypothesis, silences)) diagnosis = {};
    if (diagnosis.hypothesis.empty()) {
      if (add_fitted(failure, false) || add_fitted(failure, true) || add_other_kernel(failure))
        return false;
      std::string message = pattern_text(segment.back(), traced, outcome);
      if (diagnoser_ && segment.size() > 1) {
        message += fmt::format(" The fault lies between {} and here{}. {}", name(segment.front()),
                               diagnosis.cut_short ? ", too far to try every known mistake" : "",
                               what_to_dump(segment));
      }
      add(segment.back(), "unknown", message).is_located = segment.size() == 1;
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
                      listed(rivals, 4), advice))
          .is_located = segment.size() == 1;
      return false;
    }
    for (const Edit& edit : diagnosis.hypothesis) {
      std::vector<std::string> messages;
      replay_.layer(edit.node, {edit}, &messages);
      if (!rivals.empty()) {
        messages[0] += fmt::format(" The evidence also fits {}. {}", listed(rivals, 4), advice);
      }
      if (edit.mistake->cause == "bias-missing" && replay_.format().has_powers_of_two) {
        add(edit.node, "bias-wrong",
            "the bias has no effect: it is added without being shifted to the product's format, or "
            "not at all.");
      } else {
        add(edit.node, edit.mistake->cause, messages[0]);
      }
    }
    return rivals.empty();
  }

  /// The rounding of several 8-bit layers in a row is as large as many a mistake.
  bool hides_mistakes(const Segment& segment) const {
    constexpr int kMostUntraced = 2;
    const auto multiplies = [&](NodeId id) { return traits_of(graph_.nodes[id].op).multiplies; };
    return replay_.format().bits == 8 && std::ranges::count_if(segment, multiplies) > kMostUntraced;
  }

  /// A few coarse numbers at the end of many fixed-point layers fit too many mistakes.
  bool can_tell_causes(const Failure& failure) const {
    constexpr size_t kLongestFusedLayer = 4;
    constexpr int64_t kFewestCoarse = 50;
    return replay_.format().bits != 8 || failure.segment.size() <= kLongestFusedLayer ||
           failure.traced.tensor.size() >= kFewestCoarse;
  }

  bool add_fitted(const Failure& failure, bool general) {
    const std::optional<FittedMistake> found = diagnoser_ && can_tell_causes(failure)
                                                   ? fit_mistake(failure, *trace_, general)
                                                   : std::nullopt;
    if (found) add(found->layer, found->cause, found->message);
    return found.has_value();
  }

  /// Engines have means, sums and softmaxes of their own, which none of the roundings replays.
  bool add_other_kernel(const Failure& failure) {
    const NodeId id = failure.segment.back();
    const Array& expected = failure.plain.result();
    const std::optional<Array> actual = failure.traced.as(expected.shape);
    if (!graph_.nodes[id].element.quantization || failure.segment.size() > 1 || !actual ||
        graph_.nodes[id].inputs.empty() || traits_of(graph_.nodes[id].op).role == Role::kMoves) {
      return false;
    }
    const Difference error = difference(expected, *actual);
    // Truncation moves half of the values.
    if (error.max > 1 || error.rms * error.rms > 0.6) return false;
    add(id, "rounding-mode",
        fmt::format("{:.2g}% of its values are one step off, so it rounds in another way than the "
                    "model, and in none that refcnn has.",
                    100 * error.rms * error.rms));
    return true;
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

  Finding& add(NodeId id, std::string cause, std::string message) {
    if (cause == "bias-wrong" && replay_.format().has_fitted_steps) {
      message += fmt::format(
          " The steps of its integers were fitted, so a wrong shift in an earlier layer could look "
          "the same; {} states them.",
          option::kMap);
    }
    return findings_.emplace_back(id, Finding{name(id), std::move(cause), std::move(message)})
        .second;
  }

  const Graph& graph_;
  const GivenInputs& inputs_;
  Start start_;
  const Trace* trace_ = nullptr;
  Replay replay_;
  Evidence evidence_;
  std::optional<Diagnoser> diagnoser_;
  std::vector<LayerResult> layers_;
  size_t maps_ = 0;
  /// Among those, an error cannot be told from an inherited one, so every difference is listed.
  bool has_cut_layers_ = false;
  /// After a fault that leaves the later layers' sizes or steps in doubt.
  bool has_lost_track_ = false;
  std::vector<std::pair<NodeId, Finding>> findings_;
  std::vector<std::string> unreached_, inheriting_;
  std::string printed_as_;
};

/// Digits that printing lost do not travel through the port, so errors that hide in them layer by
/// layer show in their sum.
void judge_from_inputs(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                       const SearchOptions& search, Report& report) {
  const auto is_printed = [](const auto& entry) {
    return !Storage(entry.second.tensor).is_exact() && !entry.second.is_cut;
  };
  const auto is_exact = [](const auto& entry) { return !entry.second.picture; };
  if (trace.size() < 2 || inputs.size() < graph.inputs.size() ||
      !std::ranges::all_of(inputs, is_exact) || std::ranges::none_of(trace, is_printed))
    return;
  Report summed, alone;
  Verifier(graph, inputs, {}, {}, Start::kInputs).run(trace, summed);
  if (summed.findings.empty()) return;
  const NodeId id = *LayerNames(graph).find(summed.findings[0].layer);
  Verifier(graph, inputs, Diagnoser(search)).run({*trace.find(id)}, alone);
  if (alone.findings.empty()) return;
  *std::ranges::find(report.layers, alone.layers[0].name, &LayerResult::name) = alone.layers[0];
  report.findings = std::move(alone.findings);
  report.notes.push_back(
      fmt::format("each layer is right to the digits that are printed, but the errors add up by "
                  "{}; print more digits to see where they start",
                  alone.layers[0].name));
}

/// The port's format, and how near its outputs come to the float model's.
std::string format_note(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                        const NumberFormat& format) {
  std::string note = fmt::format("the port computes in {}, and is judged by that format's rounding",
                                 format_text(format));
  if (inputs.size() < graph.inputs.size()) return note;
  std::vector<Tensor> given;
  for (const NodeId id : graph.inputs) given.push_back(inputs.at(id).tensor);
  const std::vector<Tensor> exact = run_reference(graph, given);
  for (size_t i = 0; i < exact.size(); ++i) {
    const auto traced = trace.find(graph.outputs[i].node);
    const std::optional<Array> actual =
        traced != trace.end() ? traced->second.as(exact[i].shape()) : std::nullopt;
    if (!actual) continue;
    const Array expected(exact[i]);
    note += fmt::format(
        "; {} is within {:.3g}% of the float model's largest value", graph.outputs[i].name,
        100 * difference(expected, *actual).max / largest_magnitude(expected.values));
  }
  return note;
}

}  // namespace

Report verify_layers(const Graph& graph, const GivenInputs& inputs, const Checkpoint& trace,
                     const SearchOptions& search, const StatedMatches& stated) {
  Report report;
  MatchedTrace matched = match_trace(graph, inputs, trace, stated, report.notes);
  const Trace aligned = align_trace(graph, inputs, matched.tensors, report.notes);
  report.matches = std::move(matched.matches);
  const std::optional<Graph> rounded =
      matched.format.is_fixed()
          ? std::optional(with_port_weights(graph, inputs, aligned, matched.format))
          : std::nullopt;
  Verifier verifier(rounded ? *rounded : graph, inputs, Diagnoser(search), matched.format);
  verifier.run(aligned, report);
  for (MissingOutput& doubt : matched.doubts) {
    if (std::ranges::count(report.missing, doubt.layer, &MissingOutput::layer) == 0)
      report.missing.push_back(std::move(doubt));
  }
  if (matched.format.is_fixed()) {
    report.format = format_text(matched.format);
    report.notes.push_back(format_note(graph, inputs, aligned, matched.format));
  } else if (report.findings.empty() && !verifier.has_printed_weights()) {
    judge_from_inputs(graph, inputs, aligned, search, report);
  }
  const LayerNames names(graph);
  const bool only_inputs = std::ranges::all_of(report.layers, [&](const LayerResult& layer) {
    return layer.ok && std::holds_alternative<Input>(graph.nodes[*names.find(layer.name)].op);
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
      Verifier(graph, given, {})
          .run({{output.node, {outputs[i], node, has_source_orders(graph)}}}, own);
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

#include "verify/judge.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "verify/evidence.hpp"
#include "verify/explainer.hpp"
#include "verify/fit/fitter.hpp"
#include "verify/pattern.hpp"
#include "verify/rounding.hpp"

namespace refcnn::verify {
namespace {

constexpr size_t kMostMaps = 12;

class Judge {
 public:
  Judge(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
        const JudgeOptions& options)
      : graph_(graph),
        inputs_(inputs),
        trace_(trace),
        options_(options),
        replay_(graph, inputs, options.format),
        evidence_(graph),
        explainer_(replay_, inputs, trace, options.search) {}

  void run(Report& report) {
    for (const auto& [id, given] : inputs_) {
      evidence_.add_source(id, Array(given.tensor));
    }
    for (const auto& [id, traced] : trace_) visit(id, traced);
    report.findings = explainer_.findings();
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
    if (!damaged_.empty())
      report.notes.push_back("not compared, because the log has lost some of their values: " +
                             listed(damaged_));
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
      if (!explainer_.has_findings()) throw;
      // A size that went wrong earlier does not fit these layers.
      pass_over(id);
      return adopt(id, traced, node.shape, true);
    }
    if (lost_a_line(traced, outcome)) return skip_damaged(segment, std::move(outcome));
    if (traced.is_cut || options_.start == Start::kInputs)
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
      if (!result.ok && options_.search && !explainer_.has_findings()) {
        result.weights = fitted_filters({replay_, segment, traced, outcome}, trace_);
      }
      if (!result.ok) explained = explainer_.explain(segment, traced, outcome);
      maps_ += result.maps.expected.empty() ? 0 : 1;
      layers_.push_back(std::move(result));
    }
    const Shape shape = outcome.result().shape;
    has_lost_track_ |= explainer_.has_findings() &&
                       (traced.has_swapped_sizes || replay_.format().has_fitted_steps);
    replay_.settle(segment, std::move(outcome), !explained);
    if (!keeps_given) adopt(id, traced, shape, !explained);
  }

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
        explainer_.describe(
            id, whole(), outcome,
            is_cut ? " Print the whole layer, and the one before it, to learn why." : "");
      evidence_.add_unjudged(id, "only its first values are in the trace");
    }
    layers_.push_back(std::move(result));
    go_on_from_model(segment, std::move(outcome), is_doubtful);
  }

  /// Whether a printed layer is right but for one run of values that is missing from its middle.
  bool lost_a_line(const Traced& traced, const Outcome& outcome) const {
    const Array& expected = outcome.result();
    const int64_t gap = expected.size() - traced.tensor.size();
    if (traced.is_cut || !traced.tensor.printed_digits() || gap <= 0 || 2 * gap > expected.size())
      return false;
    const Array values(traced.tensor);
    const Storage storage(traced.tensor);
    const auto is_at = [&](int64_t i, int64_t place) {
      return error_between(expected[place], values[i]) <=
             outcome.bound[place] + storage.uncertainty(values[i]);
    };
    int64_t i = 0;
    while (i + 1 < values.size() && is_at(i, i)) ++i;
    while (i < values.size() && is_at(i, i + gap)) ++i;
    return i == values.size();
  }

  void skip_damaged(const Segment& segment, Outcome outcome) {
    damaged_.push_back(name(segment.back()));
    evidence_.add_unjudged(segment.back(), "the log has lost some of its values");
    go_on_from_model(segment, std::move(outcome), replay_.is_doubtful(segment));
  }

  /// With the layer's own rounding in the noise that later layers get.
  void go_on_from_model(const Segment& segment, Outcome outcome, bool is_doubtful) {
    if (outcome.deviation.size() > 0)
      add_noise(outcome.values[segment.back()], outcome.deviation,
                static_cast<std::uint64_t>(segment.back()));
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
                !finite && (unexplained || explainer_.has_findings()));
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

  /// The rounding of several 8-bit layers in a row is as large as many a mistake.
  bool hides_mistakes(const Segment& segment) const {
    constexpr int kMostUntraced = 2;
    const auto multiplies = [&](NodeId id) { return traits_of(graph_.nodes[id].op).multiplies; };
    return replay_.format().bits == 8 && std::ranges::count_if(segment, multiplies) > kMostUntraced;
  }

  const Graph& graph_;
  const GivenInputs& inputs_;
  const Trace& trace_;
  const JudgeOptions& options_;
  Replay replay_;
  Evidence evidence_;
  Explainer explainer_;
  std::vector<LayerResult> layers_;
  size_t maps_ = 0;
  /// Among those, an error cannot be told from an inherited one, so every difference is listed.
  bool has_cut_layers_ = false;
  /// After a fault that leaves the later layers' sizes or steps in doubt.
  bool has_lost_track_ = false;
  std::vector<std::string> unreached_, inheriting_, damaged_;
  std::string printed_as_;
};

}  // namespace

bool judge_layers(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                  const JudgeOptions& options, Report& report) {
  Judge judge(graph, inputs, trace, options);
  judge.run(report);
  return judge.has_printed_weights();
}

}  // namespace refcnn::verify

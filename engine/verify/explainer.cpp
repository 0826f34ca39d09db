#include "verify/explainer.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "verify/fit/fitter.hpp"
#include "verify/pattern.hpp"

namespace refcnn::verify {
namespace {

/// Uniform or one-hot, as any mistake leaves a layer if it is large enough.
bool is_saturated(const Tensor& tensor) {
  const std::vector<double> values = tensor.to_vector<double>();
  const double largest = largest_magnitude(values);
  const auto is_at_an_end = [&](double value) {
    return std::abs(value) <= 1e-30 * largest || std::abs(value) == largest;
  };
  return (values.size() > 2 || largest == 1) && std::ranges::all_of(values, is_at_an_end);
}

}  // namespace

bool Explainer::explain(const Segment& segment, const Traced& traced, Outcome& outcome) {
  const Failure failure{replay_, segment, traced, outcome};
  const bool is_input = graph_.nodes[segment.back()].inputs.empty();
  // The catalogue knows how a picture is prepared, but can only guess that for a tensor.
  if (is_input && !inputs_.at(segment.back()).picture && add_fitted(failure, false)) return false;
  Diagnosis diagnosis;
  if (diagnoser_ && can_tell_causes(failure)) diagnosis = diagnoser_->diagnose(failure);
  // Any mistake that silences a layer gives what an input of zeros would.
  const auto silences = [](const Edit& edit) {
    return edit.mistake->cause == Cause::kInputScale && edit.constants == Constants{0};
  };
  if (segment.size() > 1 && std::ranges::any_of(diagnosis.hypothesis, silences)) diagnosis = {};
  if (diagnosis.hypothesis.empty()) {
    if (add_fitted(failure, false) || add_fitted(failure, true) || add_other_kernel(failure))
      return false;
    std::string message = pattern_text(segment.back(), traced, outcome);
    if (diagnoser_ && !is_one_layer(segment)) {
      message += fmt::format(" The fault lies between {} and here{}. {}", name(segment.front()),
                             diagnosis.cut_short ? ", too far to try every known mistake" : "",
                             what_to_dump(segment));
    }
    add(segment.back(), Cause::kUnknown, message).is_located = is_one_layer(segment);
    return false;
  }
  outcome = std::move(diagnosis.outcome);
  const std::vector<Cause> causes = causes_of(diagnosis.hypothesis);
  std::vector<std::string> rivals;
  bool same_causes = true;
  for (const Hypothesis& rival : diagnosis.rivals) {
    rivals.push_back(summary(rival));
    same_causes &= causes_of(rival) == causes;
  }
  const std::string advice = is_one_layer(segment) ? "Try another input." : what_to_dump(segment);
  if (!same_causes) {
    add(segment.back(), Cause::kUnknown,
        fmt::format("the evidence fits several causes: {}, {}. {}", summary(diagnosis.hypothesis),
                    listed(rivals, 4), advice))
        .is_located = is_one_layer(segment);
    return false;
  }
  for (const Edit& edit : diagnosis.hypothesis) {
    std::vector<std::string> messages;
    replay_.layer(edit.node, {edit}, &messages);
    if (!rivals.empty()) {
      messages[0] += fmt::format(" The evidence also fits {}. {}", listed(rivals, 4), advice);
    }
    if (edit.mistake->cause == Cause::kBiasMissing && replay_.format().has_powers_of_two) {
      add(edit.node, Cause::kBiasWrong,
          "the bias has no effect: it is added without being shifted to the product's format, or "
          "not at all.");
    } else {
      add(edit.node, edit.mistake->cause, messages[0]);
    }
  }
  return rivals.empty();
}

bool Explainer::can_tell_causes(const Failure& failure) const {
  constexpr size_t kLongestFusedLayer = 4;
  constexpr int64_t kFewestCoarse = 50;
  const bool is_mask = failure.traced.node->element.dtype == DType::kBool;
  if (failure.segment.size() > kLongestFusedLayer && !is_mask &&
      is_saturated(failure.traced.tensor))
    return false;
  const bool is_coarse = replay_.format().bits == 8 || replay_.format().has_fitted_steps;
  return !is_coarse || failure.segment.size() <= kLongestFusedLayer ||
         failure.traced.tensor.size() >= kFewestCoarse;
}

bool Explainer::add_fitted(const Failure& failure, bool general) {
  const std::optional<FittedMistake> found =
      diagnoser_ && can_tell_causes(failure) ? fit_mistake(failure, trace_, general) : std::nullopt;
  if (found) add(found->layer, found->cause, found->message);
  return found.has_value();
}

bool Explainer::add_other_kernel(const Failure& failure) {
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
  add(id, Cause::kRoundingMode,
      fmt::format("{:.2g}% of its values are one step off, so it rounds in another way than the "
                  "model, and in none that refcnn has.",
                  100 * error.rms * error.rms));
  return true;
}

std::string Explainer::pattern_text(NodeId id, const Traced& traced, const Outcome& outcome) const {
  const Array& expected = outcome.result();
  const std::optional<Array> actual = traced.as(expected.shape);
  if (!actual) {
    const bool may_be_damaged =
        traced.tensor.printed_digits() && traced.tensor.size() < expected.size();
    return fmt::format("it has the wrong size: {} where {} ({} values) is expected.{}",
                       shape_text(traced.tensor.shape()), shape_text(expected.shape),
                       expected.size(),
                       may_be_damaged ? " If the log has lost lines, capture it again." : "");
  }
  const Node& node = graph_.nodes[id];
  const Array tolerance = tolerance_of(outcome.bound, *actual, Storage(traced.tensor));
  std::string text = describe_pattern(channels_first(expected, node), channels_first(*actual, node),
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

std::string Explainer::summary(const Hypothesis& hypothesis) const {
  std::string text;
  for (const Cause cause : causes_of(hypothesis)) {
    std::vector<std::string> layers;
    for (const Edit& edit : hypothesis) {
      if (edit.mistake->cause == cause) layers.push_back(name(edit.node));
    }
    text +=
        fmt::format("{}{} in {}", text.empty() ? "" : " with ", name_of(cause), listed(layers, 1));
  }
  return text;
}

std::string Explainer::what_to_dump(const Segment& segment) const {
  constexpr size_t kMost = 4;
  std::map<NodeId, NodeId> last_reader;
  for (const NodeId id : segment) {
    for (const NodeId input : graph_.nodes[id].inputs) last_reader[input] = id;
  }
  std::vector<std::string> all, cuts;
  NodeId reach = 0;
  for (const NodeId id : std::span(segment).first(segment.size() - 1)) {
    if (std::holds_alternative<Constant>(graph_.nodes[id].op)) continue;
    if (fused_into_[id] < 0) all.push_back(name(id));
    if (fused_into_[id] < 0 && reach <= id) cuts.push_back(name(id));
    reach = std::max(reach, last_reader[id]);
  }
  const std::vector<std::string>& from = cuts.size() >= kMost ? cuts : all;
  std::vector<std::string> chosen;
  const size_t count = std::min(kMost, from.size());
  for (size_t i = 0; i < count; ++i) chosen.push_back(from[i * from.size() / count]);
  return chosen.empty() ? "" : fmt::format("Dump {} as well.", listed(chosen));
}

Finding& Explainer::add(NodeId id, Cause cause, std::string message) {
  if (cause == Cause::kBiasWrong && replay_.format().has_fitted_steps) {
    message += fmt::format(
        " The steps of its integers were fitted, so a wrong shift in an earlier layer could look "
        "the same; {} states them.",
        option::kMap);
  }
  return findings_.emplace(id, Finding{name(id), name_of(cause), std::move(message)})->second;
}

bool Explainer::is_one_layer(const Segment& segment) const {
  const auto is_inner = [&](NodeId id) {
    return fused_into_[id] >= 0 || std::holds_alternative<Constant>(graph_.nodes[id].op);
  };
  return std::all_of(segment.begin(), segment.end() - 1, is_inner);
}

void Explainer::describe(NodeId id, const Traced& traced, const Outcome& outcome,
                         const std::string& advice) {
  add(id, Cause::kUnknown, pattern_text(id, traced, outcome) + advice);
}

std::vector<Finding> Explainer::findings() const {
  std::vector<Finding> all;
  for (const auto& entry : findings_) all.push_back(entry.second);
  return all;
}

}  // namespace refcnn::verify

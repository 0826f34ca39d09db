#include "verify/verify.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "reference/reference.hpp"
#include "verify/judge.hpp"
#include "verify/port_weights.hpp"

namespace refcnn::verify {
namespace {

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
  judge_layers(graph, inputs, trace, {.start = Start::kInputs}, summed);
  if (summed.findings.empty()) return;
  const NodeId id = *LayerNames(graph).find(summed.findings[0].layer);
  judge_layers(graph, inputs, {*trace.find(id)}, {search}, alone);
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
  const bool has_printed_weights =
      judge_layers(rounded ? *rounded : graph, inputs, aligned, {search, matched.format}, report);
  for (MissingOutput& doubt : matched.doubts) {
    if (std::ranges::count(report.missing, doubt.layer, &MissingOutput::layer) == 0)
      report.missing.push_back(std::move(doubt));
  }
  if (matched.format.is_fixed()) {
    report.format = format_text(matched.format);
    report.notes.push_back(format_note(graph, inputs, aligned, matched.format));
  } else if (report.findings.empty() && !has_printed_weights) {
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
      judge_layers(graph, given, {{output.node, {outputs[i], node, has_source_orders(graph)}}}, {},
                   own);
    }
    report.fast_path.push_back(
        {output.name, own.findings.empty(), error, own.layers[0].error_over_bound});
    if (own.findings.empty()) continue;
    report.findings.push_back(
        {graph.nodes[output.node].name, name_of(Cause::kUnknown),
         "refcnn's own fast back end disagrees with its reference, which is a fault in refcnn and "
         "not in the port: " +
             own.findings[0].message});
  }
}

}  // namespace refcnn::verify

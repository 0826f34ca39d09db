#include "tasks/score_kind.hpp"

#include <algorithm>

namespace refcnn {
namespace {

using enum ScoreKind;

template <class... Ops>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

bool only_moves(const Op& op) {
  return is_one_of<Reshape, Permute, Slice, IndexSelect, Repeat, Concat>(op) ||
         op_name(op) == "identity" || op_name(op) == "cast";
}

/// Whether it gives probabilities when it reads them.
bool keeps_probabilities(const Op& op) {
  if (const auto* unary = std::get_if<Unary>(&op)) {
    return unary->kind == Unary::kRelu || unary->kind == Unary::kClamp ||
           unary->kind == Unary::kSqrt;
  }
  return only_moves(op) || is_one_of<Pool, AdaptivePool, Resize, Reduce, Pad, Binary, MatMul>(op);
}

ScoreKind score_kind_of(const Op& op, const std::vector<ScoreKind>& inputs) {
  const auto all = [&](ScoreKind kind) {
    return !inputs.empty() && std::ranges::count(inputs, kind) == std::ssize(inputs);
  };
  const std::string_view name = op_name(op);
  if (const auto* constant = std::get_if<Constant>(&op)) {
    const std::vector<double> values = constant->value.tensor.to_vector<double>();
    return std::ranges::all_of(values, [](double x) { return x >= 0; }) ? kWeights : kLogits;
  }
  if (const auto* table = std::get_if<Lookup>(&op); table != nullptr && table->requantize) {
    // A quantized sigmoid is known by its results' range, which is 0 to 1.
    const Requantization& output = *table->requantize;
    const Quantization unit{1.0F / 256, std::int32_t(integer_range(output.dtype).first)};
    return output.quantization == unit ? kProbabilities : kLogits;
  }
  if (name == "softmax" || name == "sigmoid" || name == "hardsigmoid") return kProbabilities;
  if (name == "log_softmax" || (name == "log" && all(kProbabilities))) return kLogProbabilities;
  if (all(kLogProbabilities) && name == "exp") return kProbabilities;
  if (all(kLogProbabilities) && only_moves(op)) return kLogProbabilities;
  if (name == "exp") return kExponentials;
  const auto is_positive = [](ScoreKind kind) { return kind == kExponentials || kind == kWeights; };
  if (std::ranges::count(inputs, kExponentials) > 0 && std::ranges::all_of(inputs, is_positive)) {
    if ((name == "div" || name == "reciprocal") && inputs.back() == kExponentials) {
      return kProbabilities;
    }
    if (name == "add" || name == "sum" || only_moves(op)) return kExponentials;
  }
  const auto is_plain = [](ScoreKind kind) { return kind == kProbabilities || kind == kWeights; };
  if (!keeps_probabilities(op) || !std::ranges::all_of(inputs, is_plain)) return kLogits;
  return all(kWeights) ? kWeights : kProbabilities;
}

}  // namespace

std::vector<ScoreKind> score_kinds(const Graph& graph) {
  std::vector<ScoreKind> kinds;
  for (const Node& node : graph.nodes) {
    std::vector<ScoreKind> inputs;
    for (const NodeId input : node.inputs) inputs.push_back(kinds[input]);
    // A selection's first input is its condition.
    if (op_name(node.op) == "where") {
      kinds.push_back(score_kind_of(Concat{}, {inputs.begin() + 1, inputs.end()}));
    } else {
      kinds.push_back(score_kind_of(node.op, inputs));
    }
  }
  return kinds;
}

}  // namespace refcnn

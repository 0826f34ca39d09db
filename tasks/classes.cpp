#include "tasks/classes.hpp"

#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "tasks/task_output.hpp"

namespace refcnn {
namespace {

/// What float32's rounding may add to a probability or take from their sum.
constexpr double kProbabilitySlack = 1e-4;

/// The layer that made the values which `node` only rearranges, joins or squashes.
const Node& origin_of(const Graph& graph, const Node& last) {
  for (const Node* node = &last;;) {
    const bool passes_on =
        traits_of(node->op).role != Role::kCombines || std::holds_alternative<Softmax>(node->op);
    const auto carries_the_values = [&](NodeId id) {
      const Node& input = graph.nodes[id];
      return !std::holds_alternative<Constant>(input.op) &&
             (std::holds_alternative<Concat>(node->op) ||
              element_count(input.shape) == element_count(node->shape));
    };
    const auto input = std::ranges::find_if(node->inputs, carries_the_values);
    if (!passes_on || input == node->inputs.end()) return *node;
    node = &graph.nodes[*input];
  }
}

/// Whether the values are one for each place, as a detector's scores for its anchors are.
bool goes_by_place(const Graph& graph, const Node& node) {
  const Node& origin = origin_of(graph, node);
  const auto rank = std::ssize(origin.shape);
  if (traits_of(origin.op).channels_first) return element_count(origin.shape, 2, rank) > 1;
  // A dense layer makes its last axis, so any other comes from its input.
  if (traits_of(origin.op).multiplies) return element_count(origin.shape, 1, rank - 1) > 1;
  return node.shape.size() == 3 && rank == 3 && !std::holds_alternative<Reduce>(origin.op) &&
         !std::holds_alternative<Slice>(origin.op);
}

}  // namespace

int64_t class_count(const Network& network, const Graph& graph, size_t output, const Shape& shape) {
  const auto& [name, id] = graph.outputs[output];
  const Node& node = graph.nodes[id];
  const bool holds_scores = node.element.is_real() || node.element.quantization;
  if (!holds_scores || shape.size() < 2 || network.task.kind) return 0;
  const int64_t classes = shape[node.channel_axis.value_or(1)];
  if (classes < 2 || element_count(shape) != shape[0] * classes) return 0;
  if (classes == std::ssize(network.labels)) return classes;
  return std::ranges::count(network.features, name) > 0 || goes_by_place(graph, node) ? 0 : classes;
}

void require_fitting_labels(const Network& network, const Graph& graph,
                            const std::vector<Shape>& shapes) {
  if (network.labels.empty() || network.task.kind) return;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Node& node = graph.nodes[graph.outputs[i].node];
    // The values of an integer output may be the classes themselves.
    if (!node.element.is_real() && !node.element.quantization) return;
    if (shapes[i].size() > 1 &&
        shapes[i][node.channel_axis.value_or(1)] == std::ssize(network.labels))
      return;
  }
  fail("there are {} labels, but the model's output is {}", network.labels.size(),
       shape_text(shapes[0]));
}

void require_fit_to_ship(const Network& network) {
  const Graph graph = sample_graph(network);
  std::vector<Shape> shapes;
  for (const GraphOutput& output : graph.outputs) shapes.push_back(graph.nodes[output.node].shape);
  require_fitting_labels(network, graph, shapes);
  require_fitting_task(network, graph);
}

std::vector<double> probabilities_of(std::span<const double> scores, ScoreKind kind) {
  const auto [least, most] = std::ranges::minmax(scores);
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  // This also knows a softmax that is spelled out in other layers.
  const bool is_distribution = least >= 0 && std::abs(sum - 1) < kProbabilitySlack;
  const bool already =
      is_distribution || (kind == ScoreKind::kProbabilities && least > -kProbabilitySlack);
  std::vector<double> shares(scores.begin(), scores.end());
  if (already && most < 1 + kProbabilitySlack) return shares;
  const bool logarithms = kind == ScoreKind::kLogProbabilities;
  for (double& share : shares) {
    if (!already) share = std::exp(logarithms ? share : share - most);
  }
  if (logarithms) return shares;
  // A softmax; or probabilities that were added up, or scaled to percentages.
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= total;
  return shares;
}

}  // namespace refcnn

#include "fast/choose.hpp"

#include <algorithm>

#include "fast/tune.hpp"

namespace refcnn::fast {
namespace {

// Floats of weights that a core reads from memory in one cycle, while it computes.
constexpr double kStreamRate = 2.5;
// Winograd's weights are larger than the file's. In all they may add as many floats as the model
// has, and this many more.
constexpr int64_t kGrowthAllowance = 3'000'000;

bool winograd_applies(const Node& node, const Conv& conv) {
  const Shape ones = {1, 1};
  const Shape& weight = conv.weight.tensor.shape();
  return node.shape.size() == 4 && weight[2] == 3 && weight[3] == 3 && conv.groups == 1 &&
         conv.stride == ones && conv.dilation == ones;
}

struct Estimate {
  double cycles;
  int64_t weights;
};

Estimate estimate(const Node& node, ConvAlgorithm algorithm, int64_t lanes) {
  const int64_t inputs = std::get<Conv>(node.op).weight.tensor.shape()[1];
  const int64_t output_vectors = ceil_div(node.shape[1], lanes);
  const bool direct = algorithm == ConvAlgorithm::kDirect;
  const int64_t m = direct ? 1 : algorithm == ConvAlgorithm::kWinograd2 ? 2 : 4;
  const int64_t planes = (m + 2) * (m + 2);
  const int64_t tiles = node.shape[0] * ceil_div(node.shape[2], m) * ceil_div(node.shape[3], m);
  const int64_t weights = planes * inputs * output_vectors * lanes;
  // Two multiply-adds in a cycle. Each transformed vector costs about as much as a few dozen.
  const double multiplying = double(tiles) * double(weights) / double(2 * lanes);
  const double moving = direct ? 0
                               : double(TUNE(wmove, 30)) / 10 * double(tiles * planes) *
                                     double(ceil_div(inputs, lanes) + output_vectors);
  return {std::max(multiplying, double(weights) / (TUNE(rate, 25) / 10.0)) + moving, weights};
}

}  // namespace

std::map<NodeId, ConvAlgorithm> choose_algorithms(const Graph& graph, const Kernels& kernels,
                                                  std::optional<ConvAlgorithm> forced) {
  std::map<NodeId, ConvAlgorithm> chosen;
  std::vector<NodeId> candidates;
  int64_t room = kGrowthAllowance;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    room += parameters_of(node);
    if (const auto* conv = std::get_if<Conv>(&node.op)) {
      chosen[id] = ConvAlgorithm::kDirect;
      if (winograd_applies(node, *conv)) candidates.push_back(id);
    }
  }
  // The largest maps gain the most for each weight, so they have the first claim on the room.
  const auto pixels = [&](NodeId id) { return element_count(graph.nodes[id].shape, 2, 4); };
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](NodeId a, NodeId b) { return pixels(a) > pixels(b); });
  for (const NodeId id : candidates) {
    const Estimate direct = estimate(graph.nodes[id], ConvAlgorithm::kDirect, kernels.lanes);
    Estimate best = direct;
    for (const ConvAlgorithm algorithm : {ConvAlgorithm::kWinograd2, ConvAlgorithm::kWinograd4}) {
      const Estimate cost = estimate(graph.nodes[id], algorithm, kernels.lanes);
      // A close call goes to the simpler way, which is more accurate and smaller.
      if (cost.cycles < 0.9 * best.cycles && cost.weights - direct.weights <= room) {
        best = cost;
        chosen[id] = algorithm;
      }
    }
    room -= best.weights - direct.weights;
    if (forced) chosen[id] = *forced;
  }
  return chosen;
}

}  // namespace refcnn::fast

#include "fast/choose.hpp"

#include <algorithm>

#include "fast/steps/planar.hpp"
#include "fast/steps/winograd.hpp"

namespace refcnn::fast {
namespace {

// Floats of weights that a core reads from memory in one cycle, while it computes.
// Those of a layer that is too large for the last-level cache come at half the rate.
double stream_rate(int64_t weights) { return weights < 5'000'000 ? 2.5 : 1.25; }
// For each vector that goes into or comes out of Winograd's products.
constexpr double kTransformCycles = 3;
// Winograd's weights are larger than the file's. In all they may add as many floats as the model
// has, and this many more.
constexpr int64_t kGrowthAllowance = 3'000'000;

int64_t tiles_of(const Node& node, int64_t m) {
  return ceil_div(node.shape[2], m) * ceil_div(node.shape[3], m);
}

bool applies(const Node& node, ConvAlgorithm algorithm) {
  if (algorithm == ConvAlgorithm::kDirect) return true;
  const auto& conv = std::get<Conv>(node.op);
  const Shape ones = {1, 1};
  const bool halves = conv.stride == Shape{2, 2} && algorithm == ConvAlgorithm::kWinograd2;
  const Shape& weight = conv.weight.tensor.shape();
  return node.shape.size() == 4 && weight[2] == 3 && weight[3] == 3 && conv.groups == 1 &&
         (conv.stride == ones || halves) && conv.dilation == ones &&
         (algorithm != ConvAlgorithm::kWinogradFewTiles ||
          tiles_of(node, 4) <= WinogradFewTiles::kTiles);
}

struct Estimate {
  double cycles;
  int64_t weights;
};

Estimate estimate(const Node& node, ConvAlgorithm algorithm, const Kernels& kernels) {
  const auto& conv = std::get<Conv>(node.op);
  const int64_t inputs = conv.weight.tensor.shape()[1];
  const int64_t output_vectors = ceil_div(node.shape[1], kernels.lanes);
  const bool direct = algorithm == ConvAlgorithm::kDirect;
  const bool few_tiles = algorithm == ConvAlgorithm::kWinogradFewTiles;
  const WinogradForm form = direct ? WinogradForm{1, 1} : winograd_form(conv, algorithm);
  const int64_t planes = form.planes(), tiles = tiles_of(node, form.m);
  const int64_t products = planes * tiles;
  const int64_t weights = (few_tiles ? 9 : planes) * inputs * output_vectors * kernels.lanes;
  // A core does two multiply-adds in a cycle. The few-tiles kernel always has 144, and about 90
  // more for the weights; its 24 sums need 32 registers.
  const int64_t operations = !few_tiles ? products : kernels.registers >= 32 ? 234 : 500;
  const double multiplying = double(operations * inputs * output_vectors) / 2;
  const int64_t transformed =
      direct ? 0
             : products * ceil_div(inputs, kernels.lanes) + form.sums() * tiles * output_vectors;
  const double cycles = std::max(multiplying, double(weights) / stream_rate(weights)) +
                        kTransformCycles * double(transformed);
  return {cycles, weights};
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
    if (std::holds_alternative<Conv>(node.op) && node.element.is_real()) {
      const bool is_planar = forced.value_or(ConvAlgorithm::kPlanar) == ConvAlgorithm::kPlanar &&
                             suits_planes(node, kernels);
      chosen[id] = is_planar ? ConvAlgorithm::kPlanar : ConvAlgorithm::kDirect;
      if (!is_planar && applies(node, ConvAlgorithm::kWinograd2)) candidates.push_back(id);
    }
  }
  // The largest maps gain the most for each weight, so they have the first claim on the room.
  const auto pixels = [&](NodeId id) { return element_count(graph.nodes[id].shape, 2, 4); };
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](NodeId a, NodeId b) { return pixels(a) > pixels(b); });
  // In order of the room that they take: the first step of growth gains more than the second.
  for (const ConvAlgorithm algorithm :
       {ConvAlgorithm::kWinogradFewTiles, ConvAlgorithm::kWinograd2, ConvAlgorithm::kWinograd4}) {
    for (const NodeId id : candidates) {
      if (!applies(graph.nodes[id], algorithm)) continue;
      const Estimate current = estimate(graph.nodes[id], chosen[id], kernels);
      const Estimate cost = estimate(graph.nodes[id], algorithm, kernels);
      const int64_t growth = cost.weights - current.weights;
      // A close call goes to the smaller weights.
      if (forced ? algorithm == *forced : cost.cycles < 0.9 * current.cycles && growth <= room) {
        chosen[id] = algorithm;
        room -= growth;
      }
    }
  }
  return chosen;
}

}  // namespace refcnn::fast

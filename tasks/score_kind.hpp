// Telling from a graph whether it has already made probabilities of its scores.
#pragma once

#include "graph/graph.hpp"

namespace refcnn {

enum class ScoreKind {
  kLogits,
  /// From a softmax or a sigmoid, perhaps moved, averaged, weighted or multiplied since.
  kProbabilities,
  kLogProbabilities,
  /// Exponentials and their sums, by which a softmax or a sigmoid that is spelled out divides.
  kExponentials,
  /// A constant with nothing negative in it, which may weigh probabilities.
  kWeights,
};

/// One for each node.
std::vector<ScoreKind> score_kinds(const Graph& graph);

}  // namespace refcnn

// From a folded graph and a recipe to the graph that computes in integers.
#pragma once

#include "quantizer/recipe.hpp"

namespace refcnn::quantizer {

struct IntegerGraph {
  Graph graph;
  /// For each node, the node of the folded graph whose value it stands for.
  std::vector<NodeId> origins;
};

/// A layer that takes in a ReLU or another clamp takes its name too.
IntegerGraph integer_graph(const Graph& folded, const Recipe& recipe);

}  // namespace refcnn::quantizer

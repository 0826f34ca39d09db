// What the tests of models share.
#pragma once

#include "core/bytes.hpp"
#include "models/network.hpp"
#include "reference/reference.hpp"
#include "support/support.hpp"

namespace refcnn::test {

inline std::vector<Tensor> run(const Network& network, const Tensor& input) {
  return run_reference(build_graph(network, {input.shape()}), {input});
}

/// Separated by spaces.
inline std::string layer_names(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += (names.empty() ? "" : " ") + node.name;
  return names;
}

}  // namespace refcnn::test

// Folding batch norm, and constants that go by channel, into the weights before them.
#pragma once

#include <map>

#include "graph/graph.hpp"

namespace refcnn::quantizer {

/// A weighted layer with what was folded into it. A batch norm that follows no such layer becomes a
/// depthwise convolution.
struct FoldedLayer {
  /// The name of its first layer, which starts the keys of its weights.
  std::string head;
  /// What was folded in. Where another input size gives other numbers, the weights do not suit it.
  std::vector<double> scale, shift;
  /// Float32. The bias is never absent.
  Tensor weight, bias;
};

/// By the name of each one's last layer, which it takes.
using Folding = std::map<std::string, FoldedLayer>;

Folding fold_weights(const Graph& source);

/// `source`, at any input size, simplified and with these weights.
Graph folded_graph(const Graph& source, const Folding& folding, const Limits& limits);

}  // namespace refcnn::quantizer

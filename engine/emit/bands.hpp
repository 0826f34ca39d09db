// Chooses the quantized layers that run in turns, a row at a time, so that the maps between them
// never exist whole.
#pragma once

#include "passes/fuse.hpp"

namespace refcnn::emit {

/// A layer that makes row r of its map at step `delay + r * period` of its band's loop.
struct BandedLayer {
  NodeId id;
  int64_t delay, period;
  /// How many of its latest rows are kept: all, if anything reads them after the band.
  int64_t rows_held;
};

/// Layers that follow each other.
using Band = std::vector<BandedLayer>;

/// The fewest layers in bands that bring the peak of memory near its least, by their first layers.
std::map<NodeId, Band> plan_bands(const Graph& graph, const std::vector<FusedLayer>& layers);

}  // namespace refcnn::emit

// Which source pixels make each pixel of a resized axis.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace refcnn {

/// Each output is a weighted sum of `count` consecutive pixels. Zeros make up that number, so that
/// the kernels' loops all have one length.
template <class Weight>
struct ResizeTaps {
  ResizeTaps(std::int64_t source_length, std::int64_t most)
      : length(source_length), count(std::min(most, source_length)) {}

  /// Adds an output that reads no pixel before `from`.
  void start(std::int64_t from) {
    first.push_back(std::clamp<std::int64_t>(from, 0, length - count));
    weights.resize(weights.size() + count);
  }
  /// To the last output. A pixel beyond an edge stands for the one at the edge.
  void add(std::int64_t pixel, Weight weight) {
    const std::int64_t tap = std::clamp<std::int64_t>(pixel, 0, length - 1) - first.back();
    weights[weights.size() - count + tap] += weight;
  }

  std::int64_t outputs() const { return std::ssize(first); }
  /// How many pixels lie between the first and the last that any output reads.
  std::int64_t span() const { return first.back() + count - first.front(); }

  std::int64_t length;
  std::int64_t count;
  std::vector<std::int64_t> first;
  std::vector<Weight> weights;
};

}  // namespace refcnn

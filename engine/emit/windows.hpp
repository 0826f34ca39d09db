// How the windows of a quantized convolution, dense layer or pool lie on its input.
#pragma once

#include <array>
#include <optional>

#include "graph/graph.hpp"

namespace refcnn::emit {

/// As in c/geometry.h.
struct Slide {
  int64_t inputs = 1, outputs = 1, kernel = 1, stride = 1, dilation = 1, padding = 0;

  /// Bounds on the places that output `i` reads, for a kernel that moves forward.
  int64_t first(int64_t i) const;
  int64_t last(int64_t i) const;
};

/// Channels are innermost. A dense layer is a convolution along one row of its input's rows.
struct Windows {
  enum Kind { kForward, kTransposed, kAdaptive };
  Kind kind = kForward;
  int64_t samples = 1, channels = 1, output_channels = 1;
  /// As many as the channels in a pool.
  int64_t groups = 1;
  bool is_unsigned = false, is_pool = false;
  Slide depth, height, width;

  int64_t output_rows() const { return samples * depth.outputs * height.outputs; }
  int64_t input_rows() const { return samples * depth.inputs * height.inputs; }
  /// How many input rows one output row reads.
  int64_t lines() const { return depth.kernel * height.kernel; }
  int64_t taps() const { return lines() * width.kernel; }
  /// Whether the kernel of c/depthwise.c takes it.
  bool is_depthwise() const;
};

/// Empty for any other layer.
std::optional<Windows> windows_of(const Graph& graph, const Node& node);

/// How many bytes before its input the output must start, for no pixel to be written over before
/// it has been read. Empty where the kernel reads its input more than once.
std::optional<int64_t> overlap_lead(const Windows& windows);

}  // namespace refcnn::emit

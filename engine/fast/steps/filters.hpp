// A dense layer's weights, and how they are cut into panels for the GEMM kernel.
#pragma once

#include <span>

#include "fast/kernels/kernels.hpp"

namespace refcnn::fast {

/// Output channels that the kernel computes together, and the input channels that they read.
struct Panel {
  int64_t first_output;
  int vectors;
  int64_t first_input, inputs;
};

struct Filters {
  /// [outputs][inputs of one group][taps].
  std::span<const float> weights;
  int64_t outputs, group_inputs, taps, groups;
  /// Folded into each output's weights as they are packed.
  std::span<const double> scale;

  /// Small groups share a panel, with zeros where an output does not read an input.
  std::vector<Panel> panels(const Kernels& kernels) const;
  /// Writes [taps][panel.inputs][panel.vectors * lanes].
  void pack(const Panel& panel, int64_t lanes, float* packed) const;
};

}  // namespace refcnn::fast

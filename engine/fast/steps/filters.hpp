// A dense layer's weights, and how they are cut into panels for the GEMM kernel.
#pragma once

#include <span>

#include "core/bytes.hpp"
#include "fast/kernels/kernels.hpp"

namespace refcnn::fast {

/// Output channels that the kernel computes together, and the input channels that they read.
struct Panel {
  int64_t first_output;
  int vectors;
  int64_t first_input, inputs;
};

struct Filters {
  /// Float32 [outputs][inputs of one group][taps]. A file often stores them unaligned, and asking
  /// the tensor for floats would then keep an aligned copy of it for good.
  std::span<const std::byte> weights;
  int64_t outputs, group_inputs, taps, groups;
  /// Folded into each output's weights as they are packed.
  std::span<const double> scale;

  double weight(int64_t index) const {
    return load_unaligned<float>(&weights[index * sizeof(float)]);
  }

  /// Small groups share a panel, with zeros where an output does not read an input.
  std::vector<Panel> panels(const Kernels& kernels) const;
  /// Writes [taps][panel.inputs][panel.vectors * lanes].
  void pack(const Panel& panel, int64_t lanes, float* packed) const;
};

}  // namespace refcnn::fast

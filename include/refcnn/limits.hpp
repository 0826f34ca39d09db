#pragma once

#include <cstdint>

namespace refcnn {

/// Input beyond these is refused before memory is set aside for it.
struct Limits {
  /// Axes of one tensor.
  std::int64_t max_rank = 32;
  /// Containers inside each other. Real Torch7 graphs reach 107.
  std::int64_t max_nesting = 400;
  /// Tensors and metadata entries of one file, and layers of one model.
  std::int64_t max_keys = 1'000'000;
  /// Pixels of one picture, before or after it is resized.
  std::int64_t max_pixels = 1 << 28;
  /// A file may grow to `max_expansion` times its size plus `expansion_allowance` bytes through
  /// compression, strides of 0 and shared references.
  std::int64_t max_expansion = 100;
  std::int64_t expansion_allowance = 1 << 28;
  /// Elements in the output of one layer.
  std::int64_t max_layer_elements = 1 << 30;
};

}  // namespace refcnn

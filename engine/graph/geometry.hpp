// Which input positions an output position reads. Only indices and weights: no data is touched.
#pragma once

#include <vector>

#include "graph/ops.hpp"

namespace refcnn {

/// Stands for a position in constant padding.
constexpr int64_t kOutside = -1;

/// The position that `index`, which may lie beyond either end, reads on an axis of `size`.
int64_t padded_index(int64_t index, int64_t size, PadMode mode);

/// The padding of TensorFlow's SAME, and PyTorch's "same", for the spatial axes of `input`. An odd
/// amount puts the extra at the end, or at the start if `extra_first`. All lists are complete.
Shape same_padding(const Shape& input, const Shape& kernel, const Shape& stride,
                   const Shape& dilation, bool extra_first = false);

/// A convolution's `padding` as a layer of its own.
Pad pad_of(const Shape& padding, PadMode mode);

/// For each axis and each output position on it, the input position that is copied, or kOutside.
using IndexMaps = std::vector<Shape>;
IndexMaps index_maps(const Slice& op, const Shape& input);
IndexMaps index_maps(const IndexSelect& op, const Shape& input);
IndexMaps index_maps(const Pad& op, const Shape& input);
IndexMaps index_maps(const Repeat& op, const Shape& input);

/// The first position and the number of positions that a slice takes from an axis of `size`.
std::pair<int64_t, int64_t> slice_range(const Slice& op, int64_t size);

struct Tap {
  int64_t index;
  double weight;
};

/// For each output position on one axis, what it reads. The reference does without these tables,
/// so that it checks them. These ops are separable: an average is the
/// weighted sum of the taps and a maximum the largest tap, along one axis after another.
using Taps = std::vector<std::vector<Tap>>;
Taps axis_taps(const Resize& op, size_t axis, const Shape& input, const Shape& output);
Taps axis_taps(const Pool& op, size_t axis, const Shape& input, const Shape& output);
Taps axis_taps(const AdaptivePool& op, size_t axis, const Shape& input, const Shape& output);

/// Whether the taps only copy an axis of `size`.
bool is_identity(const Taps& taps, int64_t size);

}  // namespace refcnn

// What PyTorch and ONNX count as one operation, spelled in the graph's ops.
#pragma once

#include <array>
#include <string_view>

#include "graph/ops.hpp"

namespace refcnn {

/// To `shape`, in which 0 and -1 have Reshape's meanings.
inline Reshape reshape_to(Shape shape) { return {.shape = std::move(shape)}; }

/// A rearrangement: a reshape that splits axes, a permutation, and a reshape that joins them.
using Shuffle = std::array<Op, 3>;

/// Where the offsets within a block lie on the channel axis: PyTorch puts them last.
enum class BlockOrder { kOffsetsLast, kOffsetsFirst };

Shuffle pixel_shuffle(const Shape& input, int64_t factor, BlockOrder order);
Shuffle pixel_unshuffle(const Shape& input, int64_t factor, BlockOrder order);
Shuffle channel_shuffle(const Shape& input, int64_t groups);

/// The spatial sizes of a convolution's weight.
Shape kernel_of(const Weight& weight);

/// One value for each spatial axis of `input`, from a list that may hold one for all, or none
/// for 1.
Shape per_spatial_axis(const Shape& values, const Shape& input, std::string_view name);

/// same_padding() for lists as a file gives them.
Shape padding_for_same_size(const Shape& input, const Shape& kernel, const Shape& stride,
                            const Shape& dilation, bool extra_first = false);

/// A clamp, or the activation that is the same as it.
Unary clamp_between(double low, double high);

/// torch.nn.functional.interpolate, without its size.
Resize torch_resize(std::string_view mode, bool align_corners, bool antialias);

/// Where a scale factor leaves an axis its size, or doubles it, some of PyTorch's kernels go by the
/// sizes alone. This gives such an axis the factor that they then use.
void follow_torch_shortcuts(Resize& op, const Shape& input);

}  // namespace refcnn

// The steps that move elements.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Copies between any two layouts. With `maps`, picks positions of `from`, or `fill`.
void add_copy(ProgramBuilder& builder, const View& to, const View& from, IndexMaps maps = {},
              double fill = 0);

/// Copies `parts` to `to`, one after another along `axis`.
void add_concatenation(ProgramBuilder& builder, const View& to, const std::vector<View>& parts,
                       int64_t axis);

/// Collects channels that are too scattered to be copied piece by piece.
void add_channel_gather(ProgramBuilder& builder, const View& to, const Channels& from);

/// A copy of `from` with these positions, laid out as `from` is.
View gathered(ProgramBuilder& builder, const View& from, const IndexMaps& maps, double fill = 0);

/// `from` itself, or a copy, with the strides of a plain array.
View row_major(ProgramBuilder& builder, const View& from);

/// `from` with a convolution's `padding`; itself where there is none.
View padded(ProgramBuilder& builder, const View& from, const Shape& padding, PadMode mode);

/// Fills the padding around the value that lies in the middle of `whole`.
void add_border(ProgramBuilder& builder, const View& whole, const View& inside,
                const Shape& padding, PadMode mode);

}  // namespace refcnn::fast

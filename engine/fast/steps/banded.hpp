// A depthwise convolution or a max pool, with the convolutions around it, run in bands of rows.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// What passes between these layers stays in the cache, and is never stored whole. An inverted
/// residual block is all three.
struct Chain {
  /// A direct convolution that only `window` reads, or null.
  const FusedLayer* producer;
  const FusedLayer* window;
  /// A 1x1 convolution that is the only reader of `window`, or null.
  const FusedLayer* projection;
};

/// Whether the node is a Conv with one filter for each channel, over one or two spatial axes.
bool is_depthwise(const Node& node);

/// Whether the window's map is large enough to be cut into several bands.
bool has_bands(const Node& window);

void add_banded(ProgramBuilder& builder, const Chain& chain);

}  // namespace refcnn::fast

// A convolution with too few outputs to fill a vector, such as the last one of a network that makes
// pictures. Its vectors hold neighbouring pixels.
#pragma once

#include "fast/builder.hpp"
#include "fast/steps/filters.hpp"

namespace refcnn::fast {

/// Whether so many channels of maps of this size are computed faster in planes.
bool suits_planes(int64_t channels, const Shape& map, const Kernels& kernels);
/// Whether that is possible for the node, and faster than the GEMM kernel.
bool suits_planes(const Node& conv, const Kernels& kernels);

/// A convolution with a stride of 1, over row-major planes that have their padding.
struct PlanarProduct {
  View in;
  /// The size of the output's maps.
  Shape map;
  /// From a window's start to each of its taps in one plane.
  Offsets taps;
  Filters filters;
  std::vector<double> bias;
  /// Tells apart the products that one layer is made of.
  std::string form;
};

/// Returns the output. It has the layer's activation, unless a residual must come first.
View add_planar_product(ProgramBuilder& builder, const FusedLayer& layer,
                        const PlanarProduct& product);
/// Adds the layer's residual, if it has one, and completes it.
void complete_planar(ProgramBuilder& builder, const FusedLayer& layer, const View& out);

/// The node's value in row-major planes, with a convolution's padding.
View padded_planes(ProgramBuilder& builder, NodeId id, const Shape& padding, PadMode mode);

void add_planar_conv(ProgramBuilder& builder, const FusedLayer& layer);

}  // namespace refcnn::fast

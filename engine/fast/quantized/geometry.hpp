// Any quantized layer with weights as a plain convolution over a padded map, with channels last.
#pragma once

#include "fast/kernels/kernels.hpp"
#include "fast/view.hpp"
#include "graph/geometry.hpp"

namespace refcnn::fast {

struct Geometry {
  Geometry(const Linear& op, const Shape& in, const Shape& out);
  Geometry(const Conv& op, const Shape& in, const Shape& out);
  /// One phase, whose outputs have the shape `out`.
  Geometry(const ConvTranspose& op, const Shape& in, const Shape& out, const Shape& phase);

  /// The input's and the output's axis of channels.
  int64_t axis = 1;
  int64_t groups = 1, ins = 0, outs = 0;
  /// For each of the other axes: the input position at each of the map's, or kOutside.
  IndexMaps maps;
  Shape places, kernel, stride, dilation;
  /// Where each tap lies in one of the layer's kernels, and how large those are.
  Shape kernel_taps;
  int64_t kernel_size = 1;
  bool transposed = false;

  /// In elements of the map: from its start to each window, and from there to each tap.
  Offsets windows() const { return grid(places, stride); }
  Offsets taps() const { return grid(kernel, dilation); }
  /// The whole map, and a last segment that starts at its end.
  std::vector<Segment> segments(const View& in) const;

 private:
  void add_axis(int64_t in, int64_t out, int64_t size, int64_t step, int64_t spacing,
                int64_t before);
  Offsets grid(const Shape& sizes, const Shape& steps) const;
};

}  // namespace refcnn::fast

// Seeing a view of one or two spatial axes as images of rows and columns.
#pragma once

#include "fast/program.hpp"

namespace refcnn::fast {

/// Adds axes of size 1 after the channels, until it is N x C x H x W.
inline View as_images(View view) {
  while (view.rank() < 4) {
    view.shape.insert(view.shape.begin() + 2, 1);
    view.strides.insert(view.strides.begin() + 2, 0);
  }
  return view;
}

/// Of a Conv or a Pool over one or two axes. `kernel` ends with their sizes.
template <class WindowOp>
Window window_of(const WindowOp& op, const Shape& kernel) {
  const bool flat = op.stride.size() == 1;
  return {.height = flat ? 1 : kernel[kernel.size() - 2],
          .width = kernel.back(),
          .stride_y = flat ? 1 : op.stride[0],
          .stride_x = op.stride.back(),
          .dilation_y = flat ? 1 : op.dilation[0],
          .dilation_x = op.dilation.back()};
}

/// One image of a view from as_images(), from `channel` on.
template <class Float>
Pixels<Float> image_of(const Context& context, const View& images, int64_t n, int64_t channel = 0) {
  return {context.at(images) + n * images.strides[0] + channel, images.strides[2],
          images.strides[3]};
}

}  // namespace refcnn::fast

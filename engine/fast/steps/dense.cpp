#include "fast/steps/dense.hpp"

#include <algorithm>
#include <utility>

#include "fast/steps/copy.hpp"

namespace refcnn::fast {

Filters filters_of(const Op& op, const FusedLayer& layer, Tensor& storage) {
  const auto* conv = std::get_if<Conv>(&op);
  storage =
      (conv != nullptr ? conv->weight : std::get<Linear>(op).weight).tensor.cast(DType::kFloat32);
  const Shape& shape = storage.shape();
  return {.weights = storage.bytes(),
          .outputs = shape[0],
          .group_inputs = shape[1],
          .taps = element_count(shape, 2, storage.rank()),
          .groups = conv != nullptr ? conv->groups : 1,
          .scale = layer.scale};
}

Product conv_product(ProgramBuilder& builder, const FusedLayer& layer, Channels input) {
  const Node& node = builder.node(layer.head);
  const auto& conv = std::get<Conv>(node.op);
  View windows = input.view;
  View taps = input.view;
  for (int64_t axis = 2; axis < windows.rank(); ++axis) {
    const int64_t kernel = conv.weight.tensor.shape()[axis];
    const int64_t travel = windows.shape[axis] - 1 - (kernel - 1) * conv.dilation[axis - 2];
    windows = windows.sliced(axis, 0, travel / conv.stride[axis - 2] + 1, conv.stride[axis - 2]);
    taps = taps.sliced(axis, 0, kernel, conv.dilation[axis - 2]);
  }
  Tensor storage;
  return {builder,
          {std::move(input), windows.offsets(other_axes(windows.rank(), {1})),
           taps.offsets(axis_range(2, taps.rank()))},
          filters_of(node.op, layer, storage),
          layer};
}

Product conv_product(ProgramBuilder& builder, const FusedLayer& layer, NodeId input) {
  const auto& conv = std::get<Conv>(builder.node(layer.head).op);
  if (std::count(conv.padding.begin(), conv.padding.end(), 0) == std::ssize(conv.padding)) {
    return conv_product(builder, layer, builder.channels(input));
  }
  const View view = padded(builder, builder.view(input), conv.padding, conv.padding_mode);
  return conv_product(builder, layer, builder.channels(view));
}

Destination destination_of(ProgramBuilder& builder, const FusedLayer& layer) {
  const int64_t axis = channel_axis(builder.node(layer.head));
  std::optional<View> residual;
  if (layer.residual) residual = builder.pixels(*layer.residual, axis);
  return {builder.allocate_pixels_for(layer.last, axis), residual, axis};
}

void add_linear(ProgramBuilder& builder, const FusedLayer& layer) {
  const Node& node = builder.node(layer.head);
  const View in = builder.view(node.inputs[0]);
  const int64_t last = in.rank() - 1;
  const View features{in.buffer, in.offset, {1, in.shape[last]}, {0, in.strides[last]}};
  Tensor storage;
  Product product(builder, {builder.channels(features), in.offsets(axis_range(0, last)), {0}},
                  filters_of(node.op, layer, storage), layer);
  const Destination destination = destination_of(builder, layer);
  add_product(builder, std::move(product), destination, "gemm");
  builder.complete(layer.last, destination.out);
}

}  // namespace refcnn::fast

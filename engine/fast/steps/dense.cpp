#include "fast/steps/dense.hpp"

#include <algorithm>
#include <utility>

#include "fast/steps/copy.hpp"

namespace refcnn::fast {
namespace {

/// The input position that output position `phase + stride * q` reads through a tap is q + shift.
struct PhaseTap {
  int64_t tap, shift;
};

std::vector<PhaseTap> phase_taps(const ConvTranspose& op, int64_t axis, int64_t phase) {
  std::vector<PhaseTap> taps;
  for (int64_t tap = 0; tap < op.weight.tensor.shape()[axis + 2]; ++tap) {
    const int64_t distance = phase + op.padding[axis] - tap * op.dilation[axis];
    if (distance % op.stride[axis] == 0) taps.push_back({tap, distance / op.stride[axis]});
  }
  return taps;
}

/// The zeros around the input that let every phase read without a check.
Shape phase_padding(const ConvTranspose& op, const Shape& in, const Shape& out) {
  const auto axes = std::ssize(op.stride);
  Shape padding(2 * axes, 0);
  for (int64_t axis = 0; axis < axes; ++axis) {
    for (int64_t phase = 0; phase < std::min(op.stride[axis], out[axis + 2]); ++phase) {
      const int64_t count = ceil_div(out[axis + 2] - phase, op.stride[axis]);
      for (const PhaseTap& tap : phase_taps(op, axis, phase)) {
        padding[axis] = std::max(padding[axis], -tap.shift);
        padding[axis + axes] = std::max(padding[axis + axes], count + tap.shift - in[axis + 2]);
      }
    }
  }
  return padding;
}

/// From [in][out of one group][kernel] to [out][in of one group][the given taps].
std::vector<float> phase_weights(const ConvTranspose& op, std::span<const float> weights,
                                 const Shape& taps) {
  const Shape& shape = op.weight.tensor.shape();
  const int64_t group_inputs = shape[0] / op.groups;
  const int64_t kernel = element_count(shape, 2, std::ssize(shape));
  std::vector<float> result;
  for (int64_t output = 0; output < shape[1] * op.groups; ++output) {
    for (int64_t c = 0; c < group_inputs; ++c) {
      const int64_t input = output / shape[1] * group_inputs + c;
      for (const int64_t tap : taps) {
        result.push_back(weights[(input * shape[1] + output % shape[1]) * kernel + tap]);
      }
    }
  }
  return result;
}

}  // namespace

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

// The outputs at one offset within the stride form a phase, which is an ordinary convolution with
// some of the taps. Nothing is multiplied by the zeros that upsampling would insert.
void add_conv_transpose(ProgramBuilder& builder, const FusedLayer& layer) {
  const Node& node = builder.node(layer.head);
  const auto& op = std::get<ConvTranspose>(node.op);
  const std::vector<float> weights = op.weight.tensor.to_vector<float>();
  const View unpadded = builder.view(node.inputs[0]);
  const Shape padding = phase_padding(op, unpadded.shape, node.shape);
  const View in = padded(builder, unpadded, padding, PadMode::kConstant);
  const Destination whole = destination_of(builder, layer);

  Shape phases = op.stride;
  for (size_t axis = 0; axis < phases.size(); ++axis) {
    phases[axis] = std::min(phases[axis], node.shape[axis + 2]);
  }
  Shape phase(phases.size(), 0);
  do {
    View windows = in;
    View out = whole.out;
    std::optional<View> residual = whole.residual;
    Shape taps = {0};
    Offsets tap_offsets = {0};
    for (int64_t axis = 0; axis < std::ssize(phase); ++axis) {
      const int64_t count = ceil_div(node.shape[axis + 2] - phase[axis], op.stride[axis]);
      windows.shape[axis + 2] = count;
      out = out.sliced(axis + 2, phase[axis], count, op.stride[axis]);
      if (residual) residual = residual->sliced(axis + 2, phase[axis], count, op.stride[axis]);
      const Shape outer = std::exchange(taps, {});
      const Offsets outer_offsets = std::exchange(tap_offsets, {});
      for (size_t i = 0; i < outer.size(); ++i) {
        for (const PhaseTap& tap : phase_taps(op, axis, phase[axis])) {
          taps.push_back(outer[i] * op.weight.tensor.shape()[axis + 2] + tap.tap);
          tap_offsets.push_back(static_cast<std::int32_t>(
              outer_offsets[i] + (tap.shift + padding[axis]) * in.strides[axis + 2]));
        }
      }
    }
    const std::vector<float> values = phase_weights(op, weights, taps);
    Product product(
        builder, {builder.channels(in), windows.offsets(other_axes(in.rank(), {1})), tap_offsets},
        {.weights = std::as_bytes(std::span(values)),
         .outputs = node.shape[1],
         .group_inputs = in.shape[1] / op.groups,
         .taps = std::ssize(taps),
         .groups = op.groups,
         .scale = layer.scale},
        layer, "taps " + shape_text(taps));
    add_product(builder, std::move(product), {out, residual, 1}, "transposed conv phase");
  } while (next_index(phase, phases));
  builder.complete(layer.last, whole.out);
}

}  // namespace refcnn::fast

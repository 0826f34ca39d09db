#include "fast/steps/transposed.hpp"

#include <algorithm>
#include <utility>

#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/planar.hpp"

namespace refcnn::fast {
namespace {

/// The zeros around the input that let every phase read without a check.
Shape phase_padding(const ConvTranspose& op, const Shape& in, const Shape& out) {
  const auto axes = std::ssize(op.stride);
  Shape padding(2 * axes, 0);
  for (int64_t axis = 0; axis < axes; ++axis) {
    for (int64_t phase = 0; phase < std::min(op.stride[axis], out[axis + 2]); ++phase) {
      const int64_t count = ceil_div(out[axis + 2] - phase, op.stride[axis]);
      // A phase with no taps has windows too.
      padding[axis + axes] = std::max(padding[axis + axes], count - in[axis + 2]);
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

/// One phase over a padded input. The shapes have an entry for each spatial axis.
struct Phase {
  /// Its first output, and how many it has.
  Shape first, count;
  /// Where the window of its first output starts, and how far that reaches.
  Shape start, reach;
  /// Each tap's index in the kernel, and its offset from the window's start.
  Shape taps = {0};
  Offsets offsets = {0};

  Phase(const ConvTranspose& op, Shape index, const View& in, const Shape& padding,
        const Shape& out)
      : first(std::move(index)) {
    for (int64_t axis = 0; axis < std::ssize(first); ++axis) {
      const std::vector<PhaseTap> own = phase_taps(op, axis, first[axis]);
      const int64_t least = own.empty() ? -padding[axis] : own.back().shift;
      count.push_back(ceil_div(out[axis + 2] - first[axis], op.stride[axis]));
      start.push_back(least + padding[axis]);
      reach.push_back(own.empty() ? 0 : own.front().shift - least);
      const Shape outer = std::exchange(taps, {});
      const Offsets outer_offsets = std::exchange(offsets, {});
      for (size_t i = 0; i < outer.size(); ++i) {
        for (const PhaseTap& tap : own) {
          taps.push_back(outer[i] * op.weight.tensor.shape()[axis + 2] + tap.tap);
          offsets.push_back(
              std::int32_t(outer_offsets[i] + (tap.shift - least) * in.strides[axis + 2]));
        }
      }
    }
  }

  /// Its part of a value whose positions are those of the input.
  View windows_in(View in) const {
    for (size_t axis = 0; axis < first.size(); ++axis)
      in = in.sliced(int64_t(axis) + 2, start[axis], count[axis]);
    return in;
  }
};

void add_phases(ProgramBuilder& builder, const FusedLayer& layer, const Shape& padding) {
  const Node& node = builder.node(layer.head);
  const auto& op = std::get<ConvTranspose>(node.op);
  const std::vector<float> weights = op.weight.tensor.to_vector<float>();
  const View in = padded(builder, builder.view(node.inputs[0]), padding, PadMode::kConstant);
  const Destination whole = destination_of(builder, layer);
  for (const Shape& first : phases_of(op, node.shape)) {
    const Phase phase(op, first, in, padding, node.shape);
    const std::vector<float> values = phase_weights(op, weights, phase.taps);
    const View windows = phase.windows_in(in);
    Product product(
        builder,
        {builder.channels(windows), windows.offsets(other_axes(in.rank(), {1})), phase.offsets},
        {.weights = std::as_bytes(std::span(values)),
         .outputs = node.shape[1],
         .group_inputs = in.shape[1] / op.groups,
         .taps = std::ssize(phase.taps),
         .groups = op.groups,
         .scale = layer.scale},
        layer, "taps " + shape_text(phase.taps));
    std::optional<View> residual;
    if (whole.residual) residual = phase_in(*whole.residual, op, first);
    add_product(builder, std::move(product), {phase_in(whole.out, op, first), residual, 1},
                "transposed conv phase");
  }
  builder.complete(layer.last, whole.out);
}

/// Phases with windows of one shape are the outputs of one product, so each input is loaded for
/// several sums.
void add_planar_phases(ProgramBuilder& builder, const FusedLayer& layer, const Shape& padding) {
  const Node& node = builder.node(layer.head);
  const auto& op = std::get<ConvTranspose>(node.op);
  const int64_t channels = node.shape[1];
  const std::vector<float> weights = op.weight.tensor.to_vector<float>();
  const View in = padded_planes(builder, node.inputs[0], padding, PadMode::kConstant);
  // The caller may pass one buffer as the input and as the output.
  const View out = layer.residual || builder.is_external(in)
                       ? builder.allocate(node.shape, axis_range(0, in.rank()), false)
                       : builder.allocate_result(layer.last);
  std::map<std::pair<Shape, Offsets>, std::vector<Phase>> alike;
  for (const Shape& first : phases_of(op, node.shape)) {
    const Phase phase(op, first, in, padding, node.shape);
    alike[{phase.reach, phase.offsets}].push_back(phase);
  }
  for (const auto& [window, phases] : alike) {
    PlanarProduct product{.in = in, .taps = window.second, .form = "planar"};
    for (size_t axis = 0; axis < op.stride.size(); ++axis)
      product.map.push_back(in.shape[axis + 2] - window.first[axis]);
    std::vector<float> values;
    std::vector<double> scale;
    for (const Phase& phase : phases) {
      const std::vector<float> own = phase_weights(op, weights, phase.taps);
      values.insert(values.end(), own.begin(), own.end());
      scale.insert(scale.end(), layer.scale.begin(), layer.scale.end());
      product.bias.insert(product.bias.end(), layer.shift.begin(), layer.shift.end());
      product.form += " " + shape_text(phase.first);
    }
    product.filters = {
        .weights = std::as_bytes(std::span(values)), .outputs = std::ssize(scale), .scale = scale};
    const View planes = add_planar_product(builder, layer, product);
    for (int64_t i = 0; i < std::ssize(phases); ++i) {
      add_copy(builder, phase_in(out, op, phases[i].first),
               phases[i].windows_in(planes.sliced(1, i * channels, channels)));
    }
  }
  complete_planar(builder, layer, out);
}

}  // namespace

std::vector<PhaseTap> phase_taps(const ConvTranspose& op, int64_t axis, int64_t phase) {
  std::vector<PhaseTap> taps;
  for (int64_t tap = 0; tap < op.weight.tensor.shape()[axis + 2]; ++tap) {
    const int64_t distance = phase + op.padding[axis] - tap * op.dilation[axis];
    if (distance % op.stride[axis] == 0) taps.push_back({tap, distance / op.stride[axis]});
  }
  return taps;
}

std::vector<Shape> phases_of(const ConvTranspose& op, const Shape& out) {
  Shape sizes = op.stride, phase(sizes.size(), 0);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    sizes[axis] = std::min(sizes[axis], out[axis + 2]);
  std::vector<Shape> phases;
  do {
    phases.push_back(phase);
  } while (next_index(phase, sizes));
  return phases;
}

View phase_in(View out, const ConvTranspose& op, const Shape& phase) {
  for (int64_t axis = 0; axis < std::ssize(phase); ++axis) {
    const int64_t count = ceil_div(out.shape[axis + 2] - phase[axis], op.stride[axis]);
    out = out.sliced(axis + 2, phase[axis], count, op.stride[axis]);
  }
  return out;
}

void add_conv_transpose(ProgramBuilder& builder, const FusedLayer& layer) {
  const Node& node = builder.node(layer.head);
  const auto& op = std::get<ConvTranspose>(node.op);
  const Shape padding = phase_padding(op, builder.node(node.inputs[0]).shape, node.shape);
  Shape smallest_phase;
  for (size_t axis = 0; axis < op.stride.size(); ++axis)
    smallest_phase.push_back(node.shape[axis + 2] / op.stride[axis]);
  const bool is_planar =
      op.groups == 1 && suits_planes(node.shape[1], smallest_phase, builder.kernels());
  (is_planar ? add_planar_phases : add_phases)(builder, layer, padding);
}

}  // namespace refcnn::fast

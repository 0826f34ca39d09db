// A quantized convolution or dense layer takes two steps. The first widens the input to int16, less
// its zero point, in a map that has the padding in it. The second sums products over that map.
#include <algorithm>
#include <utility>

#include "fast/quantized/steps.hpp"

namespace refcnn::fast {
namespace {

/// Any of these layers as a plain convolution over the widened map.
struct Geometry {
  /// The input's and the output's axis of channels.
  int64_t axis = 1;
  int64_t groups = 1, ins = 0, outs = 0;
  /// For each of the other axes: the input position at each of the map's, or kOutside.
  IndexMaps maps;
  Shape kernel, stride, dilation;
  bool transposed = false;

  bool is_depthwise() const { return ins == 1 && outs == 1 && groups > 1; }
  /// Channels come in pairs.
  int64_t group_width() const { return is_depthwise() ? 1 : round_up(ins, 2); }

  void add_plain_axis(int64_t size) {
    maps.push_back(axis_range(0, size));
    for (Shape* list : {&kernel, &stride, &dilation}) list->push_back(1);
  }
};

Geometry geometry_of(const Linear& /*op*/, const Shape& in, const Shape& out) {
  Geometry geometry{.axis = std::ssize(in) - 1, .ins = in.back(), .outs = out.back()};
  for (int64_t axis = 0; axis < geometry.axis; ++axis) geometry.add_plain_axis(in[axis]);
  return geometry;
}

/// A transposed convolution is a plain one with its kernel reversed, over an input with gaps.
template <class ConvOp>
Geometry geometry_of(const ConvOp& op, const Shape& in, const Shape& out) {
  constexpr bool kTransposed = std::is_same_v<ConvOp, ConvTranspose>;
  Geometry geometry{.groups = op.groups,
                    .ins = in[1] / op.groups,
                    .outs = out[1] / op.groups,
                    .transposed = kTransposed};
  geometry.add_plain_axis(in[0]);
  for (size_t axis = 0; axis < op.stride.size(); ++axis) {
    const int64_t kernel = op.weight.tensor.shape()[axis + 2],
                  reach = (kernel - 1) * op.dilation[axis];
    const int64_t stride = kTransposed ? 1 : op.stride[axis],
                  gaps = kTransposed ? op.stride[axis] : 1;
    const int64_t before = kTransposed ? reach - op.padding[axis] : op.padding[axis];
    require_addressable((out[axis + 2] - 1) * stride + reach + 1);
    Shape& map = geometry.maps.emplace_back();
    for (int64_t i = -before; i <= (out[axis + 2] - 1) * stride + reach - before; ++i) {
      map.push_back(i >= 0 && i % gaps == 0 && i / gaps < in[axis + 2] ? i / gaps : kOutside);
    }
    geometry.kernel.push_back(kernel);
    geometry.stride.push_back(stride);
    geometry.dilation.push_back(op.dilation[axis]);
  }
  return geometry;
}

struct Widening {
  StoredView in;
  View map;
  /// For each pixel of the map, its offset in the input or kOutside.
  Offsets sources;
  /// Runs of channels that stay together, their length, and their spacing in the map.
  int64_t runs, length, spacing;

  Views reads() const { return {in.view}; }
  Views writes() const { return {map}; }

  void operator()(const Context& context) const {
    const int64_t width = map.shape.back();
    const Range pixels = context.share(std::ssize(sources));
    for (int64_t pixel = pixels.first; pixel < pixels.last; ++pixel) {
      std::int16_t* to = context.at<std::int16_t>(map) + pixel * width;
      if (sources[pixel] == kOutside || runs * length < width) std::fill_n(to, width, 0);
      for (int64_t run = 0; run < runs && sources[pixel] != kOutside; ++run) {
        context.kernels.quantized.widen(in.at(context, sources[pixel] + run * length),
                                        to + run * spacing, length);
      }
    }
  }
};

View add_widening(ProgramBuilder& builder, const StoredView& in, const Geometry& geometry) {
  Shape shape;
  for (const Shape& map : geometry.maps) shape.push_back(std::ssize(map));
  shape.push_back(geometry.is_depthwise() ? round_up(geometry.groups, builder.kernels().lanes)
                                          : geometry.groups * geometry.group_width());
  View map = builder.allocate(shape, axis_range(0, std::ssize(shape)), false, DType::kInt16);
  const Shape axes = other_axes(in.view.rank(), {geometry.axis});
  Offsets sources = {0};
  for (size_t i = 0; i < axes.size(); ++i) {
    for (const std::int32_t outer : std::exchange(sources, {})) {
      for (const int64_t index : geometry.maps[i]) {
        sources.push_back(std::int32_t(outer == kOutside || index == kOutside
                                           ? kOutside
                                           : outer + index * in.view.strides[axes[i]]));
      }
    }
  }
  const int64_t runs = geometry.group_width() == geometry.ins ? 1 : geometry.groups;
  builder.add(Widening{.in = in,
                       .map = map,
                       .sources = std::move(sources),
                       .runs = runs,
                       .length = geometry.groups * geometry.ins / runs,
                       .spacing = geometry.group_width()},
              {.kernel = "widen", .cycles = element_count(shape) / 4});
  return map;
}

/// Output channels that one call of the kernel computes.
struct ChannelPanel {
  int64_t first, channels;
  /// Where its inputs start in a pixel of the map, and its weights among all.
  int64_t input, weights;
};

struct QuantizedProduct {
  /// Enough tiles to pay for a call, and few enough that their windows stay in the cache.
  static constexpr int64_t kTilesInABlock = 8;

  View map, out;
  Offsets windows, taps, out_offsets;
  std::vector<ChannelPanel> panels;
  /// 0 for a depthwise layer.
  int64_t pairs;
  const std::int16_t* weights;
  std::vector<std::int32_t> bias;
  Multipliers multipliers;
  ByteOutput output;

  Views reads() const { return {map}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const QuantizedKernels& kernels = context.kernels.quantized;
    const int64_t block = kTilesInABlock * kernels.tile;
    const Range parts = context.share(ceil_div(std::ssize(windows), block) * std::ssize(panels));
    for (int64_t part = parts.first; part < parts.last; ++part) {
      const ChannelPanel& panel = panels[part % std::ssize(panels)];
      const int64_t first = part / std::ssize(panels) * block;
      (pairs == 0 ? kernels.depthwise
                  : kernels.product)({.in = context.at<std::int16_t>(map) + panel.input,
                                      .windows = &windows[first],
                                      .taps = taps.data(),
                                      .pixels = std::min(block, std::ssize(windows) - first),
                                      .tap_count = std::ssize(taps),
                                      .pairs = pairs,
                                      .weights = weights + panel.weights,
                                      .bias = &bias[panel.first],
                                      .channels = panel.channels,
                                      .rescaler = multipliers.from(panel.first),
                                      .output = output,
                                      .out = context.at<std::uint8_t>(out) + panel.first,
                                      .out_offsets = &out_offsets[first]});
    }
  }
};

/// The panels, and how many weights they have in all.
std::pair<std::vector<ChannelPanel>, int64_t> panels_of(const Geometry& geometry,
                                                        const Kernels& kernels) {
  const int64_t taps = element_count(geometry.kernel);
  if (geometry.is_depthwise())
    return {{{0, geometry.groups, 0, 0}}, taps * round_up(geometry.groups, kernels.lanes)};
  std::vector<ChannelPanel> panels;
  int64_t weights = 0;
  for (int64_t group = 0; group < geometry.groups; ++group) {
    for (int64_t first = 0; first < geometry.outs; first += kernels.quantized.panel) {
      const int64_t channels = std::min<int64_t>(kernels.quantized.panel, geometry.outs - first);
      panels.push_back(
          {group * geometry.outs + first, channels, group * geometry.group_width(), weights});
      weights += taps * geometry.group_width() * round_up(channels, kernels.lanes);
    }
  }
  return {panels, weights};
}

void pack_panel(const Tensor& weight, const Shape& zero_points, const Geometry& geometry,
                const ChannelPanel& panel, int64_t lanes, std::int16_t* to) {
  const std::span<const std::byte> bytes = weight.bytes();
  const int64_t taps = element_count(geometry.kernel), row = round_up(panel.channels, lanes);
  const bool is_signed = weight.dtype() == DType::kInt8;
  for (int64_t c = 0; c < panel.channels; ++c) {
    const int64_t o = panel.first + c;
    for (int64_t i = 0; i < geometry.ins; ++i) {
      const int64_t filter =
          geometry.transposed
              ? (o / geometry.outs * geometry.ins + i) * geometry.outs + o % geometry.outs
              : o * geometry.ins + i;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const std::byte byte = bytes[filter * taps + (geometry.transposed ? taps - 1 - tap : tap)];
        const int value =
            is_signed ? int{static_cast<std::int8_t>(byte)} : static_cast<std::uint8_t>(byte);
        const int64_t place =
            geometry.is_depthwise()
                ? tap * row + c
                : (tap * geometry.group_width() + i / 2 * 2) * row + 2 * c + i % 2;
        to[place] = static_cast<std::int16_t>(value - zero_points[o]);
      }
    }
  }
}

/// From the start of the map to each place of a grid with these sizes and steps.
Offsets grid_offsets(View map, const Shape& sizes, const Shape& steps) {
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis)
    map = map.sliced(axis, 0, sizes[axis], steps[axis]);
  return map.offsets(axis_range(0, std::ssize(sizes)));
}

template <class WeightedOp>
void add_product_of(ProgramBuilder& builder, const FusedLayer& layer, const WeightedOp& op) {
  const Node& node = builder.node(layer.head);
  const Quantization& input = input_quantization(builder, layer.head);
  const Geometry geometry = geometry_of(op, builder.node(node.inputs[0]).shape, node.shape);
  const View map = add_widening(
      builder, {builder.pixels(node.inputs[0], geometry.axis), input.zero_point}, geometry);
  const View out = builder.allocate_pixels(node.shape, geometry.axis, node.element.dtype);
  const int64_t channels = node.shape[geometry.axis];

  const auto layout = panels_of(geometry, builder.kernels());
  const auto* weights =
      builder.packed<std::int16_t>(layer, "int16", layout.second, [&](std::int16_t* to) {
        std::fill_n(to, layout.second, 0);
        const Shape zero_points = weight_zero_points(op.quantized, channels);
        for (const ChannelPanel& panel : layout.first)
          pack_panel(op.weight.tensor, zero_points, geometry, panel, builder.kernels().lanes,
                     to + panel.weights);
      });
  const Shape sums = op.bias ? op.bias.tensor.template to_vector<int64_t>() : Shape();
  std::vector<std::int32_t> bias(sums.begin(), sums.end());
  bias.resize(channels + kLine);

  Shape places = node.shape;
  places.erase(places.begin() + geometry.axis);
  const int64_t flops = flops_of(builder.graph(), node);
  builder.add(QuantizedProduct{.map = map,
                               .out = out,
                               .windows = grid_offsets(map, places, geometry.stride),
                               .taps = grid_offsets(map, geometry.kernel, geometry.dilation),
                               .out_offsets = out.offsets(other_axes(out.rank(), {geometry.axis})),
                               .panels = layout.first,
                               .pairs = geometry.group_width() / 2,
                               .weights = weights,
                               .bias = std::move(bias),
                               .multipliers = {product_multipliers(input, op.quantized,
                                                                   *op.requantize, channels),
                                               op.requantize->rounding},
                               .output = byte_output(*op.requantize)},
              {.kernel = geometry.is_depthwise() ? "int8 depthwise" : "int8 product",
               .flops = flops,
               .cycles = flops / (4 * builder.kernels().lanes) + element_count(node.shape)});
  builder.complete(layer.head, out);
}

}  // namespace

void add_quantized_product(ProgramBuilder& builder, const FusedLayer& layer) {
  const Op& op = builder.node(layer.head).op;
  if (const auto* conv = std::get_if<Conv>(&op)) return add_product_of(builder, layer, *conv);
  if (const auto* linear = std::get_if<Linear>(&op)) return add_product_of(builder, layer, *linear);
  add_product_of(builder, layer, std::get<ConvTranspose>(op));
}

}  // namespace refcnn::fast

// A quantized convolution or dense layer. For each block of output pixels, the part of the padded
// input that they read is staged in scratch memory, in the form that the machine multiplies.
#include <algorithm>
#include <cstring>

#include "core/fail.hpp"
#include "fast/quantized/geometry.hpp"
#include "fast/quantized/weights.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/transposed.hpp"

namespace refcnn::fast {
namespace {

constexpr int64_t kWordBytes = 4;

/// Output channels that one call of the kernel computes.
struct ChannelPanel {
  int64_t first, channels;
  /// Where its inputs start in a pixel of the map, and its words among all the weights.
  int64_t input, weights;
  Rescaler::Form form;
};

/// A window as runs of neighbouring elements. Each is filled up to whole words with weights of 0.
struct Runs {
  Runs(const Geometry& geometry, int64_t element_size) {
    const Offsets all = geometry.taps();
    if (geometry.groups == 1 && !geometry.kernel.empty() && geometry.dilation.back() == 1)
      taps = geometry.kernel.back();
    for (size_t tap = 0; tap < all.size(); tap += taps)
      offsets.push_back(std::int32_t(all[tap] * element_size));
    words = ceil_div(taps * geometry.ins * element_size, kWordBytes);
  }

  /// In bytes.
  Offsets offsets;
  /// In each run.
  int64_t taps = 1, words;

  int64_t all_words() const { return std::ssize(offsets) * words; }
};

/// Output pixels, and the elements of the map that they read.
struct PixelBlock {
  Range pixels, elements;
  size_t segment;
};

struct QuantizedProduct {
  StoredView in;
  View out;
  IntegerProduct product;
  std::vector<Segment> segments;
  int64_t readable;
  std::vector<PixelBlock> blocks;
  /// In bytes, from the start of the pixel's block.
  Offsets windows;
  Runs runs;
  Offsets out_offsets;
  std::vector<ChannelPanel> panels;
  const std::int32_t* weights;
  bool has_large_weights;
  std::vector<std::int32_t> bias;
  Multipliers multipliers;
  ByteOutput output;

  Views reads() const { return {in.view}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const auto count = std::ssize(panels);
    const Range mine = context.share(std::ssize(blocks) * count);
    for (int64_t i = mine.first; i < mine.last; ++i) {
      const PixelBlock& block = blocks[i / count];
      const ChannelPanel& panel = panels[i % count];
      if (i == mine.first || i % count == 0) {
        product.stage({.in = in.at(context, 0),
                       .readable = readable,
                       .segments = &segments[block.segment],
                       .first = block.elements.first,
                       .last = block.elements.last,
                       .out = context.scratch});
      }
      product.multiply({.in = reinterpret_cast<std::byte*>(context.scratch) +
                              panel.input * product.element_size(),
                        .windows = &windows[block.pixels.first],
                        .pixels = block.pixels.size(),
                        .runs = runs.offsets.data(),
                        .run_count = std::ssize(runs.offsets),
                        .run_words = runs.words,
                        .weights = weights + panel.weights,
                        .fetches_next = has_large_weights || i < mine.first + count,
                        .epilogue = {.bias = &bias[panel.first],
                                     .rescaler = multipliers.from(panel.first, panel.form),
                                     .output = output,
                                     .channels = panel.channels,
                                     .out = context.at<std::uint8_t>(out) + panel.first,
                                     .out_offsets = &out_offsets[block.pixels.first]}});
    }
  }
};

std::vector<ChannelPanel> panels_of(const Geometry& geometry, const Runs& runs,
                                    const Multipliers& multipliers, int64_t widest, int64_t lanes) {
  std::vector<ChannelPanel> panels;
  int64_t words = 0;
  for (int64_t group = 0; group < geometry.groups; ++group) {
    for (int64_t first = 0; first < geometry.outs; first += widest) {
      const int64_t output = group * geometry.outs + first;
      const int64_t channels = std::min(widest, geometry.outs - first);
      panels.push_back(
          {output, channels, group * geometry.ins, words, multipliers.form_of(output, channels)});
      words += runs.all_words() * round_up(channels, lanes);
    }
  }
  return panels;
}

/// Also gives the sum of each channel's weights.
template <class Element>
void pack_panel(const LayerWeights& weights, const Geometry& geometry, const Runs& runs,
                const ChannelPanel& panel, int64_t width, std::int32_t* to, std::int32_t* sums) {
  const int64_t size = geometry.kernel_size, outs = geometry.outs;
  const int64_t run_length = runs.words * kWordBytes / int64_t{sizeof(Element)};
  std::vector<Element> column(std::ssize(runs.offsets) * run_length);
  for (int64_t c = 0; c < panel.channels; ++c) {
    const int64_t o = panel.first + c;
    const int64_t filter =
        geometry.transposed ? o / outs * geometry.ins * outs + o % outs : o * geometry.ins;
    const int64_t step = geometry.transposed ? outs * size : size;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < std::ssize(geometry.kernel_taps); ++tap) {
      Element* run = &column[tap / runs.taps * run_length + tap % runs.taps * geometry.ins];
      const int64_t first = filter * size + geometry.kernel_taps[tap];
      for (int64_t i = 0; i < geometry.ins; ++i) {
        const int weight = weights.at(first + i * step, o);
        run[i] = static_cast<Element>(weight);
        sum += weight;
      }
    }
    sums[o] = static_cast<std::int32_t>(sum);
    for (int64_t word = 0; word < runs.all_words(); ++word)
      std::memcpy(to + word * width + c, &column[word * kWordBytes / sizeof(Element)], kWordBytes);
  }
}

/// Makes `step.windows` relative to their blocks, and returns the floats that the largest one
/// takes.
int64_t cut_into_blocks(QuantizedProduct& step, const Geometry& geometry, int64_t tile) {
  // Large weights are read again for each block, so those get more pixels.
  constexpr int64_t kShortBlock = 96, kLongBlock = 240;
  // Neighbouring blocks both stage the rows between them, which must not outweigh the rest.
  constexpr int64_t kMostOverlap = 3;
  Offsets& windows = step.windows;
  const int64_t pixels = std::ssize(windows);
  const int64_t reach = geometry.taps().back() + geometry.groups * geometry.ins;
  const int64_t advance = std::max<int64_t>(windows.back() / pixels, 1);
  const int64_t wanted =
      std::max(step.has_large_weights ? kLongBlock : kShortBlock, reach / advance / kMostOverlap);
  const int64_t size = round_up(ceil_div(pixels, ceil_div(pixels, wanted)), 2 * tile);
  int64_t longest = 0;
  for (int64_t first = 0; first < pixels; first += size) {
    const int64_t last = std::min(first + size, pixels);
    const Range elements{windows[first], windows[last - 1] + reach};
    const auto after = std::ranges::upper_bound(step.segments, elements.first, {}, &Segment::start);
    step.blocks.push_back({{first, last}, elements, size_t(after - step.segments.begin() - 1)});
    for (int64_t i = first; i < last; ++i)
      windows[i] = std::int32_t((windows[i] - elements.first) * step.product.element_size());
    longest = std::max(longest, elements.size());
  }
  return ceil_div(longest * step.product.element_size(), kWordBytes) + 2 * kLine;
}

/// With neighbouring channels. Those of a picture stay as close as they are.
View channels_last(ProgramBuilder& builder, NodeId id, int64_t axis) {
  View in = builder.view(id);
  if (in.is_contiguous_along(axis)) return in;
  Shape order = other_axes(in.rank(), {axis});
  order.push_back(axis);
  View copy = builder.allocate(in.shape, order, false, in.dtype);
  add_copy(builder, copy, in);
  return copy;
}

/// `form` tells apart the products that one layer is made of.
void add_integer_product(ProgramBuilder& builder, const FusedLayer& layer,
                         const LayerWeights& weights, const Geometry& geometry, const View& in,
                         const View& out, const std::string& form = "") {
  const Kernels& kernels = builder.kernels();
  const Quantization& input = input_quantization(builder, layer.head);
  const int64_t channels = out.shape[geometry.axis];
  const IntegerProduct product = !weights.fit_int8()                   ? kernels.quantized.wide
                                 : element_count(geometry.places) == 1 ? kernels.quantized.single
                                                                       : kernels.quantized.narrow;
  const bool widens = product.inputs == IntegerProduct::kInt16;
  const Runs runs(geometry, product.element_size());
  std::vector<ChannelPanel> panels =
      panels_of(geometry, runs, weights.multipliers, product.panel, kernels.lanes);
  const int64_t words =
      panels.back().weights + runs.all_words() * round_up(panels.back().channels, kernels.lanes);
  const auto pack = [&](std::int32_t* to) {
    std::fill_n(to, words, 0);
    for (const ChannelPanel& panel : panels) {
      (widens ? pack_panel<std::int16_t>
              : pack_panel<std::int8_t>)(weights, geometry, runs, panel,
                                         round_up(panel.channels, kernels.lanes),
                                         to + panel.weights, to + words);
    }
  };
  const auto* packed = builder.packed<std::int32_t>(
      layer, fmt::format("int{}, {} wide {}", widens ? 16 : 8, product.panel, form),
      words + channels, pack);
  // Only the lanes past the last channel belong to nobody.
  if (geometry.groups == 1)
    panels.back().channels = round_up(panels.back().channels, kernels.lanes);

  // Bytes are multiplied with their zero point in them, which the bias takes out again.
  const int64_t zero = widens ? 0
                              : input.zero_point + (in.dtype == DType::kInt8 ? 128 : 0) -
                                    (product.inputs == IntegerProduct::kSignedBytes ? 128 : 0);
  std::vector<std::int32_t> bias(channels + kLine);
  for (int64_t c = 0; c < channels; ++c)
    bias[c] = static_cast<std::int32_t>(weights.bias[c] - zero * packed[words + c]);

  constexpr int64_t kCachedWords = 64'000;
  QuantizedProduct step{.in = {in, input.zero_point},
                        .out = out,
                        .product = product,
                        .segments = geometry.segments(in),
                        .readable = in.extent() + (builder.is_external(in) ? 0 : kLineBytes),
                        .windows = geometry.windows(),
                        .runs = runs,
                        .out_offsets = out.offsets(other_axes(out.rank(), {geometry.axis})),
                        .panels = std::move(panels),
                        .weights = packed,
                        .has_large_weights = words > kCachedWords,
                        .bias = std::move(bias),
                        .multipliers = weights.multipliers,
                        .output = weights.output};
  const Cost cost{
      .kernel = "int8 product",
      .flops = 2 * element_count(out.shape) * element_count(geometry.kernel) * geometry.ins,
      .cycles = std::max<int64_t>(std::ssize(step.windows), product.tile) * words /
                    (2 * int64_t{kernels.lanes}) +
                element_count(out.shape) / 2,
      .scratch = cut_into_blocks(step, geometry, product.tile)};
  builder.add(std::move(step), cost);
}

template <class WeightedOp>
void add_product_of(ProgramBuilder& builder, const FusedLayer& layer, const WeightedOp& op) {
  const Node& node = builder.node(layer.head);
  const int64_t axis = channel_axis(node);
  const LayerWeights weights(op, input_quantization(builder, layer.head), node.shape[axis]);
  if (add_quantized_depthwise(builder, layer, weights)) return;
  const View in = channels_last(builder, node.inputs[0], axis);
  const View out = builder.allocate_pixels_for(layer.head, axis);
  if constexpr (std::is_same_v<WeightedOp, ConvTranspose>) {
    for (const Shape& phase : phases_of(op, node.shape)) {
      const View part = phase_in(out, op, phase);
      add_integer_product(builder, layer, weights, {op, in.shape, part.shape, phase}, in, part,
                          shape_text(phase));
    }
  } else {
    add_integer_product(builder, layer, weights, {op, in.shape, node.shape}, in, out);
  }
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

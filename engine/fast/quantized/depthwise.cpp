// A quantized depthwise convolution runs on the kernel for real numbers. Its few products are whole
// numbers, so they add up exactly, and a multiply-add of floats is the cheapest that machines have.
#include <algorithm>
#include <bit>
#include <utility>

#include "fast/quantized/weights.hpp"
#include "fast/steps/banded.hpp"
#include "fast/steps/image.hpp"

namespace refcnn::fast {
namespace {

/// A sum that starts from this holds its whole number in its low bits, up to kLargestSum.
constexpr float kOrigin = 0x1.8p23F;
constexpr int64_t kLargestSum = (1 << 22) - 1;

/// For each panel of channels, the input rows pass through a padded ring of floats in scratch
/// memory.
struct QuantizedDepthwise {
  StoredView in;
  View out;
  Window window;
  int64_t pad_top, pad_left, lanes;
  const float* weights;
  std::vector<std::int32_t> bias;
  Multipliers multipliers;
  ByteOutput output;
  Offsets out_offsets;
  int64_t band_rows, chunk_rows, tile_width, panel_vectors;
  std::vector<Rescaler::Form> forms;

  Views reads() const { return {in.view}; }
  Views writes() const { return {out}; }

  int64_t ring_rows() const { return window.rows_for(band_rows); }
  int64_t ring_floats() const { return ring_rows() * tile_width * panel_vectors * lanes; }

  void fill_row(const Context& context, int64_t n, int64_t channel, int64_t vectors,
                int64_t y) const {
    const int64_t width = vectors * lanes;
    float* row = context.scratch + y % ring_rows() * tile_width * width;
    const View& view = in.view;
    if (y < pad_top || y >= pad_top + view.shape[2]) {
      std::fill_n(row, tile_width * width, 0.0F);
      return;
    }
    context.kernels.quantized.real_pixels(
        {.in = in.at(context, n * view.strides[0] + (y - pad_top) * view.strides[2] + channel),
         .pixel_stride = view.strides[3],
         .pixels = view.shape[3],
         .vectors = vectors,
         .out = row + pad_left * width});
  }

  void run_panel(const Context& context, int64_t n, Range rows, int64_t panel,
                 int64_t vectors) const {
    const int64_t channel = panel * panel_vectors * lanes, width = vectors * lanes,
                  columns = out.shape[3];
    float* sums = context.scratch + ring_floats();
    const Activation none;
    for (int64_t y = rows.first, filled = 0; y < rows.last; y += band_rows) {
      const int64_t count = std::min(band_rows, rows.last - y), top = y * window.stride_y;
      for (filled = std::max(filled, top); filled < top + window.rows_for(count); ++filled)
        fill_row(context, n, channel, vectors, filled);
      context.kernels.window({.in = {context.scratch, tile_width * width, width},
                              .first_row = top % ring_rows(),
                              .ring_rows = ring_rows(),
                              .out = {sums, columns * width, width},
                              .rows = count,
                              .columns = columns,
                              .vectors = vectors,
                              .window = window,
                              .weights = weights + channel * (1 + window.height * window.width),
                              .activation = &none});
      context.kernels.quantized.requantize(
          reinterpret_cast<const std::int32_t*>(sums), width, count * columns,
          {.bias = &bias[channel],
           .rescaler = multipliers.from(channel, forms[panel]),
           .output = output,
           .channels = width,
           .out = context.at<std::uint8_t>(out) + channel,
           .out_offsets = &out_offsets[(n * out.shape[2] + y) * columns]});
    }
  }

  void operator()(const Context& context) const {
    const int64_t panels = std::ssize(forms), height = out.shape[2];
    const bool by_panels =
        height < 4 * int64_t{context.parts} * band_rows && panels >= context.parts;
    const Range rows = by_panels ? Range{0, height} : context.share(height);
    const Range mine = by_panels ? context.share(panels) : Range{0, panels};
    int64_t cleared_for = 0;
    for (int64_t n = 0; n < out.shape[0]; ++n) {
      for (int64_t y = rows.first; y < rows.last; y += chunk_rows) {
        for (int64_t panel = mine.first; panel < mine.last; ++panel) {
          const int64_t vectors =
              std::min(panel_vectors, ceil_div(out.shape[1], lanes) - panel * panel_vectors);
          // The padding at the sides stays as long as the pixels keep their size.
          if (std::exchange(cleared_for, vectors) != vectors)
            std::fill_n(context.scratch, ring_floats(), 0.0F);
          run_panel(context, n, {y, std::min(y + chunk_rows, rows.last)}, panel, vectors);
        }
      }
    }
  }
};

void choose_tiles(QuantizedDepthwise& step) {
  // The ring should stay in the first-level cache, and the rows that all panels read in the second.
  constexpr int64_t kBandPixels = 48, kRingFloats = 4096, kChunkBytes = 192'000, kFewestRows = 8;
  const View &in = step.in.view, &out = step.out;
  step.band_rows = std::min(out.shape[2], ceil_div(kBandPixels, out.shape[3]));
  step.tile_width = std::max(step.pad_left + in.shape[3], step.window.columns_for(out.shape[3]));
  step.panel_vectors = 1;
  const int64_t fitting = kRingFloats / step.ring_floats() / 2 * 2;
  step.panel_vectors =
      std::min(std::max(fitting, kLine / step.lanes), ceil_div(out.shape[1], step.lanes));
  require_addressable(step.ring_floats());
  const int64_t row_bytes = in.shape[3] * in.shape[1] * step.window.stride_y;
  step.chunk_rows = round_up(std::max(kChunkBytes / row_bytes, kFewestRows), step.band_rows);
  const int64_t width = step.panel_vectors * step.lanes;
  for (int64_t first = 0; first < out.shape[1]; first += width)
    step.forms.push_back(step.multipliers.form_of(first, std::min(width, out.shape[1] - first)));
}

}  // namespace

bool add_quantized_depthwise(ProgramBuilder& builder, const FusedLayer& layer,
                             const LayerWeights& weights) {
  const Node& node = builder.node(layer.head);
  if (!is_depthwise(node)) return false;
  const auto& conv = std::get<Conv>(node.op);
  const int64_t channels = node.shape[1], taps = conv.weight.tensor.size() / channels;
  const int64_t lanes = builder.kernels().lanes, count = round_up(channels, lanes) * (1 + taps);
  for (int64_t c = 0; c < channels; ++c) {
    int64_t largest = 0;
    for (int64_t tap = 0; tap < taps; ++tap)
      largest += int64_t{255} * std::abs(weights.at(c * taps + tap, c));
    if (largest > kLargestSum) return false;
  }

  const auto pack = [&](float* packed) {
    std::fill_n(packed, count, 0.0F);
    for (int64_t c = 0; c < channels; ++c) {
      float* lane = packed + c / lanes * lanes * (1 + taps) + c % lanes;
      lane[0] = kOrigin;
      for (int64_t tap = 0; tap < taps; ++tap)
        lane[(1 + tap) * lanes] = float(weights.at(c * taps + tap, c));
    }
  };
  std::vector<std::int32_t> bias(channels + kLine);
  for (int64_t c = 0; c < channels; ++c)
    bias[c] = static_cast<std::int32_t>(weights.bias[c] - std::bit_cast<std::int32_t>(kOrigin));
  const View in = builder.pixels(node.inputs[0]);
  const View out = builder.allocate_pixels_for(layer.head);
  const bool is_flat = conv.stride.size() == 1;
  QuantizedDepthwise step{.in = {as_images(in), input_quantization(builder, layer.head).zero_point},
                          .out = as_images(out),
                          .window = window_of(conv, conv.weight.tensor.shape()),
                          .pad_top = is_flat ? 0 : conv.padding[0],
                          .pad_left = conv.padding[is_flat ? 0 : 1],
                          .lanes = lanes,
                          .weights = builder.packed<float>(layer, "whole depthwise", count, pack),
                          .bias = std::move(bias),
                          .multipliers = weights.multipliers,
                          .output = weights.output,
                          .out_offsets = out.offsets(other_axes(out.rank(), {1}))};
  choose_tiles(step);
  const int64_t flops = flops_of(builder.graph(), node);
  const Cost cost{.kernel = "int8 depthwise",
                  .flops = flops,
                  .cycles = flops / (2 * lanes),
                  .scratch = step.ring_floats() +
                             step.band_rows * node.shape.back() * step.panel_vectors * lanes};
  builder.add(std::move(step), cost);
  builder.complete(layer.head, out);
  return true;
}

}  // namespace refcnn::fast

#include "fast/steps/winograd.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/image.hpp"
#include "fast/tune.hpp"

namespace refcnn::fast {
namespace {

/// A block of tiles is transformed into scratch memory. Then, for each panel of outputs, each plane
/// is multiplied by its weights, and the products are transformed back.
struct Winograd {
  int m;
  View in, out;
  std::optional<View> residual;
  int64_t pad_top, pad_left;
  std::vector<Panel> panels;
  /// [panel][plane][input][output in the panel].
  const float* weights;
  const float* bias;
  const float* zeros;
  Activation activation;
  int64_t lanes, block_tiles;
  /// Between the tiles of a plane of inputs, and of products.
  int64_t input_stride, product_stride;
  bool streams;
  Offsets input_rows, product_rows, columns;

  int64_t planes() const { return int64_t{m + 2} * (m + 2); }
  int64_t tiles_across() const { return ceil_div(out.shape[3], m); }
  int64_t tiles() const { return ceil_div(out.shape[2], m) * tiles_across(); }
  // An odd number of lines, so that a tile's planes do not fall into one cache set.
  int64_t plane_stride(int64_t stride) const {
    return round_up(block_tiles * stride, 2 * kLine) + kLine;
  }
  int64_t scratch() const {
    return planes() * (plane_stride(input_stride) + plane_stride(product_stride));
  }

  /// Where the weights stay in the cache and the maps do not, the products fetch the rows that this
  /// block will write and the next will read: one piece of one row for each of a block's `calls`.
  Prefetch stream_ahead(const Context& context, int64_t n, Range block, int64_t call) const {
    const int64_t rows = 2 * m + 2;
    const int64_t pieces = std::ssize(panels) * planes() / rows;
    const int64_t row = call / pieces;
    if (row >= rows) return {};
    const bool reads = row >= m;
    const View& view = reads ? in : residual ? *residual : out;
    const int64_t tile = reads ? block.last : block.first;
    const int64_t y = tile / tiles_across() * m + (reads ? row - m - pad_top : row);
    const int64_t count = block.size() * m * view.strides[3] / pieces;
    return {context.at(view),
            n * view.strides[0] + y * view.strides[2] +
                tile % tiles_across() * m * view.strides[3] + call % pieces * count,
            count};
  }

  void run_block(const Context& context, int64_t n, Range block, Range own_panels) const {
    const WinogradTiles inputs{m,
                               block.first,
                               block.size(),
                               tiles_across(),
                               in.shape[2],
                               in.shape[3],
                               ceil_div(in.shape[1], lanes),
                               context.scratch,
                               plane_stride(input_stride),
                               input_stride};
    context.kernels.winograd_input(
        {inputs, image_of<const float>(context, in, n), pad_top, pad_left, zeros});
    for (int64_t i = own_panels.first; i < own_panels.last; ++i) {
      const Panel& panel = panels[i];
      const WinogradTiles products{m,
                                   block.first,
                                   block.size(),
                                   tiles_across(),
                                   out.shape[2],
                                   out.shape[3],
                                   panel.vectors,
                                   inputs.planes + planes() * inputs.plane_stride,
                                   plane_stride(product_stride),
                                   product_stride};
      const int64_t size = panel.inputs * panel.vectors * lanes;
      const float* first = weights + planes() * panel.inputs * panel.first_output;
      for (int64_t plane = 0; plane < planes(); ++plane) {
        context.kernels.gemm({inputs.planes + plane * inputs.plane_stride, input_rows.data(),
                              block.size(), columns.data(), panel.inputs, first + plane * size,
                              panel.vectors, zeros, products.planes + plane * products.plane_stride,
                              product_rows.data(), nullptr, nullptr, nullptr,
                              streams ? stream_ahead(context, n, block, i * planes() + plane)
                                      : Prefetch(first, (plane + 1) * size, size)});
      }
      context.kernels.winograd_output(
          {products, image_of<float>(context, out, n, panel.first_output),
           residual ? image_of<const float>(context, *residual, n, panel.first_output)
                    : Pixels<const float>{},
           bias + panel.first_output, &activation});
    }
  }

  void operator()(const Context& context) const {
    // With few tiles the weights are the larger part, so threads share those, and each transforms
    // the input for itself.
    const bool by_panels =
        tiles() <= TUNE(wpanel, 24) * context.parts / 2 && std::ssize(panels) >= context.parts;
    const Range mine = by_panels ? Range{0, tiles()} : context.share(tiles());
    const Range own_panels =
        by_panels ? context.share(std::ssize(panels)) : Range{0, std::ssize(panels)};
    const int64_t blocks = ceil_div(mine.size(), block_tiles);
    for (int64_t n = 0; n < in.shape[0]; ++n) {
      for (int64_t i = 0; i < blocks; ++i) {
        const Range block{mine.first + mine.size() * i / blocks,
                          mine.first + mine.size() * (i + 1) / blocks};
        run_block(context, n, block, own_panels);
      }
    }
  }
};

const float* transformed_weights(ProgramBuilder& builder, const Filters& filters,
                                 const Winograd& step) {
  const int64_t per_output = step.planes() * filters.group_inputs;
  float* weights = builder.weights(per_output * round_up(filters.outputs, step.lanes));
  std::vector<float> taps;
  for (const Panel& panel : step.panels) {
    const int64_t count = panel.inputs * panel.vectors * step.lanes;
    taps.resize(filters.taps * count);
    filters.pack(panel, step.lanes, taps.data());
    builder.kernels().winograd_weights(step.m, taps.data(), count,
                                       weights + per_output * panel.first_output);
  }
  return weights;
}

Offsets multiples(int64_t count, int64_t step) { return View{0, 0, {count}, {step}}.offsets({0}); }

}  // namespace

void add_winograd(ProgramBuilder& builder, const FusedLayer& layer, int m) {
  const Node& node = builder.node(layer.head);
  const auto& conv = std::get<Conv>(node.op);
  Winograd step{m, builder.pixels(node.inputs[0])};
  if (conv.padding_mode == PadMode::kConstant) {
    step.pad_top = conv.padding[0];
    step.pad_left = conv.padding[1];
  } else {
    step.in = padded(builder, step.in, conv.padding, conv.padding_mode);
  }
  if (layer.residual) step.residual = builder.pixels(*layer.residual);
  step.out = builder.allocate_pixels_for(layer.last);

  Tensor storage;
  const Filters filters = filters_of(node.op, layer, storage);
  step.lanes = builder.kernels().lanes;
  step.panels = filters.panels(builder.kernels());
  step.weights = transformed_weights(builder, filters, step);
  step.bias = padded_floats(builder, layer.shift);
  step.activation = Activation(layer.activation);
  step.input_stride = round_up(filters.group_inputs, step.lanes);
  for (const Panel& panel : step.panels) {
    step.product_stride = std::max(step.product_stride, panel.vectors * step.lanes);
  }
  step.zeros = builder.zeros(std::max(step.input_stride, step.product_stride));
  const int64_t tile_floats = step.planes() * (step.input_stride + step.product_stride);
  step.block_tiles = std::min(
      step.tiles(), std::max<int64_t>(TUNE(wfloats, 110000) / tile_floats / 6 * 6, TUNE(wmin, 25)));
  step.streams = TUNE(stream, 1) &&
                 step.planes() * filters.group_inputs * filters.outputs < 160'000 &&
                 step.tiles() > step.block_tiles;
  step.input_rows = multiples(step.block_tiles, step.input_stride);
  step.product_rows = multiples(step.block_tiles, step.product_stride);
  step.columns = multiples(filters.group_inputs, 1);

  const int64_t flops = flops_of(builder.graph(), node);
  std::vector<View> used = {step.in, step.out};
  if (step.residual) used.push_back(*step.residual);
  builder.add({{"", fmt::format("winograd {0}x{0}", m), flops},
               step,
               flops / (8 * step.lanes),
               step.scratch()},
              used);
  if (step.residual) builder.allow_overwriting(*step.residual, step.out, used);
  builder.complete(layer.last, step.out);
}

}  // namespace refcnn::fast

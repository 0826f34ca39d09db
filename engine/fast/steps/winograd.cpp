#include "fast/steps/winograd.hpp"

#include <algorithm>

#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/image.hpp"
#include "fast/steps/winograd_tiles.hpp"

namespace refcnn::fast {
namespace {

Offsets multiples(int64_t count, int64_t step) { return View{0, 0, {count}, {step}}.offsets({0}); }

/// A block of tiles is transformed into scratch memory. Then, for each panel of outputs, each plane
/// is multiplied by weights that were transformed in advance, and the products are transformed
/// back.
struct Blocked : Transforms {
  std::vector<Panel> panels;
  /// [panel][plane][input][output in the panel].
  const float* weights;
  /// Between the tiles of a plane of inputs, and of products.
  int64_t input_stride, product_stride = 0;
  int64_t block_tiles;
  /// Whether the maps, and not the weights, are what must come from beyond the cache.
  bool fetches_maps;
  Offsets input_rows, product_rows, columns;

  Blocked(ProgramBuilder& builder, const FusedLayer& layer, const Transforms& transforms,
          const Filters& filters)
      : Transforms(transforms),
        panels(filters.panels(builder.kernels())),
        input_stride(round_up(filters.group_inputs, lanes)) {
    const int64_t per_output = planes() * filters.group_inputs;
    for (const Panel& panel : panels)
      product_stride = std::max(product_stride, panel.vectors * lanes);
    const auto transform = [&](float* transformed) {
      std::vector<float> taps;
      for (const Panel& panel : panels) {
        const int64_t count = panel.inputs * panel.vectors * lanes;
        taps.resize(filters.taps * count);
        filters.pack(panel, lanes, taps.data());
        builder.kernels().winograd_weights({m, stride}, taps.data(), count,
                                           transformed + per_output * panel.first_output);
      }
    };
    weights = builder.packed<float>(layer, "winograd",
                                    per_output * round_up(filters.outputs, lanes), transform);
    // A block's planes should fill under half of the second-level cache, unless it would then have
    // too few tiles to pay for reading the weights.
    constexpr int64_t kBlockFloats = 110'000;
    constexpr int64_t kCachedMaps = 1'000'000;
    const bool cached_weights = per_output * filters.outputs < kCachedWeights;
    const int64_t least_tiles = cached_weights ? 25 : 49;
    const int64_t fitting =
        kBlockFloats / (planes() * input_stride + sums() * product_stride) / 6 * 6;
    block_tiles = std::min(tiles(), std::max(fitting, least_tiles));
    fetches_maps =
        cached_weights && element_count(in.shape) + element_count(out.shape) > kCachedMaps;
    input_rows = multiples(block_tiles, input_stride);
    product_rows = multiples(block_tiles, product_stride);
    columns = View{0, 0, {terms(0), filters.group_inputs}, {plane_stride(input_stride), 1}}.offsets(
        {0, 1});
  }

  // An odd number of lines, so that a tile's planes do not fall into one cache set.
  int64_t plane_stride(int64_t tile_stride) const {
    return round_up(block_tiles * tile_stride, 2 * kLine) + kLine;
  }
  int64_t scratch() const {
    return (planes() + 1) * plane_stride(input_stride) + sums() * plane_stride(product_stride);
  }

  /// Each part reads all the weights, so it should be a whole block.
  int64_t most_parts() const { return tiles() / block_tiles; }

  /// One piece, for each of a block's products, of the rows that it will write and the next will
  /// read.
  Prefetch rows_ahead(const Context& context, int64_t n, Range block, int64_t product) const {
    const int64_t rows = m + side();
    const int64_t pieces = std::ssize(panels) * sums() / rows;
    const int64_t row = product / pieces;
    if (row >= rows) return {};
    const bool reads = row >= m;
    const View& view = reads ? in : residual ? *residual : out;
    const int64_t tile = reads ? block.last : block.first;
    const int64_t step = reads ? m * stride : m;
    const int64_t y = tile / tiles_across() * step + (reads ? row - m - pad_top : row);
    const int64_t x = tile % tiles_across() * step;
    const int64_t count = block.size() * step * view.strides[3] / pieces;
    const int64_t start = n * view.strides[0] + y * view.strides[2] + x * view.strides[3];
    return {context.at(view), start + product % pieces * count, count};
  }

  void run_block(const Context& context, int64_t n, Range block, Range own_panels) const {
    const int64_t slot = plane_stride(input_stride);
    const Planes inputs{context.scratch + slot, slot, input_stride, lanes};
    const Planes apart{inputs.first + planes() * slot, plane_stride(product_stride), product_stride,
                       lanes};
    // The last panel stores each plane over the inputs of the one before, which are in the cache.
    const Planes last = product_stride <= input_stride
                            ? Planes{context.scratch, slot, product_stride, lanes}
                            : apart;
    read(context, n, block, inputs);
    for (int64_t i = own_panels.first; i < own_panels.last; ++i) {
      const Panel& panel = panels[i];
      const Planes& products = i + 1 == own_panels.last ? last : apart;
      const int64_t size = panel.inputs * panel.vectors * lanes;
      const float* first = weights + planes() * panel.inputs * panel.first_output;
      for (int sum = 0, plane = 0; sum < sums(); plane += terms(sum++)) {
        const Prefetch next = fetches_maps ? rows_ahead(context, n, block, i * sums() + sum)
                                           : Prefetch(first, (plane + terms(sum)) * size,
                                                      terms((sum + 1) % sums()) * size);
        context.kernels.gemm({.a = inputs.first + plane * inputs.plane_stride,
                              .rows = input_rows.data(),
                              .row_count = block.size(),
                              .columns = columns.data(),
                              .depth = terms(sum) * panel.inputs,
                              .weights = first + plane * size,
                              .vectors = panel.vectors,
                              .bias = zeros,
                              .out = products.first + sum * products.plane_stride,
                              .out_rows = product_rows.data(),
                              .prefetch = next});
      }
      write(context, n, block, panel, products);
    }
  }

  void operator()(const Context& context) const {
    // With few tiles the weights are the larger part, so threads share those, and each transforms
    // the input for itself.
    constexpr int64_t kFewTilesEach = 12;
    const Range all_panels{0, std::ssize(panels)};
    const bool by_panels =
        tiles() <= kFewTilesEach * context.parts && all_panels.size() >= context.parts;
    const Range mine = by_panels ? Range{0, tiles()} : context.share(tiles());
    const int64_t blocks = ceil_div(mine.size(), block_tiles);
    for (int64_t n = 0; n < in.shape[0]; ++n) {
      for (int64_t i = 0; i < blocks; ++i) {
        const Range block{mine.first + mine.size() * i / blocks,
                          mine.first + mine.size() * (i + 1) / blocks};
        run_block(context, n, block, by_panels ? context.share(all_panels.size()) : all_panels);
      }
    }
  }
};

/// The whole map is one block, and the kernel transforms the weights as it reads them.
struct FewTiles : Transforms {
  const float* weights;

  FewTiles(ProgramBuilder& builder, const FusedLayer& layer, const Transforms& transforms,
           Filters filters)
      : Transforms(transforms) {
    filters.group_inputs *= filters.taps;  // Keeps each channel's taps together.
    filters.taps = 1;
    const int64_t count = filters.group_inputs * round_up(filters.outputs, lanes);
    weights = builder.packed<float>(layer, "winograd, few tiles", count, [&](float* packed) {
      for (int64_t first = 0; first < filters.outputs; first += lanes) {
        filters.pack({first, 1, 0, filters.group_inputs}, lanes,
                     packed + first * filters.group_inputs);
      }
    });
  }

  int64_t vector_floats() const { return planes() * WinogradFewTiles::kTiles * lanes; }
  int64_t scratch() const { return (1 + ceil_div(in.shape[1], lanes)) * vector_floats(); }
  /// Each part transforms the whole input.
  static int64_t most_parts() { return 1; }

  void operator()(const Context& context) const {
    const Planes products{context.scratch, WinogradFewTiles::kTiles * lanes, lanes,
                          vector_floats()};
    Planes inputs = products;
    inputs.first += vector_floats();
    const Range mine = context.share(ceil_div(out.shape[1], lanes));
    for (int64_t n = 0; n < in.shape[0]; ++n) {
      read(context, n, {0, tiles()}, inputs);
      for (int64_t first = mine.first * lanes; first < mine.last * lanes; first += lanes) {
        context.kernels.winograd_few_tiles({.inputs = inputs.first,
                                            .channels = in.shape[1],
                                            .weights = weights + first * 9 * in.shape[1],
                                            .products = products.first});
        write(context, n, {0, tiles()}, {first, 1}, products);
      }
    }
  }
};

}  // namespace

WinogradForm winograd_form(const Conv& conv, ConvAlgorithm algorithm) {
  return {.m = algorithm == ConvAlgorithm::kWinograd2 ? 2 : 4, .stride = int(conv.stride[0])};
}

void add_winograd(ProgramBuilder& builder, const FusedLayer& layer, ConvAlgorithm algorithm) {
  const Node& node = builder.node(layer.head);
  const auto& conv = std::get<Conv>(node.op);
  const Kernels& kernels = builder.kernels();
  Transforms transforms{winograd_form(conv, algorithm), kernels.lanes,
                        builder.pixels(node.inputs[0])};
  if (conv.padding_mode == PadMode::kConstant) {
    transforms.pad_top = conv.padding[0];
    transforms.pad_left = conv.padding[1];
  } else {
    transforms.in = padded(builder, transforms.in, conv.padding, conv.padding_mode);
  }
  const Destination destination = destination_of(builder, layer);
  transforms.out = destination.out;
  transforms.residual = destination.residual;
  transforms.bias = padded_floats(builder, layer.shift);
  transforms.zeros =
      builder.zeros(transforms.in.shape[1] + kernels.most_vectors * transforms.lanes);
  transforms.activation = activation_of(builder, layer);
  transforms.kernel = conv.weight.tensor;
  transforms.scale = layer.scale;

  const int64_t flops = flops_of(builder.graph(), node);
  const auto add = [&](const auto& step, const char* kernel) {
    builder.add(step, {.kernel = kernel,
                       .flops = flops,
                       .cycles = flops / (8 / step.stride * step.lanes),
                       .scratch = step.scratch(),
                       .most_parts = step.most_parts()});
  };
  Tensor storage;
  const Filters filters = filters_of(node.op, layer, storage);
  if (algorithm == ConvAlgorithm::kWinogradFewTiles) {
    add(FewTiles(builder, layer, transforms, filters), "winograd 4x4, few tiles");
  } else {
    add(Blocked(builder, layer, transforms, filters),
        transforms.m == 2 ? "winograd 2x2" : "winograd 4x4");
  }
  if (destination.residual) builder.allow_overwriting(*destination.residual, destination.out);
  builder.complete(layer.last, destination.out);
}

}  // namespace refcnn::fast

#include "fast/steps/banded.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/image.hpp"

namespace refcnn::fast {
namespace {

// A band has enough pixels to fill the GEMM kernel's tiles. A small map stays whole, so that
// threads can share its channels, and each reads only its own weights.
constexpr int64_t kBandPixels = 112;
constexpr int64_t kWholeMapPixels = 256;

int64_t height_of(const Shape& shape) { return shape.size() == 4 ? shape[2] : 1; }

int64_t band_rows_of(const Node& window) {
  const int64_t height = height_of(window.shape);
  if (height * window.shape.back() <= kWholeMapPixels) return height;
  return std::min(height, ceil_div(kBandPixels, window.shape.back()));
}

/// For each panel of channels, the input rows of a band are produced into a padded tile in scratch
/// memory, and the window runs over that. A tile is a ring of rows, so that those which two bands
/// share stay where they are.
struct Banded {
  std::optional<Product> producer;
  /// Copied into the tiles where there is no producer.
  View in;
  /// Whether `in` has its padding, so that the window reads it where it lies.
  bool is_framed = false;
  std::vector<Panel> panels;
  int64_t images, in_height, in_width, out_height, out_width, lanes;

  Window window;
  int64_t pad_top, pad_left;
  const float* weights = nullptr;
  float fill = 0;
  std::optional<View> residual;
  Activation activation;

  int64_t band_rows, tile_width, tile_channels;
  /// The place in a tile of each input pixel of each row, for two turns of the ring.
  Offsets tile_pixels;

  std::optional<Product> projection;
  std::optional<Destination> destination;
  /// The window's output. With a projection, this is one band of scratch memory.
  View out;

  Views reads() const {
    Views views = producer ? producer->reads() : Views{in};
    if (residual) views.push_back(*residual);
    return joined(views, destination ? destination->reads() : Views{});
  }
  Views writes() const { return {destination ? destination->out : out}; }

  int64_t ring_rows() const { return window.rows_for(band_rows); }
  int64_t tile_row() const { return tile_width * tile_channels; }
  int64_t tile_size() const { return round_up(ring_rows() * tile_row(), kLine); }
  int64_t tiles() const { return is_framed ? 0 : band_rows < out_height ? std::ssize(panels) : 1; }
  int64_t scratch() const {
    return tiles() * tile_size() + (projection ? band_rows * out.strides[2] : 0);
  }

  /// The input rows that two neighbouring bands both read.
  int64_t shared_rows() const { return std::max<int64_t>(window.rows_for(1) - window.stride_y, 0); }

  /// How many parts the rows can be cut into before a twentieth of them is produced twice.
  int64_t most_parts() const {
    return producer && shared_rows() > 0 ? 1 + in_height / (20 * shared_rows()) : out_height;
  }

  void fill_floats(const Context& context, float* first, int64_t rows, int64_t length) const {
    const Activation none;
    const Operand value{&fill, 0, 0};
    if (rows <= 0 || length <= 0) return;
    context.kernels.elementwise({.function = ElementwiseCall::kCopy,
                                 .a = value,
                                 .b = value,
                                 .c = value,
                                 .out = first,
                                 .out_stride = tile_row(),
                                 .rows = rows,
                                 .length = length,
                                 .activation = &none});
  }

  void fill_sides(const Context& context, float* tile) const {
    const int64_t right = (pad_left + in_width) * tile_channels;
    fill_floats(context, tile, ring_rows(), pad_left * tile_channels);
    fill_floats(context, tile + right, ring_rows(), tile_row() - right);
  }

  /// Puts these rows of the padded input in the tile.
  void produce(const Context& context, int64_t n, int64_t panel, Range rows, float* tile,
               bool is_first) const {
    const Range inside{std::clamp(pad_top, rows.first, rows.last),
                       std::clamp(pad_top + in_height, rows.first, rows.last)};
    for (int64_t y = rows.first; y < rows.last; ++y) {
      if (y >= inside.first && y < inside.last) continue;
      fill_floats(context, tile + y % ring_rows() * tile_row(), 1, tile_row());
    }
    if (inside.size() == 0) return;
    if (producer) {
      const float* input = context.at(producer->source().channels.view);
      const int64_t first = (n * in_height + inside.first - pad_top) * in_width;
      const Range pixels{first, first + inside.size() * in_width};
      const Prefetch next =
          producer->input_of(input, panel, {pixels.last, pixels.last + pixels.size()});
      return producer->multiply(context, input, panel, pixels,
                                {tile, &tile_pixels[inside.first % ring_rows() * in_width]},
                                is_first ? std::nullopt : std::optional(next));
    }
    const Activation none;
    const auto image = image_of<const float>(context, in, n, panels[panel].first_output);
    for (int64_t y = inside.first; y < inside.last; ++y) {
      const Operand row{image.at(y - pad_top, 0), image.pixel_stride, 1};
      context.kernels.elementwise({.function = ElementwiseCall::kCopy,
                                   .a = row,
                                   .b = row,
                                   .c = row,
                                   .out = tile + tile_pixels[y % ring_rows() * in_width],
                                   .out_stride = tile_channels,
                                   .rows = in_width,
                                   .length = panels[panel].vectors * lanes,
                                   .activation = &none});
    }
  }

  void run_band(const Context& context, int64_t n, Range band, bool is_first,
                Range own_panels) const {
    const int64_t top = band.first * window.stride_y;
    const int64_t kept = is_first ? 0 : shared_rows();
    float* band_out = context.scratch + tiles() * tile_size();
    for (int64_t i = own_panels.first; i < own_panels.last; ++i) {
      const Panel& panel = panels[i];
      float* tile = context.scratch + (tiles() > 1 ? i - own_panels.first : 0) * tile_size();
      if (!is_framed)
        produce(context, n, i, {top + kept, top + window.rows_for(band.size())}, tile, is_first);
      const int64_t ring = is_framed ? in_height : ring_rows();
      float* result = projection
                          ? band_out
                          : context.at(out) + n * out.strides[0] + band.first * out.strides[2];
      const int64_t weights_before = panel.first_output * (1 + window.height * window.width);
      Pixels<const float> added{};
      if (residual) {
        added = image_of<const float>(context, *residual, n, panel.first_output);
        added.data = added.at(band.first, 0);
      }
      const Activation own = activation.from_channel(panel.first_output);
      context.kernels.window({.in = is_framed
                                        ? image_of<const float>(context, in, n, panel.first_output)
                                        : Pixels<const float>{tile, tile_row(), tile_channels},
                              .first_row = top % ring,
                              .ring_rows = ring,
                              .out = {result + panel.first_output, out.strides[2], out.strides[3]},
                              .residual = added,
                              .rows = band.size(),
                              .columns = out_width,
                              .vectors = panel.vectors,
                              .window = window,
                              .weights = weights != nullptr ? weights + weights_before : nullptr,
                              .activation = &own});
    }
    for (size_t i = 0; projection && i < projection->panels().size(); ++i) {
      const int64_t first_pixel = (n * out_height + band.first) * out_width;
      projection->multiply(context, band_out, i, {0, band.size() * out_width},
                           destination->target(context, projection->panels()[i], first_pixel),
                           is_first ? std::nullopt : std::optional(Prefetch()));
    }
  }

  void operator()(const Context& context) const {
    const auto count = std::ssize(panels);
    const bool by_panels = (band_rows == out_height || context.parts > most_parts()) &&
                           !projection &&
                           (count % context.parts == 0 || count > 2 * context.parts + 1);
    const Range rows = by_panels ? Range{0, out_height} : context.share(out_height);
    const Range own_panels = by_panels ? context.share(count) : Range{0, count};
    for (int64_t i = 0; i < std::min(tiles(), own_panels.size()); ++i)
      fill_sides(context, context.scratch + i * tile_size());
    for (int64_t n = 0; n < images; ++n) {
      for (int64_t y = rows.first; y < rows.last; y += band_rows) {
        run_band(context, n, {y, std::min(y + band_rows, rows.last)}, y == rows.first, own_panels);
      }
    }
  }
};

template <class WindowOp>
void set_window(Banded& step, const WindowOp& op, const Shape& kernel, const Shape& padding) {
  const bool flat = op.stride.size() == 1;
  step.window = window_of(op, kernel);
  step.pad_top = flat ? 0 : padding[0];
  step.pad_left = padding[flat ? 0 : 1];
}

const float* depthwise_weights(ProgramBuilder& builder, const FusedLayer& layer) {
  Tensor storage;
  const Filters filters = filters_of(builder.node(layer.head).op, layer, storage);
  const int64_t lanes = builder.kernels().lanes;
  const int64_t count = round_up(filters.outputs, lanes) * (1 + filters.taps);
  return builder.packed<float>(layer, "depthwise", count, [&](float* packed) {
    std::fill_n(packed, count, 0.0F);
    for (int64_t c = 0; c < filters.outputs; ++c) {
      float* lane = packed + c / lanes * lanes * (1 + filters.taps) + c % lanes;
      lane[0] = static_cast<float>(layer.shift[c]);
      for (int64_t tap = 0; tap < filters.taps; ++tap) {
        lane[(1 + tap) * lanes] =
            static_cast<float>(filters.weight(c * filters.taps + tap) * layer.scale[c]);
      }
    }
  });
}

void set_source(ProgramBuilder& builder, const Chain& chain, Banded& step) {
  const Node& node = builder.node(chain.window->head);
  Shape shape = builder.node(node.inputs[0]).shape;
  const auto* conv = std::get_if<Conv>(&node.op);
  if (chain.producer != nullptr) {
    step.producer =
        conv_product(builder, *chain.producer, builder.node(chain.producer->head).inputs[0]);
    step.panels = step.producer->panels();
  } else {
    View in = builder.pixels(node.inputs[0]);
    step.is_framed = conv != nullptr && (conv->padding_mode != PadMode::kConstant ||
                                         conv->padding == Shape(conv->padding.size()) ||
                                         builder.frame_around(in, conv->padding));
    if (step.is_framed) {
      in = padded(builder, in, conv->padding, conv->padding_mode);
      shape = in.shape;
      step.pad_top = step.pad_left = 0;
    }
    step.in = as_images(in);
    step.panels = Filters{{}, shape[1], 1, 1, 1}.panels(builder.kernels());
  }
  step.images = shape[0];
  step.in_height = height_of(shape);
  step.in_width = shape.back();
}

}  // namespace

bool is_depthwise(const Node& node) {
  const auto* conv = std::get_if<Conv>(&node.op);
  return conv != nullptr && node.shape.size() <= 4 && conv->groups == node.shape[1] &&
         conv->groups > 1 && conv->weight.tensor.shape()[1] == 1;
}

bool has_bands(const Node& window) { return band_rows_of(window) < height_of(window.shape); }

void add_banded(ProgramBuilder& builder, const Chain& chain) {
  const Node& node = builder.node(chain.window->head);
  Banded step{};
  std::string kernel;
  if (const auto* conv = std::get_if<Conv>(&node.op)) {
    set_window(step, *conv, conv->weight.tensor.shape(), conv->padding);
    step.weights = depthwise_weights(builder, *chain.window);
    step.activation = activation_of(builder, *chain.window);
    if (chain.window->residual) step.residual = as_images(builder.pixels(*chain.window->residual));
    kernel = fmt::format("depthwise {}x{}", step.window.height, step.window.width);
  } else {
    const auto& pool = std::get<Pool>(node.op);
    set_window(step, pool, pool.kernel_size, pool.padding);
    step.fill = -std::numeric_limits<float>::infinity();
    kernel = "max pool";
  }
  set_source(builder, chain, step);

  step.lanes = builder.kernels().lanes;
  step.out_height = height_of(node.shape);
  step.out_width = node.shape.back();
  step.band_rows = band_rows_of(node);
  step.tile_width =
      std::max(step.pad_left + step.in_width, step.window.columns_for(step.out_width));
  for (const Panel& panel : step.panels) {
    step.tile_channels = std::max(step.tile_channels, panel.vectors * step.lanes);
  }
  require_addressable(element_count(Shape{step.ring_rows(), step.tile_row()}));
  step.tile_pixels =
      View{0, 0, {2, step.ring_rows(), step.in_width}, {0, step.tile_row(), step.tile_channels}}
          .offsets({0, 1, 2});
  for (std::int32_t& pixel : step.tile_pixels) {
    pixel += static_cast<std::int32_t>(step.pad_left * step.tile_channels);
  }

  int64_t flops = flops_of(builder.graph(), node);
  View result;
  if (chain.projection != nullptr) {
    Shape band = node.shape;
    band[0] = 1;
    band[2] = step.band_rows;
    // Only its strides matter: no step uses the buffer, so it takes no space in the arena.
    step.out = builder.allocate_pixels(band);
    step.projection = conv_product(builder, *chain.projection, builder.channels(step.out));
    step.destination = destination_of(builder, *chain.projection);
    result = step.destination->out;
    flops += flops_of(builder.graph(), builder.node(chain.projection->head));
    kernel += " + 1x1";
  } else {
    result = builder.allocate_pixels_for(chain.window->last);
    step.out = as_images(result);
  }
  if (step.producer) {
    flops += step.producer->flops();
    kernel = "conv + " + kernel;
  }
  const int64_t cycles = flops / (4 * step.lanes) + element_count(node.shape) / 4;
  const Cost cost{.kernel = kernel,
                  .flops = flops,
                  .cycles = cycles,
                  .scratch = step.scratch(),
                  .most_parts = step.most_parts()};
  builder.add(std::move(step), cost);
  builder.complete((chain.projection != nullptr ? chain.projection : chain.window)->last, result);
}

}  // namespace refcnn::fast

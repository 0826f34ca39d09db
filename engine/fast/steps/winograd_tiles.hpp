// The transforms of Winograd's tiles, which its two algorithms share. Only winograd.cpp includes
// this.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "fast/steps/image.hpp"
#include "fast/steps/product.hpp"

namespace refcnn::fast {

/// Where the planes of some tiles lie in scratch memory.
struct Planes {
  float* first;
  int64_t plane_stride, tile_stride, vector_stride;
};

/// The transforms of a layer's input and output, around its products.
struct Transforms : WinogradForm {
  int64_t lanes;
  View in, out;
  std::optional<View> residual;
  int64_t pad_top, pad_left;
  const float* bias;
  /// As many as a pixel of the input, or a panel, has.
  const float* zeros;
  Activation activation;
  /// The layer's own weights and their factors, for compute_directly().
  Tensor kernel;
  std::vector<double> scale;

  Views reads() const { return residual ? Views{in, *residual} : Views{in}; }
  Views writes() const { return {out}; }

  int64_t tiles_across() const { return ceil_div(out.shape[3], m); }
  int64_t tiles() const { return ceil_div(out.shape[2], m) * tiles_across(); }

  WinogradTiles tiles_of(const View& image, Range block, int64_t vectors, const Planes& at) const {
    return {.form = {m, stride},
            .first = block.first,
            .count = block.size(),
            .tiles_across = tiles_across(),
            .height = image.shape[2],
            .width = image.shape[3],
            .vectors = vectors,
            .planes = at.first,
            .plane_stride = at.plane_stride,
            .tile_stride = at.tile_stride,
            .vector_stride = at.vector_stride};
  }

  void read(const Context& context, int64_t n, Range block, const Planes& to) const {
    context.kernels.winograd_input({.tiles = tiles_of(in, block, ceil_div(in.shape[1], lanes), to),
                                    .in = image_of<const float>(context, in, n),
                                    .pad_top = pad_top,
                                    .pad_left = pad_left,
                                    .zeros = zeros});
  }

  void write_tiles(const Context& context, int64_t n, Range tiles, const Panel& panel,
                   const Planes& from) const {
    const int64_t channel = panel.first_output;
    const Activation own = activation.from_channel(channel);
    context.kernels.winograd_output(
        {.tiles = tiles_of(out, tiles, panel.vectors, from),
         .out = image_of<float>(context, out, n, channel),
         .residual = residual ? image_of<const float>(context, *residual, n, channel)
                              : Pixels<const float>{},
         .bias = bias + channel,
         .activation = &own});
  }

  /// Whether the tile's inputs were finite. Each of them goes into one of the four corner sums.
  bool is_finite(const Planes& products, int64_t tile) const {
    const auto at = [&](int64_t plane) {
      return products.first[plane * products.plane_stride + tile * products.tile_stride];
    };
    return std::isfinite(at(0) + at(sum_side() - 1) + at(sums() - sum_side()) + at(sums() - 1));
  }

  float direct_sum(const Pixels<const float>& image, int64_t output, int64_t y, int64_t x) const {
    const int64_t channels = in.shape[1];
    const std::byte* filter =
        kernel.bytes().data() + output * channels * 9 * dtype_size(kernel.dtype());
    double sum = 0;
    for (int64_t c = 0; c < channels && !std::isnan(sum); ++c) {
      std::array<float, 9> taps;
      convert_elements<float>(kernel.dtype(), filter + c * 9 * dtype_size(kernel.dtype()), taps);
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t row = y * stride + tap / 3 - pad_top;
        const int64_t column = x * stride + tap % 3 - pad_left;
        const bool inside = row >= 0 && row < in.shape[2] && column >= 0 && column < in.shape[3];
        sum += (inside ? image.at(row, column)[c] : 0) * (taps[tap] * scale[output]);
      }
    }
    return static_cast<float>(sum + bias[output]);
  }

  /// The transforms would spread a NaN over the tile, and make NaN of an infinity.
  void compute_directly(const Context& context, int64_t n, int64_t tile, const Panel& panel) const {
    const int64_t first = panel.first_output;
    const int64_t count = std::min(panel.vectors * lanes, out.shape[1] - first);
    const int64_t top = tile / tiles_across() * m, left = tile % tiles_across() * m;
    for (int64_t y = top; y < std::min(top + m, out.shape[2]); ++y) {
      for (int64_t x = left; x < std::min(left + m, out.shape[3]); ++x) {
        float* pixel = image_of<float>(context, out, n, first).at(y, x);
        for (int64_t c = 0; c < count; ++c) {
          const float added =
              residual ? image_of<float>(context, *residual, n, first).at(y, x)[c] : 0;
          pixel[c] = direct_sum(image_of<const float>(context, in, n), first + c, y, x) + added;
        }
        activate_row(context, activation.from_channel(first), pixel, count);
      }
    }
  }

  void write(const Context& context, int64_t n, Range block, const Panel& panel,
             const Planes& products) const {
    for (int64_t first = 0, last = 0; first < block.size(); first = ++last) {
      while (last < block.size() && is_finite(products, last)) ++last;
      Planes from = products;
      from.first += first * products.tile_stride;
      if (last > first)
        write_tiles(context, n, {block.first + first, block.first + last}, panel, from);
      if (last < block.size()) compute_directly(context, n, block.first + last, panel);
    }
  }
};

}  // namespace refcnn::fast

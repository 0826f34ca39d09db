#include "fast/steps/norms.hpp"

#include <algorithm>
#include <cmath>

#include "fast/float_mode.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/lines.hpp"
#include "fast/steps/product.hpp"

namespace refcnn::fast {
namespace {

/// Pixels whose moments are summed in float32. It is fixed, so that threads do not change the bits.
constexpr int64_t kChunk = 128;

/// `in` is samples x channels x pixels, and `moments` samples x chunks x 3 x padded channels.
struct ChunkMoments {
  View in, moments;

  Views reads() const { return {in}; }
  Views writes() const { return {moments}; }

  void operator()(const Context& context) const {
    const int64_t chunks = moments.shape[1];
    const Range mine = context.share(in.shape[0] * chunks);
    for (int64_t i = mine.first; i < mine.last; ++i) {
      const int64_t first = i % chunks * kChunk;
      context.kernels.moments(
          {.in = context.at(in) + i / chunks * in.strides[0] + first * in.strides[2],
           .pixel_stride = in.strides[2],
           .pixels = std::min(kChunk, in.shape[2] - first),
           .channels = moments.shape[3],
           .out = context.at(moments) + i * moments.strides[1]});
    }
  }
};

/// Joins the chunks in float64. `factors` is samples x 3 x padded channels: means, factors and
/// shifts.
struct GroupFactors {
  View moments, factors;
  int64_t pixels, groups;
  double eps;
  std::vector<double> weight, bias;

  Views reads() const { return {moments}; }
  Views writes() const { return {factors}; }

  void operator()(const Context& context) const {
    const int64_t width = moments.shape[3], size = std::ssize(weight) / groups;
    for (int64_t n = 0; n < moments.shape[0]; ++n) {
      for (int64_t first = 0; first < std::ssize(weight); first += size) {
        const float* sample = context.at(moments) + n * moments.strides[0];
        // Distances from one of the values keep their digits where the mean is large.
        const double origin = sample[first];
        double sum = 0, squares = 0;
        for (int64_t chunk = 0; chunk < moments.shape[1]; ++chunk) {
          const auto count = double(std::min(kChunk, pixels - chunk * kChunk));
          const float* own = sample + chunk * moments.strides[1];
          for (int64_t c = first; c < first + size; ++c) {
            const double distance = own[c] - origin, part = own[width + c];
            sum += part + count * distance;
            squares += own[2 * width + c] + distance * (2 * part + count * distance);
          }
        }
        const double offset = sum / double(size * pixels), mean = origin + offset;
        const double factor =
            1 / std::sqrt(std::max(squares / double(size * pixels) - offset * offset, 0.0) + eps);
        float* out = context.at(factors) + n * factors.strides[0];
        for (int64_t c = first; c < first + size; ++c) {
          out[c] = float(mean);
          out[width + c] = float(factor * weight[c]);
          out[2 * width + c] = float(bias[c] + (out[c] - mean) * factor * weight[c]);
        }
      }
    }
  }
};

/// Goes by rows, because `out` may lie inside a frame of padding.
struct Standardize {
  View in, factors, out;
  Offsets from, to;
  const float* slopes;
  Activation activation;

  Views reads() const { return {in, factors}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    const int64_t width = factors.shape[2], rows = std::ssize(to) / out.shape[0],
                  columns = out.shape.back();
    const Range mine = context.share(std::ssize(to) * columns);
    for (int64_t i = mine.first, count = 0; i < mine.last; i += count) {
      const int64_t row = i / columns, column = i % columns;
      count = std::min(columns - column, mine.last - i);
      const float* own = context.at(factors) + row / rows * factors.strides[0];
      context.kernels.standardize({.in = context.at(in) + from[row] + column * in.strides.back(),
                                   .in_stride = in.strides.back(),
                                   .out = context.at(out) + to[row] + column * out.strides.back(),
                                   .out_stride = out.strides.back(),
                                   .pixels = count,
                                   .channels = width,
                                   .means = own,
                                   .factors = own + width,
                                   .shifts = own + 2 * width,
                                   .slopes = slopes,
                                   .activation = &activation});
    }
  }
};

std::vector<double> values_or(const Weight& weight, int64_t count, double otherwise) {
  std::vector<double> values = weight ? weight.tensor.to_vector<double>() : std::vector{otherwise};
  values.resize(count, values.front());
  return values;
}

View with_pixel_axis(const View& view) {
  return view.rank() > 2 ? view : *view.reshaped({view.shape[0], view.shape[1], 1});
}

}  // namespace

void add_group_norm(ProgramBuilder& builder, NodeId id, NodeId last) {
  const Node& node = builder.node(id);
  const auto& op = std::get<GroupNorm>(node.op);
  const int64_t samples = node.shape[0], channels = node.shape[1],
                width = round_up(channels, builder.kernels().lanes);
  const Shape flat = {samples, channels, element_count(node.shape, 2, std::ssize(node.shape))};
  View in = builder.pixels(node.inputs[0]);
  if (!in.reshaped(flat)) {
    const View copy = builder.allocate_pixels(in.shape);
    add_copy(builder, copy, in);
    in = copy;
  }
  const int64_t cycles = element_count(flat) / 4;
  const View moments =
      builder.allocate({samples, ceil_div(flat[2], kChunk), 3, width}, {0, 1, 2, 3}, false);
  builder.add(ChunkMoments{*in.reshaped(flat), moments}, {.kernel = "moments", .cycles = cycles});
  const View factors = builder.allocate({samples, 3, width}, {0, 1, 2}, false);
  builder.add(GroupFactors{moments, factors, flat[2], op.num_groups, op.eps,
                           values_or(op.weight, channels, 1), values_or(op.bias, channels, 0)},
              {.kernel = "moments"});

  const auto* unary = std::get_if<Unary>(&builder.node(last).op);
  const auto* prelu = std::get_if<PRelu>(&builder.node(last).op);
  const View out = builder.allocate_pixels_for(last);
  const View from = with_pixel_axis(in), to = with_pixel_axis(out);
  const Shape rows = other_axes(to.rank() - 1, {1});
  builder.add(
      Standardize{from, factors, to, from.offsets(rows), to.offsets(rows),
                  padded_floats(
                      builder, values_or(prelu != nullptr ? prelu->weight : Weight(), channels, 1)),
                  unary != nullptr ? Activation(*unary) : Activation()},
      {.kernel = "group norm", .cycles = cycles});
  builder.allow_overwriting(in, out);
  builder.complete(last, out);
}

void add_layer_norm(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const auto& op = std::get<LayerNorm>(node.op);
  const bool is_one_axis = op.dim + 1 == std::ssize(node.shape);
  Shape flat(node.shape.begin(), node.shape.begin() + op.dim);
  flat.push_back(element_count(node.shape, op.dim, std::ssize(node.shape)));
  View in = is_one_axis
                ? builder.pixels(node.inputs[0], op.dim)
                : builder.allocate(node.shape, axis_range(0, std::ssize(node.shape)), false);
  if (!is_one_axis) add_copy(builder, in, builder.view(node.inputs[0]));
  const View out =
      is_one_axis ? builder.allocate_pixels_for(id, op.dim) : builder.allocate_pixels(flat, op.dim);
  add_each_row(builder, is_one_axis ? in : *in.reshaped(flat), out, op.dim, "layer norm",
               [weight = padded_floats(builder, values_or(op.weight, flat.back(), 1)),
                bias = padded_floats(builder, values_or(op.bias, flat.back(), 0)),
                eps = float(op.eps)](const Kernels& kernels, const RowsCall& call) {
                 kernels.normalize_rows(call, weight, bias, eps);
               });
  builder.complete(id, is_one_axis ? out : *out.reshaped(node.shape));
}

}  // namespace refcnn::fast

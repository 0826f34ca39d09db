#include "fast/steps/resample.hpp"

#include <cmath>

#include "fast/steps/image.hpp"

namespace refcnn::fast {
namespace {

struct PackedTaps {
  Offsets first = {0};
  Offsets index;
  std::vector<float> weight;

  explicit PackedTaps(const Taps& taps) {
    for (const std::vector<Tap>& position : taps) {
      for (const Tap& tap : position) {
        index.push_back(static_cast<std::int32_t>(tap.index));
        weight.push_back(static_cast<float>(tap.weight));
      }
      first.push_back(static_cast<std::int32_t>(index.size()));
    }
  }

  TapTable table() const { return {first.data(), index.data(), weight.data()}; }
};

struct ResampleImages {
  View in, out;
  PackedTaps y, x;
  int64_t vectors;
  bool largest;

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const bool by_rows = out.shape[2] >= context.parts;
    const Range rows = by_rows ? context.share(out.shape[2]) : Range{0, out.shape[2]};
    const Range mine = by_rows ? Range{0, vectors} : context.share(vectors);
    const int64_t channel = mine.first * context.kernels.lanes;
    for (int64_t n = 0; n < out.shape[0]; ++n) {
      context.kernels.resample({.in = image_of<const float>(context, in, n, channel),
                                .out = image_of<float>(context, out, n, channel),
                                .first_row = rows.first,
                                .last_row = rows.last,
                                .columns = out.shape[3],
                                .vectors = mine.size(),
                                .y = y.table(),
                                .x = x.table(),
                                .largest = largest});
    }
  }
};

/// The general path: one axis of any tensor.
struct ResampleAxis {
  View in, out;
  int64_t axis;
  Taps taps;
  bool largest;
  Offsets from = in.offsets(other_axes(in.rank(), {axis}));
  Offsets to = out.offsets(other_axes(out.rank(), {axis}));

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const Range lines = context.share(std::ssize(to));
    for (int64_t line = lines.first; line < lines.last; ++line) {
      for (int64_t i = 0; i < std::ssize(taps); ++i) {
        double result = largest ? -HUGE_VAL : 0;
        for (const Tap& tap : taps[i]) {
          const double value = context.at(in)[from[line] + tap.index * in.strides[axis]];
          if (!largest) result += tap.weight * value;
          if (largest && (value > result || std::isnan(value))) result = value;
        }
        context.at(out)[to[line] + i * out.strides[axis]] = static_cast<float>(result);
      }
    }
  }
};

void add_images(ProgramBuilder& builder, NodeId id, const std::vector<Taps>& taps, bool largest) {
  const View in = builder.pixels(builder.node(id).inputs[0]);
  const View out = builder.allocate_pixels_for(id);
  ResampleImages step{.in = as_images(in),
                      .out = as_images(out),
                      .y = PackedTaps(taps.size() == 4 ? taps[2] : Taps{{{0, 1}}}),
                      .x = PackedTaps(taps.back()),
                      .vectors = builder.vectors_in(out.shape[1]),
                      .largest = largest};
  const int64_t cycles =
      2 * out.shape[0] * step.vectors * std::ssize(step.y.index) * std::ssize(step.x.index);
  builder.add(std::move(step), {.kernel = largest ? "max pool" : "resample", .cycles = cycles});
  builder.complete(id, out);
}

View add_axis(ProgramBuilder& builder, const View& in, int64_t axis, const Taps& taps,
              bool largest) {
  Shape shape = in.shape;
  shape[axis] = std::ssize(taps);
  View out = builder.allocate(shape, in.memory_order(), false);
  builder.add(ResampleAxis{in, out, axis, taps, largest},
              {.kernel = "plain resample", .cycles = 8 * element_count(shape)});
  return out;
}

}  // namespace

void add_resample(ProgramBuilder& builder, NodeId id, const std::vector<Taps>& taps, bool largest) {
  const NodeId input = builder.node(id).inputs[0];
  const Shape& shape = builder.node(input).shape;
  if ((shape.size() == 3 || shape.size() == 4) && is_identity(taps[0], shape[0]) &&
      is_identity(taps[1], shape[1])) {
    return add_images(builder, id, taps, largest);
  }
  View value = builder.view(input);
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (!is_identity(taps[axis], shape[axis])) {
      value = add_axis(builder, value, axis, taps[axis], largest);
    }
  }
  builder.bind(id, {value});
}

}  // namespace refcnn::fast

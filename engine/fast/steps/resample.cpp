#include "fast/steps/resample.hpp"

#include <algorithm>
#include <cmath>

#include "fast/steps/copy.hpp"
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

/// One axis of a row-major tensor, seen as blocks x positions x rows of neighbours.
struct ResampleAxis {
  View in, out;
  PackedTaps taps;
  bool largest;

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  float value_at(const float* line, int64_t position) const {
    float result = largest ? -HUGE_VALF : 0;
    for (int64_t i = taps.first[position]; i < taps.first[position + 1]; ++i) {
      const float value = line[taps.index[i] * in.shape[2]];
      result = !largest                              ? result + taps.weight[i] * value
               : value > result || std::isnan(value) ? value
                                                     : result;
    }
    return result;
  }

  void operator()(const Context& context) const {
    const int64_t positions = out.shape[1], length = out.shape[2];
    const Range mine = context.share(out.shape[0] * positions);
    const float* block = context.at(in) + mine.first / positions * in.shape[1] * length;
    float* row = context.at(out) + mine.first * length;
    for (int64_t i = mine.first, position = i % positions; i < mine.last; ++i, row += length) {
      if (const int64_t first = taps.first[position]; length >= context.kernels.lanes) {
        context.kernels.blend_rows({.in = block,
                                    .row_stride = length,
                                    .index = taps.index.data() + first,
                                    .weight = taps.weight.data() + first,
                                    .taps = taps.first[position + 1] - first,
                                    .length = length,
                                    .out = row,
                                    .largest = largest});
      } else {
        for (int64_t j = 0; j < length; ++j) row[j] = value_at(block + j, position);
      }
      if (++position < positions) continue;
      position = 0;
      block += in.shape[1] * length;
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

/// Where every output is one of the inputs, which one.
std::optional<IndexMaps> picks_of(const std::vector<Taps>& taps) {
  IndexMaps maps;
  for (const Taps& axis : taps) {
    Shape& map = maps.emplace_back();
    for (const std::vector<Tap>& position : axis) {
      if (position.size() != 1 || position[0].weight != 1) return std::nullopt;
      map.push_back(position[0].index);
    }
  }
  return maps;
}

void add_planes(ProgramBuilder& builder, NodeId id, const std::vector<Taps>& taps, bool largest) {
  View value = row_major(builder, builder.view(builder.node(id).inputs[0]));
  Shape axes, shape = value.shape;
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (!is_identity(taps[axis], shape[axis])) axes.push_back(axis);
  }
  if (axes.empty()) return builder.bind(id, {value});
  // The last axis has no neighbours to fill a vector, so it goes while the tensor is smallest.
  if (std::ssize(taps.back()) > shape.back()) std::ranges::reverse(axes);
  const View result = builder.allocate_result(id);
  if (const std::optional<IndexMaps> maps = picks_of(taps)) {
    add_copy(builder, result, value, *maps);
    return builder.complete(id, result);
  }
  for (const int64_t axis : axes) {
    Shape folded = {element_count(shape, 0, axis), shape[axis],
                    element_count(shape, axis + 1, std::ssize(shape))};
    const View in = *value.reshaped(folded);
    folded[1] = shape[axis] = std::ssize(taps[axis]);
    value =
        axis == axes.back() ? *result.reshaped(folded) : builder.allocate(folded, {0, 1, 2}, false);
    builder.add(ResampleAxis{in, value, PackedTaps(taps[axis]), largest},
                {.kernel = "resample planes", .cycles = element_count(folded)});
  }
  builder.complete(id, result);
}

}  // namespace

void add_resample(ProgramBuilder& builder, NodeId id, const std::vector<Taps>& taps, bool largest) {
  const Node& node = builder.node(id);
  const Shape& shape = builder.node(node.inputs[0]).shape;
  const bool keeps_channels = (shape.size() == 3 || shape.size() == 4) &&
                              is_identity(taps[0], shape[0]) && is_identity(taps[1], shape[1]);
  // An enlarged output is better rearranged for the caller before it grows.
  const bool grows_for_caller =
      builder.graph().outputs.back().node == id && element_count(node.shape) > element_count(shape);
  const bool is_narrow_plane = keeps_channels && 2 * shape[1] <= builder.kernels().lanes &&
                               element_count(node.shape) > element_count(shape) &&
                               builder.view(node.inputs[0]).strides.back() == 1;
  keeps_channels && !grows_for_caller && !is_narrow_plane ? add_images(builder, id, taps, largest)
                                                          : add_planes(builder, id, taps, largest);
}

}  // namespace refcnn::fast

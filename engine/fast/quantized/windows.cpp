// Quantized pools, resizes and reductions: each output pixel is made from a list of input pixels.
#include <algorithm>
#include <utility>

#include "fast/quantized/steps.hpp"

namespace refcnn::fast {
namespace {

using Ending = QuantizedWindowCall::Ending;

struct QuantizedWindows {
  StoredView in;
  View out;
  Ending ending;
  /// Channels, which lie next to each other on both sides.
  int64_t length;
  Offsets out_offsets;
  /// Pixel i reads the entries from starts[i] up to starts[i + 1].
  Offsets starts, offsets, weights;
  Multipliers multipliers;
  ByteOutput output;

  Views reads() const { return {in.view}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const Range pixels = context.share(std::ssize(out_offsets));
    context.kernels.quantized.window({.ending = ending,
                                      .in = in.at(context, 0),
                                      .starts = starts.data() + pixels.first,
                                      .offsets = offsets.data(),
                                      .weights = weights.data(),
                                      .pixels = pixels.size(),
                                      .length = length,
                                      .rescaler = multipliers.from(),
                                      .output = output,
                                      .out = context.at<std::uint8_t>(out),
                                      .out_offsets = out_offsets.data() + pixels.first});
  }
};

/// Two taps for each output, whose weights add up to 1024.
Taps interpolation_taps(const Resize& op, int64_t in, int64_t out) {
  const bool corners = op.coordinates == Resize::Coordinates::kAlignCorners && out > 1;
  const int64_t step =
      corners ? (1024 * (in - 1) + (out - 1) / 2) / (out - 1) : (1024 * in + out / 2) / out;
  Taps taps;
  for (int64_t i = 0; i < out; ++i) {
    const int64_t position =
        i * step + (op.coordinates == Resize::Coordinates::kHalfPixel ? step / 2 - 512 : 0);
    const int64_t below = std::min(position / 1024, in - 1),
                  above = std::min((position + 1023) / 1024, in - 1);
    const int64_t share = below == above ? 0 : position - 1024 * below;
    taps.push_back({{below, double(1024 - share)}, {above, double(share)}});
  }
  return taps;
}

Taps whole_axis(int64_t size, bool reduced) {
  Taps taps(reduced ? 1 : size);
  for (int64_t i = 0; i < size; ++i) taps[reduced ? 0 : i].push_back({i, 1});
  return taps;
}

Taps taps_along(const Op& op, int64_t axis, const Shape& in, const Shape& out) {
  const auto rank = std::ssize(in);
  if (const auto* pool = std::get_if<Pool>(&op)) return axis_taps(*pool, axis, in, out);
  if (const auto* pool = std::get_if<AdaptivePool>(&op)) return axis_taps(*pool, axis, in, out);
  const auto* resize = std::get_if<Resize>(&op);
  if (resize == nullptr || !resize->mixes(axis, rank))
    return whole_axis(in[axis], mixes_axis(op, axis, rank));
  return resize->mode == Resize::Mode::kNearest ? axis_taps(*resize, axis, in, out)
                                                : interpolation_taps(*resize, in[axis], out[axis]);
}

Ending ending_of(const Op& op) {
  if (requantization_of(op) != nullptr) return Ending::kRescaling;
  if (is_kind<Pool>(op, Pool::kAverage) || is_kind<AdaptivePool>(op, AdaptivePool::kAverage))
    return Ending::kAverage;
  const auto* resize = std::get_if<Resize>(&op);
  return resize != nullptr && resize->mode == Resize::Mode::kLinear ? Ending::kInterpolation
                                                                    : Ending::kLargest;
}

/// The axis that vectors go along, of those that the op does not mix. A pool takes the channels,
/// and a reduction one that needs no copy, or else the longest.
std::optional<int64_t> vector_axis(const Op& op, const View& in) {
  std::optional<int64_t> best;
  const auto merit = [&](int64_t axis) {
    const bool lies_ready = in.is_contiguous_along(axis) && in.shape[axis] >= kLine / 2;
    return std::tuple(std::holds_alternative<Reduce>(op) ? lies_ready : axis == 1, in.shape[axis]);
  };
  for (int64_t axis = 1; axis < in.rank(); ++axis) {
    if (!mixes_axis(op, axis, in.rank()) && (!best || merit(axis) > merit(*best))) best = axis;
  }
  return best;
}

/// Lists every combination of the taps along `axes`, for each output pixel.
void list_windows(QuantizedWindows& step, const std::vector<Taps>& taps, const Shape& axes) {
  Shape places, place(axes.size(), 0);
  for (const Taps& along : taps) places.push_back(std::ssize(along));
  do {
    std::vector<Tap> cells = {{0, 1}};
    for (size_t i = 0; i < axes.size(); ++i) {
      for (const Tap& outer : std::exchange(cells, {})) {
        for (const Tap& tap : taps[i][place[i]])
          cells.push_back(
              {outer.index + tap.index * step.in.view.strides[axes[i]], outer.weight * tap.weight});
      }
    }
    require_addressable(std::ssize(step.offsets) + std::ssize(cells));
    for (const Tap& cell : cells) {
      step.offsets.push_back(std::int32_t(cell.index));
      if (step.ending == Ending::kInterpolation) step.weights.push_back(std::int32_t(cell.weight));
    }
    step.starts.push_back(std::int32_t(step.offsets.size()));
  } while (next_index(place, places));
}

}  // namespace

void add_quantized_windows(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const Shape& shape = builder.node(node.inputs[0]).shape;
  const auto rank = std::ssize(shape);
  const auto* reduce = std::get_if<Reduce>(&node.op);
  Shape kept = reduce != nullptr ? shape : node.shape;
  for (const int64_t axis : reduce != nullptr ? reduce->dim : Shape()) kept[axis] = 1;
  const std::optional<int64_t> inner = vector_axis(node.op, builder.view(node.inputs[0]));
  const View in = inner ? builder.pixels(node.inputs[0], *inner) : builder.view(node.inputs[0]);
  const View out = inner ? builder.allocate_pixels(kept, *inner, node.element.dtype)
                         : builder.allocate(kept, axis_range(0, rank), false, node.element.dtype);
  const Shape axes = other_axes(rank, inner ? Shape{*inner} : Shape());

  // What only works on stored integers has the zero point 0 on both sides.
  const Requantization* own = requantization_of(node.op);
  const Requantization to = own != nullptr ? *own : Requantization{node.element.dtype};
  const Quantization from = own != nullptr ? input_quantization(builder, id) : Quantization();
  const int64_t count =
      is_kind<Reduce>(node.op, Reduce::kMean) ? element_count(shape) / element_count(kept) : 1;
  QuantizedWindows step{.in = {in, from.zero_point},
                        .out = out,
                        .ending = ending_of(node.op),
                        .length = inner ? round_up(shape[*inner], builder.kernels().lanes) : 1,
                        .out_offsets = out.offsets(axes),
                        .starts = {0},
                        .multipliers = {{mean_multiplier(from, to, count)}, to},
                        .output = byte_output(to)};
  std::vector<Taps> taps;
  for (const int64_t axis : axes) taps.push_back(taps_along(node.op, axis, shape, kept));
  list_windows(step, taps, axes);
  const Cost cost{.kernel = "int8 windows", .cycles = std::ssize(step.offsets) * step.length / 16};
  builder.add(std::move(step), cost);
  builder.complete(id, *out.reshaped(node.shape));
}

}  // namespace refcnn::fast

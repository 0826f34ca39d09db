#include "fast/quantized/geometry.hpp"

#include <algorithm>
#include <utility>

#include "fast/steps/transposed.hpp"

namespace refcnn::fast {

Geometry::Geometry(const Linear& /*op*/, const Shape& in, const Shape& out)
    : axis(std::ssize(in) - 1), ins(in.back()), outs(out.back()), kernel_taps{0} {
  for (int64_t i = 0; i < axis; ++i) add_axis(in[i], in[i], 1, 1, 1, 0);
}

Geometry::Geometry(const Conv& op, const Shape& in, const Shape& out)
    : groups(op.groups), ins(in[1] / groups), outs(out[1] / groups) {
  add_axis(in[0], in[0], 1, 1, 1, 0);
  for (size_t i = 0; i < op.stride.size(); ++i) {
    add_axis(in[i + 2], out[i + 2], op.weight.tensor.shape()[i + 2], op.stride[i], op.dilation[i],
             op.padding[i]);
  }
  kernel_size = element_count(kernel);
  kernel_taps = axis_range(0, kernel_size);
}

Geometry::Geometry(const ConvTranspose& op, const Shape& in, const Shape& out, const Shape& phase)
    : groups(op.groups),
      ins(in[1] / groups),
      outs(out[1] / groups),
      kernel_taps{0},
      transposed(true) {
  add_axis(in[0], in[0], 1, 1, 1, 0);
  for (int64_t i = 0; i < std::ssize(phase); ++i) {
    std::vector<PhaseTap> taps = phase_taps(op, i, phase[i]);
    std::ranges::reverse(taps);
    // A phase with no taps reads only padding.
    const int64_t readable = taps.empty() ? 0 : in[i + 2];
    if (taps.empty()) taps.push_back({0, 0});
    add_axis(readable, out[i + 2], std::ssize(taps), 1,
             taps.size() > 1 ? taps[1].shift - taps[0].shift : 1, -taps[0].shift);
    const int64_t size = op.weight.tensor.shape()[i + 2];
    kernel_size *= size;
    for (const int64_t outer : std::exchange(kernel_taps, {})) {
      for (const PhaseTap& tap : taps) kernel_taps.push_back(outer * size + tap.tap);
    }
  }
}

void Geometry::add_axis(int64_t in, int64_t out, int64_t size, int64_t step, int64_t spacing,
                        int64_t before) {
  const int64_t length = (out - 1) * step + (size - 1) * spacing + 1;
  require_addressable(length);
  // With one tap, the map leaves out what the stride passes over.
  const int64_t skip = size == 1 ? step : 1;
  Shape& map = maps.emplace_back();
  for (int64_t i = -before; i < length - before; i += skip)
    map.push_back(i >= 0 && i < in ? i : kOutside);
  places.push_back(out);
  kernel.push_back(size);
  stride.push_back(step / skip);
  dilation.push_back(spacing);
}

Offsets Geometry::grid(const Shape& sizes, const Shape& steps) const {
  Shape shape;
  for (const Shape& map : maps) shape.push_back(std::ssize(map));
  shape.push_back(groups * ins);
  require_addressable(2 * element_count(shape));  // Kernels count its int16 in bytes.
  View map{.shape = shape, .strides = strides_of(shape)};
  for (int64_t i = 0; i < std::ssize(sizes); ++i) map = map.sliced(i, 0, sizes[i], steps[i]);
  return map.offsets(axis_range(0, std::ssize(sizes)));
}

std::vector<Segment> Geometry::segments(const View& in) const {
  const Shape axes = other_axes(in.rank(), {axis});
  Offsets sources = {0};
  for (size_t i = 0; i < axes.size(); ++i) {
    for (const std::int32_t outer : std::exchange(sources, {})) {
      for (const int64_t index : maps[i]) {
        sources.push_back(outer == Segment::kPadding || index == kOutside
                              ? Segment::kPadding
                              : std::int32_t(outer + index * in.strides[axes[i]]));
      }
    }
  }
  std::vector<Segment> result;
  std::int32_t start = 0;
  for (const std::int32_t source : sources) {
    const auto continues = [&](const Segment& last) {
      return source ==
             (last.source == Segment::kPadding ? last.source : last.source + start - last.start);
    };
    if (result.empty() || !continues(result.back())) result.push_back({start, source});
    start += std::int32_t(groups * ins);
  }
  result.push_back({start, Segment::kPadding});
  return result;
}

}  // namespace refcnn::fast

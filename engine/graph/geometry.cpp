#include "graph/geometry.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace refcnn {
namespace {

int64_t wrapped(int64_t index, int64_t period) { return (index % period + period) % period; }

IndexMaps identity_maps(const Shape& input) {
  IndexMaps maps;
  for (const int64_t size : input) {
    maps.emplace_back(size);
    std::iota(maps.back().begin(), maps.back().end(), 0);
  }
  return maps;
}

Taps identity_taps(int64_t size) {
  Taps taps(size);
  for (int64_t i = 0; i < size; ++i) taps[i] = {{i, 1}};
  return taps;
}

/// One axis of a resize.
struct Sampling {
  int64_t in, out;
  /// Input positions for each output position.
  double step;
  /// Its inverse, as ONNX Runtime holds it.
  float scale;
};

template <class Real>
Real source_position(const Resize& op, const Sampling& axis, int64_t index) {
  const auto i = static_cast<Real>(index);
  const auto scaled = [&](Real position) -> Real {
    const bool divides = op.arithmetic == Resize::Arithmetic::kOnnx && std::is_same_v<Real, float>;
    return divides ? position / axis.scale : position * static_cast<Real>(axis.step);
  };
  switch (op.coordinates) {
    case Resize::Coordinates::kAsymmetric: return scaled(i);
    case Resize::Coordinates::kAlignCorners:
      return axis.out == 1 ? 0 : i * Real(axis.in - 1) / Real(axis.out - 1);
    case Resize::Coordinates::kPytorchHalfPixel:
      if (axis.out == 1) return 0;
      [[fallthrough]];
    case Resize::Coordinates::kHalfPixel: break;
  }
  // Kept apart so that no compiler fuses the two roundings into one.
  const volatile Real centre = scaled(i + Real(0.5));
  return centre - Real(0.5);
}

int64_t nearest_index(const Resize& op, const Sampling& axis, int64_t index) {
  // PyTorch and ONNX Runtime choose the pixel in float32, which decides the ties.
  const double position = source_position<float>(op, axis, index);
  double chosen = std::floor(position);
  if (op.rounding == Resize::Rounding::kCeil) chosen = std::ceil(position);
  if (op.rounding == Resize::Rounding::kHalfDown) chosen = std::ceil(position - 0.5);
  if (op.rounding == Resize::Rounding::kHalfUp) chosen = std::floor(position + 0.5);
  return std::clamp<int64_t>(static_cast<int64_t>(chosen), 0, axis.in - 1);
}

double filter_weight(const Resize& op, double distance) {
  const double x = std::abs(distance);
  if (op.mode == Resize::Mode::kLinear) return std::max(1 - x, 0.0);
  const double a = op.cubic_coefficient;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

std::vector<Tap> filter_taps(const Resize& op, const Sampling& axis, int64_t index) {
  const auto position = source_position<double>(op, axis, index);
  const double widening = op.antialias ? std::max(axis.step, 1.0) : 1.0;
  const double reach = (op.mode == Resize::Mode::kLinear ? 1 : 2) * widening;
  std::vector<Tap> taps;
  double total = 0;
  for (auto i = static_cast<int64_t>(std::ceil(position - reach)); double(i) < position + reach;
       ++i) {
    const double weight = filter_weight(op, (double(i) - position) / widening);
    const int64_t inside = std::clamp<int64_t>(i, 0, axis.in - 1);
    if (weight == 0 || (op.exclude_outside && i != inside)) continue;
    if (taps.empty() || taps.back().index != inside) taps.push_back({inside, 0});
    taps.back().weight += weight;
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

}  // namespace

int64_t padded_index(int64_t index, int64_t size, PadMode mode) {
  if (index >= 0 && index < size) return index;
  switch (mode) {
    case PadMode::kConstant: return kOutside;
    case PadMode::kReplicate: return index < 0 ? 0 : size - 1;
    case PadMode::kCircular: return wrapped(index, size);
    case PadMode::kReflect: break;
  }
  const int64_t period = std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = wrapped(index, period);
  return phase < size ? phase : period - phase;
}

Shape same_padding(const Shape& input, const Shape& kernel, const Shape& stride,
                   const Shape& dilation, bool extra_first) {
  const size_t axes = kernel.size();
  Shape padding(2 * axes);
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = input.at(axis + 2);
    const int64_t covered = (ceil_div(size, stride.at(axis)) - 1) * stride[axis] +
                            (kernel[axis] - 1) * dilation.at(axis) + 1;
    const int64_t total = std::max<int64_t>(covered - size, 0);
    padding[axis] = extra_first ? total - total / 2 : total / 2;
    padding[axis + axes] = total - padding[axis];
  }
  return padding;
}

Pad pad_of(const Shape& padding, PadMode mode) {
  const auto middle = padding.begin() + std::ssize(padding) / 2;
  Pad pad{{0, 0}, {0, 0}, mode};
  pad.before.insert(pad.before.end(), padding.begin(), middle);
  pad.after.insert(pad.after.end(), middle, padding.end());
  return pad;
}

std::pair<int64_t, int64_t> slice_range(const Slice& op, int64_t size) {
  const int64_t low = op.step > 0 ? 0 : -1;
  const auto bound = [&](int64_t i) { return std::clamp(i < 0 ? i + size : i, low, size + low); };
  const int64_t start = bound(op.start);
  const int64_t span = op.step > 0 ? bound(op.end) - start : start - bound(op.end);
  return {start, ceil_div(std::max<int64_t>(span, 0), std::abs(op.step))};
}

IndexMaps index_maps(const Slice& op, const Shape& input) {
  IndexMaps maps = identity_maps(input);
  const auto [start, count] = slice_range(op, input[op.dim]);
  maps[op.dim].resize(count);
  for (int64_t i = 0; i < count; ++i) maps[op.dim][i] = start + i * op.step;
  return maps;
}

IndexMaps index_maps(const IndexSelect& op, const Shape& input) {
  IndexMaps maps = identity_maps(input);
  maps[op.dim] = op.indices;
  for (int64_t& index : maps[op.dim]) index = wrapped(index, input[op.dim]);
  return maps;
}

IndexMaps index_maps(const Pad& op, const Shape& input) {
  IndexMaps maps(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const int64_t first = std::max<int64_t>(-op.before[axis], 0);
    const int64_t kept = input[axis] - first - std::max<int64_t>(-op.after[axis], 0);
    for (int64_t i = -op.before[axis]; i < input[axis] + op.after[axis]; ++i) {
      const int64_t index = padded_index(i - first, kept, op.mode);
      maps[axis].push_back(index == kOutside ? kOutside : first + index);
    }
  }
  return maps;
}

IndexMaps index_maps(const Repeat& op, const Shape& input) {
  IndexMaps maps(input.size());
  for (size_t axis = 0; axis < input.size(); ++axis) {
    for (int64_t i = 0; i < input[axis] * op.repeats[axis]; ++i) {
      maps[axis].push_back(i % input[axis]);
    }
  }
  return maps;
}

Taps axis_taps(const Resize& op, size_t axis, const Shape& input, const Shape& output) {
  const size_t first = input.size() - op.size.size() - op.scale_factor.size();
  if (axis < first) return identity_taps(input[axis]);
  const double step = op.size.empty() ? 1 / op.scale_factor[axis - first]
                                      : double(input[axis]) / double(output[axis]);
  const double scale = op.size.empty() ? op.scale_factor[axis - first] : 1 / step;
  const Sampling sampling{input[axis], output[axis], step, static_cast<float>(scale)};
  Taps taps(output[axis]);
  for (int64_t i = 0; i < output[axis]; ++i) {
    taps[i] = op.mode == Resize::Mode::kNearest
                  ? std::vector<Tap>{{nearest_index(op, sampling, i), 1}}
                  : filter_taps(op, sampling, i);
  }
  return taps;
}

Taps axis_taps(const Pool& op, size_t axis, const Shape& input, const Shape& output) {
  if (axis < 2) return identity_taps(input[axis]);
  const size_t spatial = axis - 2;
  const int64_t dilation = op.dilation[spatial];
  const int64_t padded_end = input[axis] + op.padding[spatial + op.stride.size()];
  Taps taps(output[axis]);
  for (int64_t i = 0; i < output[axis]; ++i) {
    const int64_t start = i * op.stride[spatial] - op.padding[spatial];
    const auto steps_before = [&](int64_t end) {
      return std::min(ceil_div(std::max<int64_t>(end - start, 0), dilation),
                      op.kernel_size[spatial]);
    };
    const int64_t first = steps_before(0);
    const int64_t last = steps_before(input[axis]);
    const int64_t divisor = op.count_include_pad ? steps_before(padded_end) : last - first;
    for (int64_t k = first; k < last; ++k) {
      taps[i].push_back({start + k * dilation, op.kind == Pool::kMax ? 1 : 1 / double(divisor)});
    }
  }
  return taps;
}

Taps axis_taps(const AdaptivePool& op, size_t axis, const Shape& input, const Shape& output) {
  Taps taps(output[axis]);
  for (int64_t i = 0; i < output[axis]; ++i) {
    const int64_t start = i * input[axis] / output[axis];
    const int64_t end = ceil_div((i + 1) * input[axis], output[axis]);
    for (int64_t index = start; index < end; ++index) {
      taps[i].push_back({index, op.kind == AdaptivePool::kMax ? 1 : 1 / double(end - start)});
    }
  }
  return taps;
}

bool is_identity(const Taps& taps, int64_t size) {
  if (std::ssize(taps) != size) return false;
  for (int64_t i = 0; i < size; ++i) {
    if (taps[i].size() != 1 || taps[i][0].index != i || taps[i][0].weight != 1) return false;
  }
  return true;
}

}  // namespace refcnn

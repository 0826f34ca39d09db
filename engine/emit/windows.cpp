#include "emit/windows.hpp"

#include <algorithm>

namespace refcnn::emit {
namespace {

/// `slide_of` fills in all but the sizes of a spatial axis.
Windows over_map(const Node& input, const Node& node, int64_t groups, const auto& slide_of) {
  Windows windows{.samples = node.shape[0],
                  .channels = input.shape[1],
                  .output_channels = node.shape[1],
                  .groups = groups,
                  .is_unsigned = input.element.dtype == DType::kUInt8,
                  .is_pool = requantization_of(node.op) == nullptr};
  int64_t axis = std::ssize(node.shape) - 5;
  for (Slide* slide : {&windows.depth, &windows.height, &windows.width}) {
    if (axis >= 0) *slide = slide_of(axis, input.shape[axis + 2], node.shape[axis + 2]);
    ++axis;
  }
  // Kernels are fastest along a row, and a map that is one column lies in memory as one row.
  const Slide& width = windows.width;
  if (std::ssize(node.shape) == 4 && width.inputs == 1 && width.outputs == 1 && width.kernel == 1 &&
      width.padding == 0)
    std::swap(windows.height, windows.width);
  return windows;
}

Windows over_map(const Node& input, const Node& node, int64_t groups, const auto& op,
                 const int64_t* kernel) {
  return over_map(input, node, groups, [&](int64_t axis, int64_t inputs, int64_t outputs) {
    return Slide{inputs,          outputs,           kernel[axis],
                 op.stride[axis], op.dilation[axis], op.padding[axis]};
  });
}

Windows adaptive_windows(const Node& input, const Node& node) {
  bool is_even = true;
  Windows windows = over_map(input, node, node.shape[1], [&](int64_t, int64_t in, int64_t out) {
    is_even = is_even && in % out == 0;
    return Slide{in, out, in / out + (in % out == 0 ? 0 : 2), in / out};
  });
  if (!is_even) windows.kind = Windows::kAdaptive;
  return windows;
}

}  // namespace

int64_t Slide::first(int64_t i) const {
  return std::clamp<int64_t>(i * stride - padding, 0, inputs - 1);
}

int64_t Slide::last(int64_t i) const {
  return std::clamp<int64_t>(i * stride - padding + (kernel - 1) * dilation, 0, inputs - 1);
}

bool Windows::is_depthwise() const {
  constexpr int64_t kMostTaps = 49;  // The kernel keeps a pointer for each on the stack.
  return !is_pool && kind == kForward && groups > 1 && groups == channels &&
         groups == output_channels && taps() <= kMostTaps;
}

std::optional<Windows> windows_of(const Graph& graph, const Node& node) {
  if (!node.element.quantization || node.inputs.empty()) return std::nullopt;
  const Node& input = graph.nodes[node.inputs[0]];
  if (const auto* op = std::get_if<Conv>(&node.op))
    return over_map(input, node, op->groups, *op, &op->weight.tensor.shape()[2]);
  if (const auto* op = std::get_if<Pool>(&node.op))
    return over_map(input, node, node.shape[1], *op, op->kernel_size.data());
  if (std::holds_alternative<AdaptivePool>(node.op)) return adaptive_windows(input, node);
  if (const auto* op = std::get_if<ConvTranspose>(&node.op)) {
    Windows windows = over_map(input, node, op->groups, *op, &op->weight.tensor.shape()[2]);
    windows.kind = Windows::kTransposed;
    return windows;
  }
  if (!std::holds_alternative<Linear>(node.op)) return std::nullopt;
  const int64_t rows = element_count(node.shape) / node.shape.back();
  return Windows{.channels = input.shape.back(),
                 .output_channels = node.shape.back(),
                 .is_unsigned = input.element.dtype == DType::kUInt8,
                 .width = {rows, rows}};
}

std::optional<int64_t> overlap_lead(const Windows& windows) {
  const Windows& w = windows;
  if (w.kind != Windows::kForward || (w.groups > 1 && !w.is_pool && !w.is_depthwise()))
    return std::nullopt;
  // Backwards, because in the padding a later pixel can read an earlier place.
  int64_t lead = 0, still_read = w.input_rows() * w.width.inputs;
  for (int64_t row = w.output_rows(); row-- > 0;) {
    const int64_t plane = row / w.height.outputs;
    const int64_t input_plane =
        plane / w.depth.outputs * w.depth.inputs + w.depth.first(plane % w.depth.outputs);
    const int64_t line = input_plane * w.height.inputs + w.height.first(row % w.height.outputs);
    for (int64_t i = w.width.outputs; i-- > 0;) {
      still_read = std::min(still_read, line * w.width.inputs + w.width.first(i));
      const int64_t written = row * w.width.outputs + i + 1;
      lead = std::max(lead, written * w.output_channels - still_read * w.channels);
    }
  }
  return lead;
}

}  // namespace refcnn::emit

#include "fast/steps/planar.hpp"

#include <algorithm>

#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/elementwise.hpp"

namespace refcnn::fast {
namespace {

/// The output has the padded input's rows, so a whole plane is one run of pixels. Those in the
/// columns that the output lacks are computed too, and never read.
struct PlanarConv {
  View in, out;
  int64_t pixels;
  Offsets taps;
  /// For each set of outputs, [taps][outputs in the set].
  const float* weights;
  const float* bias;
  Activation activation;

  Views reads() const { return {in}; }
  Views writes() const { return {out}; }

  /// Sets of nearly equal size, of as many outputs as the kernel takes.
  static Range set_of(int64_t first, int64_t outputs) {
    return {first,
            first + ceil_div(outputs - first, ceil_div(outputs - first, PlanarCall::kMostOutputs))};
  }

  void operator()(const Context& context) const {
    // What a run reads stays in the cache for the next set of outputs.
    constexpr int64_t kRun = 4 * PlanarCall::kFewestVectors * kLine;
    const int64_t runs = std::max<int64_t>(pixels / kRun, 1);
    const Range mine = context.share(in.shape[0] * runs);
    for (int64_t i = mine.first; i < mine.last; ++i) {
      const int64_t n = i / runs, first = i % runs * kRun;
      for (Range set{0, 0}; set.last < out.shape[1];) {
        set = set_of(set.last, out.shape[1]);
        context.kernels.planar(
            {.in = context.at(in) + n * in.strides[0] + first,
             .taps = taps.data(),
             .depth = std::ssize(taps),
             .weights = weights + set.first * std::ssize(taps),
             .bias = bias + set.first,
             .outputs = set.size(),
             .pixels = i % runs + 1 == runs ? pixels - first : kRun,
             .out = context.at(out) + n * out.strides[0] + set.first * out.strides[1] + first,
             .plane_stride = out.strides[1],
             .activation = &activation});
      }
    }
  }
};

}  // namespace

bool suits_planes(const Node& node, const Kernels& kernels) {
  const auto& conv = std::get<Conv>(node.op);
  const Shape& weight = conv.weight.tensor.shape();
  const auto rank = std::ssize(weight);
  constexpr int64_t kFewestColumns = 16;
  // With one tap, rearranging the input would take as long as the products.
  return 2 * weight[0] <= kernels.lanes && conv.groups == 1 && element_count(weight, 2, rank) > 1 &&
         element_count(conv.stride) == 1 && node.shape.back() >= kFewestColumns &&
         element_count(node.shape, 2, rank) >= PlanarCall::kFewestVectors * kernels.lanes;
}

void add_planar_conv(ProgramBuilder& builder, const FusedLayer& layer) {
  const Node& node = builder.node(layer.head);
  const auto& conv = std::get<Conv>(node.op);
  const View planes = row_major(builder, builder.view(node.inputs[0]));
  const View in = row_major(builder, padded(builder, planes, conv.padding, conv.padding_mode));
  const Shape space = axis_range(2, in.rank());
  Shape whole = in.shape;
  whole[1] = node.shape[1];
  View out = builder.allocate(whole, axis_range(0, in.rank()), false);
  out.shape = node.shape;
  View window = in, plane = out.sliced(0, 0, 1).sliced(1, 0, 1);
  for (const int64_t axis : space)
    window = window.sliced(axis, 0, conv.weight.tensor.shape()[axis], conv.dilation[axis - 2]);

  Tensor storage;
  const Filters filters = filters_of(node.op, layer, storage);
  const int64_t depth = filters.group_inputs * filters.taps;
  const auto pack = [&](float* to) {
    for (Range set{0, 0}; set.last < filters.outputs;) {
      set = PlanarConv::set_of(set.last, filters.outputs);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t o = set.first; o < set.last; ++o)
          *to++ = float(filters.weight(o * depth + k) * layer.scale[o]);
      }
    }
  };
  const int64_t flops = flops_of(builder.graph(), node);
  builder.add(
      PlanarConv{.in = in,
                 .out = out,
                 .pixels = plane.extent(),
                 .taps = window.offsets(axis_range(1, in.rank())),
                 .weights = builder.packed<float>(layer, "planar", filters.outputs * depth, pack),
                 .bias = padded_floats(builder, layer.shift),
                 .activation = layer.residual ? Activation() : Activation(layer.activation)},
      {.kernel = "planar conv",
       .flops = flops,
       .cycles = flops / (3 * int64_t{builder.kernels().lanes})});
  if (!layer.residual) return builder.complete(layer.last, out);
  add_elementwise(builder, layer.last, ElementwiseCall::kAdd, {out, builder.view(*layer.residual)},
                  layer.activation);
}

}  // namespace refcnn::fast

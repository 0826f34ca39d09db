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

bool suits_planes(int64_t channels, const Shape& map, const Kernels& kernels) {
  constexpr int64_t kFewestColumns = 16;
  return 2 * channels <= kernels.lanes && map.back() >= kFewestColumns &&
         element_count(map) >= PlanarCall::kFewestVectors * kernels.lanes;
}

bool suits_planes(const Node& node, const Kernels& kernels) {
  const auto& conv = std::get<Conv>(node.op);
  const Shape& weight = conv.weight.tensor.shape();
  // With one tap, rearranging the input would take as long as the products.
  return conv.groups == 1 && element_count(weight, 2, std::ssize(weight)) > 1 &&
         element_count(conv.stride) == 1 &&
         suits_planes(weight[0], Shape(node.shape.begin() + 2, node.shape.end()), kernels);
}

View add_planar_product(ProgramBuilder& builder, const FusedLayer& layer,
                        const PlanarProduct& product) {
  const View& in = product.in;
  const Filters& filters = product.filters;
  Shape whole = in.shape;
  whole[1] = filters.outputs;
  View out = builder.allocate(whole, axis_range(0, in.rank()), false);
  std::ranges::copy(product.map, out.shape.begin() + 2);
  Offsets taps;
  for (const std::int32_t plane : in.offsets({1})) {
    for (const std::int32_t tap : product.taps) taps.push_back(plane + tap);
  }
  const auto depth = std::ssize(taps);
  const auto pack = [&](float* to) {
    for (Range set{0, 0}; set.last < filters.outputs;) {
      set = PlanarConv::set_of(set.last, filters.outputs);
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t o = set.first; o < set.last; ++o)
          *to++ = float(filters.weight(o * depth + k) * filters.scale[o]);
      }
    }
  };
  const int64_t flops = 2 * element_count(out.shape) * depth;
  builder.add(
      PlanarConv{
          .in = in,
          .out = out,
          .pixels = out.sliced(0, 0, 1).sliced(1, 0, 1).extent(),
          .taps = std::move(taps),
          .weights = builder.packed<float>(layer, product.form, filters.outputs * depth, pack),
          .bias = padded_floats(builder, product.bias),
          .activation = layer.residual ? Activation() : Activation(layer.activation)},
      {.kernel = "planar conv",
       .flops = flops,
       .cycles = flops / (3 * int64_t{builder.kernels().lanes})});
  return out;
}

void complete_planar(ProgramBuilder& builder, const FusedLayer& layer, const View& out) {
  if (!layer.residual) return builder.complete(layer.last, out);
  add_elementwise(builder, layer.last, ElementwiseCall::kAdd, {out, builder.view(*layer.residual)},
                  layer.activation);
}

View padded_planes(ProgramBuilder& builder, NodeId id, const Shape& padding, PadMode mode) {
  const View in = builder.view(id);
  Shape shape = in.shape;
  const size_t axes = padding.size() / 2;
  for (size_t axis = 0; axis < axes; ++axis)
    shape[axis + 2] += padding[axis] + padding[axis + axes];
  if (shape == in.shape || std::ranges::min(padding) < 0)
    return row_major(builder, padded(builder, row_major(builder, in), padding, mode));
  // One pass both rearranges and pads.
  const View whole = builder.allocate(shape, axis_range(0, in.rank()), false);
  View inside = whole;
  for (int64_t axis = 2; axis < in.rank(); ++axis)
    inside = inside.sliced(axis, padding[axis - 2], in.shape[axis]);
  add_copy(builder, inside, in);
  add_border(builder, whole, inside, padding, mode);
  return whole;
}

void add_planar_conv(ProgramBuilder& builder, const FusedLayer& layer) {
  const Node& node = builder.node(layer.head);
  const auto& conv = std::get<Conv>(node.op);
  const View in = padded_planes(builder, node.inputs[0], conv.padding, conv.padding_mode);
  const Shape space = axis_range(2, in.rank());
  View window = in;
  for (const int64_t axis : space)
    window = window.sliced(axis, 0, conv.weight.tensor.shape()[axis], conv.dilation[axis - 2]);
  Tensor storage;
  const PlanarProduct product{.in = in,
                              .map = Shape(node.shape.begin() + 2, node.shape.end()),
                              .taps = window.offsets(space),
                              .filters = filters_of(node.op, layer, storage),
                              .bias = layer.shift,
                              .form = "planar"};
  complete_planar(builder, layer, add_planar_product(builder, layer, product));
}

}  // namespace refcnn::fast

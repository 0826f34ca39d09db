#include "fast/lower.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "fast/quantized/lower.hpp"
#include "fast/schedule.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/dense.hpp"
#include "fast/steps/elementwise.hpp"
#include "fast/steps/matmul.hpp"
#include "fast/steps/norms.hpp"
#include "fast/steps/plain.hpp"
#include "fast/steps/planar.hpp"
#include "fast/steps/resample.hpp"
#include "fast/steps/transposed.hpp"
#include "fast/steps/typed.hpp"
#include "fast/steps/winograd.hpp"

namespace refcnn::fast {
namespace {

NodeId input_of(const ProgramBuilder& builder, NodeId id) { return builder.node(id).inputs[0]; }

/// One value for each channel, or one for all, shaped to broadcast over `shape`.
View channel_constant(ProgramBuilder& builder, const Tensor& values, const Shape& shape) {
  Shape own(shape.size(), 1);
  if (values.size() > 1) own[1] = values.size();
  return builder.constant(values.reshaped(own));
}

/// `count` channels of a value, from `first` on.
void append_channels(Pieces& result, const Pieces& pieces, int64_t first, int64_t count) {
  for (auto piece = pieces.begin(); count > 0; first -= piece++->shape[1]) {
    if (first >= piece->shape[1]) continue;
    const int64_t taken = std::min(count, piece->shape[1] - first);
    result.push_back(piece->sliced(1, first, taken));
    first += taken;
    count -= taken;
  }
}

template <class GatherOp>
void lower_gather(ProgramBuilder& builder, const GatherOp& op, NodeId id, double fill = 0) {
  const View in = builder.view(input_of(builder, id));
  builder.complete(id, gathered(builder, in, index_maps(op, in.shape), fill));
}

template <class SeparableOp>
void lower_separable(ProgramBuilder& builder, const SeparableOp& op, NodeId id, bool largest,
                     const std::optional<Shape>& out = {}) {
  const Shape& in = builder.node(input_of(builder, id)).shape;
  std::vector<Taps> taps;
  for (size_t axis = 0; axis < in.size(); ++axis) {
    taps.push_back(axis_taps(op, axis, in, out.value_or(builder.node(id).shape)));
  }
  add_resample(builder, id, taps, largest);
}

void lower(ProgramBuilder& builder, const Input& /*op*/, NodeId id) {
  const std::vector<NodeId>& inputs = builder.graph().inputs;
  const int64_t index = std::find(inputs.begin(), inputs.end(), id) - inputs.begin();
  builder.bind(id, {builder.external(Buffer::kInput, index, id)});
}

void lower(ProgramBuilder& builder, const Constant& op, NodeId id) {
  builder.bind(id, {builder.constant(op.value.tensor, builder.node(id).element.dtype)});
}

void lower(ProgramBuilder& builder, const PRelu& op, NodeId id) {
  const View in = builder.view(input_of(builder, id));
  add_elementwise(builder, id, ElementwiseCall::kPRelu,
                  {in, channel_constant(builder, op.weight.tensor, in.shape)}, {});
}

void lower(ProgramBuilder& builder, const Unary& op, NodeId id) {
  if (!builder.node(id).element.is_real()) return add_typed(builder, id);
  add_elementwise(builder, id, ElementwiseCall::kCopy, {builder.view(input_of(builder, id))}, op);
}

void lower(ProgramBuilder& builder, const Compare& /*op*/, NodeId id) { add_typed(builder, id); }
void lower(ProgramBuilder& builder, const Select& /*op*/, NodeId id) { add_typed(builder, id); }
void lower(ProgramBuilder& builder, const Cast& /*op*/, NodeId id) { add_typed(builder, id); }

void lower(ProgramBuilder& builder, const Softmax& /*op*/, NodeId id) { add_softmax(builder, id); }
void lower(ProgramBuilder& builder, const MatMul& /*op*/, NodeId id) { add_matmul(builder, id); }
void lower(ProgramBuilder& builder, const GroupNorm& /*op*/, NodeId id) {
  add_group_norm(builder, id, id);
}
void lower(ProgramBuilder& builder, const LayerNorm& /*op*/, NodeId id) {
  add_layer_norm(builder, id);
}

void lower(ProgramBuilder& builder, const Pool& op, NodeId id) {
  lower_separable(builder, op, id, op.kind == Pool::kMax);
}

void lower(ProgramBuilder& builder, const AdaptivePool& op, NodeId id) {
  lower_separable(builder, op, id, op.kind == AdaptivePool::kMax);
}

void lower(ProgramBuilder& builder, const Resize& op, NodeId id) {
  lower_separable(builder, op, id, false);
}

void lower(ProgramBuilder& builder, const Concat& op, NodeId id) {
  const Node& node = builder.node(id);
  Pieces pieces;
  for (const NodeId input : node.inputs) {
    const Pieces own = op.dim == 1 ? builder.pieces(input) : Pieces{builder.view(input)};
    pieces.insert(pieces.end(), own.begin(), own.end());
  }
  if (op.dim == 1) return builder.bind(id, pieces);
  const View out =
      builder.allocate(node.shape, pieces[0].memory_order(), false, node.element.dtype);
  add_concatenation(builder, out, pieces, op.dim);
  builder.complete(id, out);
}

void lower(ProgramBuilder& builder, const Slice& op, NodeId id) {
  if (op.step < 0) return lower_gather(builder, op, id);
  const NodeId input = input_of(builder, id);
  const auto [first, count] = slice_range(op, builder.node(input).shape[op.dim]);
  Pieces pieces;
  if (op.dim == 1 && op.step == 1) {
    append_channels(pieces, builder.pieces(input), first, count);
  } else {
    pieces = {builder.view(input).sliced(op.dim, first, count, op.step)};
  }
  builder.bind(id, pieces);
}

void lower(ProgramBuilder& builder, const IndexSelect& op, NodeId id) {
  constexpr size_t kMostChannels = 4096;  // The search for each one takes quadratic time.
  if (op.dim != 1 || op.indices.size() > kMostChannels) return lower_gather(builder, op, id);
  const NodeId input = input_of(builder, id);
  const int64_t channels = builder.node(input).shape[1];
  Pieces pieces;
  for (const int64_t index : op.indices) {
    append_channels(pieces, builder.pieces(input), (index + channels) % channels, 1);
  }
  builder.bind(id, pieces);
}

void lower(ProgramBuilder& builder, const Pad& op, NodeId id) {
  lower_gather(builder, op, id, op.value);
}

void lower(ProgramBuilder& builder, const Repeat& op, NodeId id) { lower_gather(builder, op, id); }

void lower(ProgramBuilder& builder, const Reshape& /*op*/, NodeId id) {
  const View in = builder.view(input_of(builder, id));
  const Shape& shape = builder.node(id).shape;
  if (const std::optional<View> same = in.reshaped(shape)) return builder.bind(id, {*same});
  const View dense = builder.allocate_result(id);
  add_copy(builder, *dense.reshaped(in.shape), in);
  builder.complete(id, dense);
}

void lower(ProgramBuilder& builder, const Permute& op, NodeId id) {
  builder.bind(id, {builder.view(input_of(builder, id)).permuted(op.dims)});
}

std::string kernel_name(const Conv& conv) {
  const Shape& weight = conv.weight.tensor.shape();
  return fmt::format("{}conv {}", conv.groups > 1 ? "grouped " : "",
                     shape_text(std::span(weight).subspan(2)));
}

/// Adds the steps of one task. The ops with an overload here make use of what was fused.
struct TaskLowering {
  ProgramBuilder& builder;
  const Task& task;
  const std::map<NodeId, ConvAlgorithm>& algorithms;
  const FusedLayer& layer = *task.layer;
  const Node& node = builder.node(layer.head);

  void operator()(const auto& op) const { lower(builder, op, layer.head); }
  void operator()(const Lookup& /*op*/) const { add_quantized(builder, layer); }
  void operator()(const Linear& /*op*/) const { add_linear(builder, layer); }
  void operator()(const ConvTranspose& /*op*/) const { add_conv_transpose(builder, layer); }

  void operator()(const Conv& op) const {
    const ConvAlgorithm algorithm = algorithms.at(layer.head);
    if (algorithm == ConvAlgorithm::kPlanar) return add_planar_conv(builder, layer);
    if (algorithm != ConvAlgorithm::kDirect) return add_winograd(builder, layer, algorithm);
    Product product = conv_product(builder, layer, task.gate ? task.gate->x : node.inputs[0]);
    if (task.gate) product.add_gate(builder, builder.view(task.gate->gate));
    const Destination destination = destination_of(builder, layer);
    add_product(builder, std::move(product), destination, kernel_name(op));
    builder.complete(layer.last, destination.out);
  }

  void operator()(const Reduce& op) const {
    const Shape& in = builder.node(node.inputs[0]).shape;
    const bool largest = op.kind == Reduce::kMax;
    if (!node.element.is_real() || in.size() != 4 || op.dim != Shape{2, 3} ||
        (!largest && op.kind != Reduce::kMean)) {
      return lower(builder, op, layer.head);
    }
    const AdaptivePool pool{largest ? AdaptivePool::kMax : AdaptivePool::kAverage};
    lower_separable(builder, pool, layer.head, largest, Shape{in[0], in[1], 1, 1});
  }

  void operator()(const BatchNorm& /*op*/) const {
    const auto constant = [&](const std::vector<double>& values) {
      return channel_constant(builder, Tensor({std::ssize(values)}, values), node.shape);
    };
    add_elementwise(builder, layer.last, ElementwiseCall::kMulAdd,
                    {builder.view(node.inputs[0]), constant(layer.scale), constant(layer.shift)},
                    layer.activation);
  }

  void operator()(const Binary& op) const {
    using Call = ElementwiseCall;
    static const std::map<Binary::Kind, Call::Function> kVectorForms = {
        {Binary::kAdd, Call::kAdd}, {Binary::kSub, Call::kSub}, {Binary::kMul, Call::kMul},
        {Binary::kDiv, Call::kDiv}, {Binary::kMin, Call::kMin}, {Binary::kMax, Call::kMax},
        {Binary::kPow, Call::kPow}};
    if (node.element.is_real() && kVectorForms.contains(op.kind)) {
      return add_elementwise(builder, layer.last, kVectorForms.at(op.kind),
                             {builder.view(node.inputs[0]), builder.view(node.inputs[1])},
                             layer.activation);
    }
    add_typed(builder, layer.head);
    if (layer.last == layer.head) return;
    add_elementwise(builder, layer.last, Call::kCopy, {builder.view(layer.head)}, layer.activation);
  }
};

/// Where all its readers would copy a value to pad it alike, it is stored into the padding.
void reserve_frames(ProgramBuilder& builder, const std::vector<Task>& tasks,
                    const std::map<NodeId, ConvAlgorithm>& algorithms) {
  const std::vector<int> readers = builder.graph().reader_counts();
  std::map<std::tuple<NodeId, Shape, PadMode>, int> requests;
  for (const Task& task : tasks) {
    const FusedLayer* first = !task.chain                       ? task.layer
                              : task.chain->producer != nullptr ? task.chain->producer
                                                                : task.chain->window;
    const auto algorithm = algorithms.find(first->head);
    if (algorithm == algorithms.end() || algorithm->second == ConvAlgorithm::kPlanar) continue;
    const Node& node = builder.node(first->head);
    const auto& conv = std::get<Conv>(node.op);
    const bool copies =
        algorithm->second == ConvAlgorithm::kDirect || conv.padding_mode != PadMode::kConstant;
    if (!copies || std::ranges::max(conv.padding) <= 0 || std::ranges::min(conv.padding) < 0)
      continue;
    const NodeId input = node.inputs[0];
    if (++requests[{input, conv.padding, conv.padding_mode}] == readers[input])
      builder.reserve_frame(input, conv.padding);
  }
}

}  // namespace

Program lower_graph(const Graph& graph, const Kernels& kernels, const PlanOptions& options) {
  const std::map<NodeId, ConvAlgorithm> algorithms =
      choose_algorithms(graph, kernels, options.algorithm);
  std::set<NodeId> sloped;
  for (const auto& [id, algorithm] : algorithms) {
    if (algorithm != ConvAlgorithm::kPlanar) sloped.insert(id);
  }
  const std::vector<FusedLayer> layers = fuse(graph, sloped);
  ProgramBuilder builder(graph, kernels, options.shared_weights.get());
  const std::vector<Task> tasks = schedule(graph, layers, algorithms);
  reserve_frames(builder, tasks, algorithms);
  for (const Task& task : tasks) {
    builder.set_layer(graph.nodes[task.layer->last].name);
    if (task.chain) {
      add_banded(builder, *task.chain);
    } else if (task.norm) {
      add_group_norm(builder, *task.norm, task.layer->last);
    } else if (is_quantized_layer(graph, graph.nodes[task.layer->head])) {
      add_quantized(builder, *task.layer);
    } else {
      std::visit(TaskLowering{builder, task, algorithms}, graph.nodes[task.layer->head].op);
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const NodeId id = graph.outputs[i].node;
    builder.set_layer(graph.outputs[i].name);
    const View value = builder.view(id);
    if (!builder.is_output(value, i))
      add_copy(builder, builder.external(Buffer::kOutput, int64_t(i), id), value);
  }
  return builder.finish();
}

}  // namespace refcnn::fast

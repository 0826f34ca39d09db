#include "tasks/port_tensors.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/dtype.hpp"
#include "core/format.hpp"
#include "core/strided.hpp"
#include "graph/quantized.hpp"
#include "passes/fuse.hpp"

namespace refcnn {
namespace {

bool is_kernel(const Op& op, std::string_view field) {
  return field == "weight" &&
         (std::holds_alternative<Conv>(op) || std::holds_alternative<ConvTranspose>(op));
}

Tensor reordered(const Tensor& kernel, KernelOrder order) {
  Shape axes = order == KernelOrder::kOhwi ? Shape{0} : Shape();
  for (int64_t axis = 2; axis < kernel.rank(); ++axis) axes.push_back(axis);
  axes.push_back(1);
  if (order == KernelOrder::kHwio) axes.push_back(0);
  return permuted(kernel, axes);
}

void add_under_free_key(Checkpoint& tensors, std::string key, Tensor tensor) {
  while (tensors.find(key) != nullptr) key += "_";
  tensors.add(std::move(key), std::move(tensor));
}

struct IntegerConstants {
  Checkpoint& tensors;
  const Node& node;
  std::vector<ElementType> inputs;
  /// How many inputs go into each output.
  int64_t terms;

  const Requantization& output() const { return *requantization_of(node.op); }

  void add(const std::string& name, const Shape& values) const {
    add_under_free_key(tensors, node.name + "." + name,
                       integer_tensor(DType::kInt32, {std::ssize(values)}, values));
  }

  /// A factor is multiplier * 2^(shift - 31). The roundings in floating point use it whole.
  void add_factors(const std::string& prefix, const std::vector<Multiplier>& factors) const {
    Shape fractions, exponents;
    std::vector<double> reals;
    for (const Multiplier& factor : factors) {
      fractions.push_back(factor.fraction);
      exponents.push_back(factor.exponent);
      reals.push_back(factor.real);
    }
    add(prefix + "multiplier", fractions);
    add(prefix + "shift", exponents);
    const Rescaling rounding = output().rounding;
    if (rounding != Rescaling::kFloat32 && rounding != Rescaling::kFloat64) return;
    const DType dtype = rounding == Rescaling::kFloat32 ? DType::kFloat32 : DType::kFloat64;
    add_under_free_key(tensors, node.name + "." + prefix + "factor",
                       Tensor({std::ssize(reals)}, reals).cast(dtype));
  }

  template <class OtherOp>
  void operator()(const OtherOp& op) const {
    if constexpr (requires { op.quantized; }) {
      const int64_t channels = node.shape[channel_axis(node)];
      add_factors("",
                  product_multipliers(*inputs[0].quantization, op.quantized, output(), channels));
      add("filter_zero_point", weight_zero_points(op.quantized, channels));
    }
  }

  void operator()(const Binary& op) const {
    const BinaryMultipliers factors(op, *inputs[0].quantization, *inputs[1].quantization);
    add_factors("", {factors.result});
    if (op.kind == Binary::kMul) return;
    add("left_shift", {kAdditionBits});
    add_factors("input_", {factors.first, factors.second});
  }

  void operator()(const Cast& /*op*/) const {
    if (inputs[0].quantization)
      add_factors("", {mean_multiplier(*inputs[0].quantization, output(), 1)});
  }

  void operator()(const Softmax& /*op*/) const {
    const auto table = softmax_exponentials(*inputs[0].quantization);
    add("exponentials", {table.begin(), table.end()});
  }

  void operator()(const Lookup& op) const { add("results", op.table.tensor.to_vector<int64_t>()); }

  void operator()(const Reduce& op) const {
    add_factors("", {mean_multiplier(*inputs[0].quantization, output(),
                                     op.kind == Reduce::kMean ? terms : 1)});
  }
};

}  // namespace

Checkpoint graph_weights(const Graph& graph, std::optional<KernelOrder> order) {
  Checkpoint tensors;
  std::map<std::string, Tensor> seen;
  for (const Node& node : graph.nodes) {
    for (const auto& [field, weight] : weights_of(node.op)) {
      const std::string key =
          weight->key.empty() ? fmt::format("{}.{}", node.name, field) : weight->key;
      const auto [first, is_new] = seen.emplace(key, weight->tensor);
      if (!is_new && std::ranges::equal(first->second.bytes(), weight->tensor.bytes())) continue;
      add_under_free_key(
          tensors, key,
          order && is_kernel(node.op, field) ? reordered(weight->tensor, *order) : weight->tensor);
    }
  }
  return tensors;
}

Checkpoint with_kernel_order(const Checkpoint& tensors, const Graph& graph, KernelOrder order) {
  std::set<std::string> kernels;
  for (const Node& node : graph.nodes) {
    for (const auto& [field, weight] : weights_of(node.op)) {
      if (is_kernel(node.op, field)) kernels.insert(weight->key);
    }
  }
  Checkpoint result;
  result.metadata = tensors.metadata;
  for (const auto& [key, tensor] : tensors) {
    const bool moves = tensor.rank() == 4 || (tensor.rank() > 2 && kernels.contains(key));
    result.add(key, moves ? reordered(tensor, order) : tensor);
  }
  return result;
}

void add_integer_constants(Checkpoint& tensors, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const bool requantizes = requantization_of(node.op) != nullptr;
    if (!node.element.quantization || !(requantizes || node.inputs.empty())) continue;
    const int64_t terms =
        requantizes ? terms_of(node.op, graph.nodes[node.inputs[0]].shape, node.shape) : 0;
    const IntegerConstants constants{tensors, node, graph.input_types(node), terms};
    add_under_free_key(tensors, node.name + ".output_scale",
                       Tensor({1}, std::vector{node.element.quantization->scale}));
    constants.add("output_zero_point", {node.element.quantization->zero_point});
    if (!requantizes) continue;
    constants.add("output_min", {constants.output().low()});
    constants.add("output_max", {constants.output().high()});
    Shape zero_points;
    for (const ElementType& input : constants.inputs) {
      if (input.quantization) zero_points.push_back(input.quantization->zero_point);
    }
    if (!zero_points.empty()) constants.add("input_zero_point", zero_points);
    std::visit(constants, node.op);
  }
}

}  // namespace refcnn

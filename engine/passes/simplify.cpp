#include "passes/simplify.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace refcnn {
namespace {

/// Each rule looks at one node and what it reads, and may replace its op and inputs.
class Rewriter {
 public:
  Rewriter(const Graph& graph, DType precision) : nodes_(graph.nodes), precision_(precision) {}

  void rewrite(Node& node) const {
    if (std::holds_alternative<Conv>(node.op)) absorb_padding(node);
    if (!node.element.is_real()) return;
    if (std::holds_alternative<Binary>(node.op)) skip_repeats(node);
    if (std::holds_alternative<Binary>(node.op)) gated_activation(node);
    if (std::holds_alternative<Reshape>(node.op)) channel_shuffle(node);
  }

  bool changes_nothing(const Node& node) const {
    const bool keeps_order =
        std::holds_alternative<Reshape>(node.op) || std::holds_alternative<AdaptivePool>(node.op) ||
        std::holds_alternative<Repeat>(node.op) || std::holds_alternative<Concat>(node.op);
    const auto* cast = std::get_if<Cast>(&node.op);
    const bool keeps_digits = cast != nullptr && node.element.is_real() &&
                              nodes_[node.inputs[0]].element.is_real() &&
                              (cast->dtype == precision_ || cast->dtype == DType::kFloat64);
    return is_kind<Unary>(node.op, Unary::kIdentity) || keeps_digits ||
           (keeps_order && node.shape == nodes_[node.inputs[0]].shape);
  }

 private:
  template <class T>
  const T* op_of(NodeId id) const {
    return std::get_if<T>(&nodes_[id].op);
  }

  bool is_near(double value, double wanted) const {
    return std::abs(value - wanted) <= (precision_ == DType::kFloat64 ? 1e-15 : 1e-7) * wanted;
  }

  NodeId operand(NodeId id, size_t index = 0) const { return nodes_[id].inputs[index]; }

  std::optional<double> scalar(NodeId id) const {
    const auto* constant = op_of<Constant>(id);
    if (constant == nullptr || constant->value.tensor.size() != 1) return std::nullopt;
    return constant->value.tensor.to_vector<double>()[0];
  }

  /// A product as a number times the factors that are not numbers.
  struct Product {
    double number = 1;
    std::vector<NodeId> factors;
  };

  void multiply(Product& product, const Node& node, int depth) const {
    const bool divides = is_kind<Binary>(node.op, Binary::kDiv);
    for (size_t i = 0; i < 2; ++i) {
      const NodeId id = node.inputs[i];
      if (const auto number = scalar(id)) {
        product.number *= divides && i == 1 ? 1 / *number : *number;
      } else if (depth > 0 && is_product(nodes_[id])) {
        multiply(product, nodes_[id], depth - 1);
      } else {
        product.factors.push_back(id);
      }
    }
  }

  bool is_product(const Node& node) const {
    return is_kind<Binary>(node.op, Binary::kMul) ||
           (is_kind<Binary>(node.op, Binary::kDiv) && scalar(node.inputs[1]));
  }

  /// x, where the node is x + number.
  std::optional<NodeId> added_to(NodeId id, double number) const {
    for (size_t i = 0; is_kind<Binary>(nodes_[id].op, Binary::kAdd) && i < 2; ++i) {
      if (scalar(operand(id, i)) == number) return operand(id, 1 - i);
    }
    return std::nullopt;
  }

  /// The activation that number * x * gate spells, if any.
  std::optional<Unary::Kind> activation_of(double number, NodeId x, NodeId gate) const {
    if (const auto* unary = op_of<Unary>(gate)) {
      const bool of_x = operand(gate) == x && number == 1;
      if (of_x && unary->kind == Unary::kSigmoid) return Unary::kSilu;
      const auto* inner = op_of<Unary>(operand(gate));
      if (unary->kind == Unary::kTanh && number == 1 && inner != nullptr &&
          inner->kind == Unary::kSoftplus && inner->alpha == 1 &&
          inner->beta >= make_unary(Unary::kSoftplus).beta && operand(operand(gate)) == x) {
        return Unary::kMish;
      }
      if (of_x && unary->kind == Unary::kHardSigmoid && is_near(unary->alpha, 1.0 / 6) &&
          unary->beta == 0.5) {
        return Unary::kHardSwish;
      }
      const bool caps_at_6 =
          unary->kind == Unary::kRelu6 ||
          (unary->kind == Unary::kClamp && unary->alpha == 0 && unary->beta == 6);
      if (caps_at_6 && is_near(number, 1.0 / 6) && added_to(operand(gate), 3) == x) {
        return Unary::kHardSwish;
      }
    }
    const std::optional<NodeId> erf = added_to(gate, 1);
    if (number == 0.5 && erf && is_kind<Unary>(nodes_[*erf].op, Unary::kErf) &&
        is_product(nodes_[operand(*erf)])) {
      Product scaled;
      multiply(scaled, nodes_[operand(*erf)], 0);
      if (scaled.factors == std::vector{x} && is_near(scaled.number, 1 / std::numbers::sqrt2)) {
        return Unary::kGelu;
      }
    }
    return std::nullopt;
  }

  /// x * gate.expand_as(x) broadcasts as well without the copy.
  void skip_repeats(Node& node) const {
    for (size_t i = 0; i < 2; ++i) {
      const NodeId id = node.inputs[i];
      if (op_of<Repeat>(id) == nullptr || nodes_[node.inputs[1 - i]].shape != node.shape) continue;
      const Shape& before = nodes_[operand(id)].shape;
      const auto broadcasts = [](int64_t from, int64_t to) { return from == 1 || from == to; };
      if (std::equal(before.begin(), before.end(), nodes_[id].shape.begin(), broadcasts)) {
        node.inputs[i] = operand(id);
      }
    }
  }

  void gated_activation(Node& node) const {
    for (int depth = 0; depth < 2 && is_product(node); ++depth) {
      Product product;
      multiply(product, node, depth);
      for (size_t i = 0; product.factors.size() == 2 && i < 2; ++i) {
        const NodeId x = product.factors[i];
        const auto kind = activation_of(product.number, x, product.factors[1 - i]);
        if (kind && nodes_[x].shape == node.shape) {
          node.op = make_unary(*kind);
          node.inputs = {x};
          return;
        }
      }
    }
  }

  /// [N, C, ...] as [N, groups, C / groups, ...], with those two axes swapped, as [N, C, ...].
  void channel_shuffle(Node& node) const {
    const NodeId swapped = node.inputs[0];
    const auto* permute = op_of<Permute>(swapped);
    if (permute == nullptr || op_of<Reshape>(operand(swapped)) == nullptr) return;
    const Shape& split = nodes_[operand(swapped)].shape;
    const NodeId x = operand(operand(swapped));
    if (split.size() < 3 || node.shape.size() < 2 || nodes_[x].shape != node.shape ||
        split[0] != node.shape[0] || split[1] * split[2] != node.shape[1]) {
      return;
    }
    for (int64_t axis = 0; axis < std::ssize(split); ++axis) {
      if (permute->dims[axis] != (axis == 1 || axis == 2 ? 3 - axis : axis)) return;
    }
    IndexSelect select{1};
    for (int64_t c = 0; c < node.shape[1]; ++c) {
      select.indices.push_back(c % split[1] * split[2] + c / split[1]);
    }
    node.op = std::move(select);
    node.inputs = {x};
  }

  void absorb_padding(Node& node) const {
    auto& conv = std::get<Conv>(node.op);
    const auto* pad = op_of<Pad>(node.inputs[0]);
    const int zero =
        nodes_[node.inputs[0]].element.quantization.value_or(Quantization()).zero_point;
    if (pad == nullptr || pad->mode != PadMode::kConstant || pad->value != zero ||
        conv.padding_mode != PadMode::kConstant) {
      return;
    }
    const size_t axes = conv.stride.size();
    for (size_t axis = 0; axis < axes + 2; ++axis) {
      const auto [least, most] = std::minmax(pad->before[axis], pad->after[axis]);
      if (least < 0 || (axis < 2 && most > 0)) return;
    }
    for (size_t axis = 0; axis < axes; ++axis) {
      conv.padding[axis] += pad->before[axis + 2];
      conv.padding[axis + axes] += pad->after[axis + 2];
    }
    node.inputs = {operand(node.inputs[0])};
  }

  const std::vector<Node>& nodes_;
  DType precision_;
};

Graph without_unused(Graph graph) {
  std::vector<bool> used(graph.nodes.size());
  for (const NodeId input : graph.inputs) used[input] = true;
  for (const GraphOutput& output : graph.outputs) used[output.node] = true;
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    if (!used[id]) continue;
    for (const NodeId input : graph.nodes[id].inputs) used[input] = true;
  }
  std::vector<NodeId> new_ids(graph.nodes.size());
  std::vector<Node> kept;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    if (!used[id]) continue;
    new_ids[id] = static_cast<NodeId>(kept.size());
    for (NodeId& input : kept.emplace_back(std::move(graph.nodes[id])).inputs)
      input = new_ids[input];
  }
  graph.nodes = std::move(kept);
  for (NodeId& input : graph.inputs) input = new_ids[input];
  for (GraphOutput& output : graph.outputs) output.node = new_ids[output.node];
  return graph;
}

}  // namespace

Graph simplify(Graph graph, DType precision) {
  const Rewriter rewriter(graph, precision);
  std::vector<NodeId> stands_for(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    Node& node = graph.nodes[id];
    for (NodeId& input : node.inputs) input = stands_for[input];
    rewriter.rewrite(node);
    stands_for[id] = rewriter.changes_nothing(node) ? node.inputs[0] : id;
  }
  for (GraphOutput& output : graph.outputs) output.node = stands_for[output.node];
  return without_unused(std::move(graph));
}

}  // namespace refcnn

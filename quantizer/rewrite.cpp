#include "quantizer/rewrite.hpp"

#include <algorithm>

#include "graph/quantized.hpp"
#include "quantizer/layers.hpp"

namespace refcnn::quantizer {
namespace {

/// What TFLite gives probabilities, and the only one that an integer softmax can have.
constexpr Quantization kProbabilities{1.0F / 256, -128};

/// How a layer is computed.
enum class Form {
  kFloat,
  /// On the stored integers, whose quantization it keeps.
  kStored,
  /// With a requantization of its own.
  kRescaled,
  kTable,
  kJoined,
};

bool is_global_average(const Node& node) {
  return is_kind<AdaptivePool>(node.op, AdaptivePool::kAverage) &&
         element_count(node.shape, 2, std::ssize(node.shape)) == 1;
}

Form integer_form(const Graph& graph, const Node& node) {
  const Op& op = node.op;
  const auto only_if = [](bool holds, Form form) { return holds ? form : Form::kFloat; };
  if (const auto* conv = std::get_if<Conv>(&op)) {
    return only_if(conv->padding_mode == PadMode::kConstant, Form::kRescaled);
  }
  if (is_weighted(op) || is_global_average(node) || is_kind<Reduce>(op, Reduce::kMean) ||
      is_kind<Reduce>(op, Reduce::kSum) || is_kind<Softmax>(op, Softmax::kPlain)) {
    return Form::kRescaled;
  }
  if (const auto* binary = std::get_if<Binary>(&op)) {
    const bool by_constant = std::holds_alternative<Constant>(graph.nodes[node.inputs[1]].op);
    return only_if(binary->kind == Binary::kAdd || binary->kind == Binary::kSub ||
                       binary->kind == Binary::kMul ||
                       (binary->kind == Binary::kDiv && by_constant),
                   Form::kRescaled);
  }
  if (std::holds_alternative<Unary>(op)) return is_clamp(op) ? Form::kStored : Form::kTable;
  if (std::holds_alternative<Concat>(op)) return Form::kJoined;
  if (const auto* pad = std::get_if<Pad>(&op)) return only_if(pad->value == 0, Form::kStored);
  const Role role = traits_of(op).role;
  return only_if(role == Role::kMoves || (role == Role::kCombines && takes_stored_integers(op)),
                 Form::kStored);
}

Tensor table_of(const Unary& function, const Quantization& input, const Requantization& output) {
  std::vector<double> points;
  for (int stored = -128; stored < 128; ++stored) {
    points.push_back(double{input.scale} * (stored - input.zero_point));
  }
  std::vector<std::int8_t> table;
  for (const double value : values_at(function, points)) {
    table.push_back(std::int8_t(quantized(float(value), output)));
  }
  return {{256}, std::move(table)};
}

class Rewriter {
 public:
  Rewriter(const Graph& folded, const Recipe& recipe)
      : graph_(folded),
        recipe_(recipe),
        readers_(readers_of(folded)),
        builder_(recipe.limits),
        reals_(folded.nodes.size()),
        integers_(folded.nodes.size()),
        feeds_weights_(folded.nodes.size()) {
    for (size_t id = graph_.nodes.size(); id-- > 0;) {
      const Node& node = graph_.nodes[id];
      taken_names_.insert(node.name);
      if (!feeds_weights_[id] && !is_weighted(node.op)) continue;
      for (const NodeId input : node.inputs) feeds_weights_[input] = true;
    }
    for (const GraphOutput& output : graph_.outputs) taken_names_.insert(output.name);
  }

  IntegerGraph rewrite() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      // A constant is added in the form in which it is first read, and a clamp may be done.
      if (!is_constant(id) && !integers_[id]) add_layer(id);
    }
    for (const auto& [name, id] : graph_.outputs) {
      builder_.add_output(name, recipe_.integer_io && has_range(id) ? integer(id) : real(id));
    }
    return {builder_.finish(), std::move(origins_)};
  }

 private:
  const Node& node(NodeId id) const { return graph_.nodes[id]; }
  bool is_constant(NodeId id) const { return std::holds_alternative<Constant>(node(id).op); }
  bool has_range(NodeId id) const { return recipe_.ranges.contains(node(id).name); }
  Quantization quantization_of(NodeId added) const {
    return builder_.node(added).element.quantization.value();
  }

  std::optional<NodeId> only_reader(NodeId id) const {
    if (readers_[id].size() != 1 || readers_[id][0] == kOutside) return std::nullopt;
    return readers_[id][0];
  }

  /// Before float outputs, the layers that only decode them stay float: they cost little, and they
  /// often join values as unlike as boxes and scores.
  bool decodes_output(NodeId id) const {
    const Op& op = node(id).op;
    return !recipe_.integer_io && !feeds_weights_[id] && !is_weighted(op) && !is_clamp(op) &&
           (traits_of(op).role == Role::kElementwise || std::holds_alternative<Concat>(op) ||
            std::holds_alternative<Softmax>(op));
  }

  bool may_be_integer(NodeId id) const {
    return has_range(id) && !recipe_.kept_float.contains(node(id).name) && !decodes_output(id) &&
           std::ranges::all_of(node(id).inputs, [&](NodeId input) { return has_range(input); });
  }

  Form form_of(NodeId id) const {
    const auto was_computed_in_integers = [&](NodeId input) {
      const bool came_first = !reals_[input] || integers_[input] < reals_[input];
      return integers_[input] && came_first && !is_constant(input);
    };
    // Only a layer with weights gains enough to pay for quantizing its input.
    const bool pays =
        is_weighted(node(id).op) || std::ranges::any_of(node(id).inputs, was_computed_in_integers);
    return pays && may_be_integer(id) ? integer_form(graph_, node(id)) : Form::kFloat;
  }

  /// A value that only a concatenation reads takes that one's, which saves rounding it twice.
  Requantization requantization_for(NodeId id) const {
    const std::optional<NodeId> reader = only_reader(id);
    if (reader && std::holds_alternative<Concat>(node(*reader).op) && may_be_integer(*reader)) {
      return requantization_for(*reader);
    }
    return {.quantization = int8_quantization(recipe_.ranges.at(node(id).name))};
  }

  /// The layer's own name goes to the first form of its value, but to an output's last.
  std::string name_for(NodeId id, bool is_integer) {
    const bool is_output = std::ranges::count(readers_[id], kOutside) > 0 &&
                           !std::holds_alternative<Input>(node(id).op);
    const bool is_own = is_output ? is_integer == (recipe_.integer_io && has_range(id))
                                  : !reals_[id] && !integers_[id];
    if (is_own && !builder_.find(node(id).name)) return node(id).name;
    std::string name = node(id).name + (is_integer ? ".quantized" : ".dequantized");
    while (!taken_names_.insert(name).second) name += "_";
    return name;
  }

  NodeId add(NodeId id, bool is_integer, Op op, std::vector<NodeId> inputs = {}) {
    const NodeId added = builder_.add(name_for(id, is_integer), std::move(op), std::move(inputs));
    builder_.set_source_order(added, node(id).source_order);
    origins_.push_back(id);
    return added;
  }

  NodeId real(NodeId id) {
    if (!reals_[id]) {
      reals_[id] = is_constant(id) ? add(id, false, node(id).op)
                                   : add(id, false, Cast{}, {integers_[id].value()});
    }
    return reals_[id].value();
  }

  NodeId integer(NodeId id) {
    if (!integers_[id]) {
      integers_[id] = is_constant(id)
                          ? integer_constant(id, false)
                          : add(id, true, Cast{.requantize = requantization_for(id)}, {real(id)});
    }
    return integers_[id].value();
  }

  /// Its range is its own, not the recipe's, because a constant may depend on the input's size.
  NodeId integer_constant(NodeId id, bool inverted) {
    const Tensor& tensor = std::get<Constant>(node(id).op).value.tensor;
    std::vector<float> values = tensor.to_vector<float>();
    Range range;
    for (float& value : values) {
      if (inverted) value = 1 / value;
      range = {std::min<double>(range.low, value), std::max<double>(range.high, value)};
    }
    const Requantization output{.quantization = int8_quantization(range)};
    std::vector<std::int8_t> stored(values.size());
    std::ranges::transform(values, stored.begin(),
                           [&](float value) { return std::int8_t(quantized(value, output)); });
    return add(
        id, true,
        Constant{{Tensor(tensor.shape(), std::move(stored))}, DType::kInt8, output.quantization});
  }

  void add_layer(NodeId id) {
    if (const auto* input = std::get_if<Input>(&node(id).op);
        input != nullptr && recipe_.integer_io && has_range(id)) {
      integers_[id] = add(id, true, Input{input->shape, requantization_for(id).element()});
      return;
    }
    switch (form_of(id)) {
      case Form::kFloat: return add_float(id);
      case Form::kStored: return add_stored(id);
      case Form::kRescaled: return add_rescaled(id);
      case Form::kTable: return add_table(id);
      case Form::kJoined: return add_joined(id);
    }
  }

  void add_float(NodeId id) {
    std::vector<NodeId> inputs;
    for (const NodeId input : node(id).inputs) inputs.push_back(real(input));
    reals_[id] = add(id, false, node(id).op, inputs);
  }

  void add_stored(NodeId id) {
    const NodeId input = integer(node(id).inputs[0]);
    const Requantization same{.quantization = quantization_of(input)};
    Op op = node(id).op;
    if (auto* pad = std::get_if<Pad>(&op)) pad->value = same.quantization.zero_point;
    if (is_clamp(op)) {
      const auto [low, high] = clamp_bounds(op);
      op = Unary{Unary::kClamp, double(quantized(float(low), same)),
                 double(quantized(float(high), same))};
    }
    integers_[id] = add(id, true, std::move(op), {input});
  }

  void add_table(NodeId id) {
    const NodeId input = integer(node(id).inputs[0]);
    const auto& function = std::get<Unary>(node(id).op);
    Requantization output = requantization_for(id);
    const bool is_sigmoid =
        function.kind == Unary::kSigmoid || function.kind == Unary::kHardSigmoid;
    if (is_sigmoid && !feeds_weights_[id]) output.quantization = kProbabilities;
    integers_[id] = add(
        id, true, Lookup{{table_of(function, quantization_of(input), output)}, output}, {input});
  }

  void add_joined(NodeId id) {
    const Requantization output = requantization_for(id);
    std::vector<NodeId> parts;
    for (const NodeId input : node(id).inputs) {
      NodeId part = integer(input);
      if (quantization_of(part) != output.quantization) {
        part = add(input, true, Cast{.requantize = output}, {part});
      }
      parts.push_back(part);
    }
    integers_[id] = add(id, true, node(id).op, parts);
  }

  void add_rescaled(NodeId id) {
    Op op = node(id).op;
    std::vector<NodeId> inputs;
    for (const NodeId input : node(id).inputs) {
      const bool is_divisor = is_kind<Binary>(op, Binary::kDiv) && !inputs.empty();
      inputs.push_back(is_divisor ? integer_constant(input, true) : integer(input));
    }
    if (is_kind<Binary>(op, Binary::kDiv)) op = Binary{Binary::kMul};
    if (is_global_average(node(id))) {
      // A mean has a scale of its own, and a pool has only its input's coarser one.
      Reduce mean{.kind = Reduce::kMean, .keepdim = true};
      for (int64_t axis = 2; axis < std::ssize(node(id).shape); ++axis) mean.dim.push_back(axis);
      op = mean;
    }

    const std::optional<NodeId> reader = only_reader(id);
    const bool takes_clamp = reader && is_clamp(node(*reader).op) && may_be_integer(*reader);
    const NodeId last = takes_clamp ? *reader : id;
    Requantization output = requantization_for(last);
    if (std::holds_alternative<Softmax>(op)) output.quantization = kProbabilities;
    if (takes_clamp) {
      const auto [low, high] = clamp_bounds(node(last).op);
      output.max = quantized(float(high), output);
      output.min = quantized(float(low), output);
    }
    *requantize_field(op) = output;
    if (is_weighted(op)) set_weights(op, recipe_.weights.at(node(id).name), inputs[0]);
    integers_[last] = add(last, true, std::move(op), inputs);
  }

  void set_weights(Op& op, const IntegerWeights& weights, NodeId input) const {
    const WeightFields fields = weight_fields(op);
    fields.weight->tensor = weights.weight;
    fields.bias->tensor = weights.stored_bias(quantization_of(input));
    fields.quantized->scale = {weights.scale, fields.weight->key + "_scale"};
  }

  const Graph& graph_;
  const Recipe& recipe_;
  const std::vector<std::vector<NodeId>> readers_;
  GraphBuilder builder_;
  /// For each node of the folded graph, the added nodes that hold its value in each form.
  std::vector<std::optional<NodeId>> reals_, integers_;
  std::vector<bool> feeds_weights_;
  std::vector<NodeId> origins_;
  std::set<std::string> taken_names_;
};

}  // namespace

IntegerGraph integer_graph(const Graph& folded, const Recipe& recipe) {
  return Rewriter(folded, recipe).rewrite();
}

}  // namespace refcnn::quantizer

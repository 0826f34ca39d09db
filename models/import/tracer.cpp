#include "models/import/tracer.hpp"

#include <algorithm>
#include <set>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"

namespace refcnn {
namespace {

template <class... Ops>
bool is_one_of(const Op& op) {
  return (std::holds_alternative<Ops>(op) || ...);
}

Value with_elements(Value value, Weight elements) {
  value.shape = elements.tensor.shape();
  value.constant = std::move(elements);
  value.transposed = nullptr;
  return value;
}

/// The source's type for a result. Sums of many terms are not followed into the small types.
DType source_type(const Op& op, const std::vector<Value>& inputs, const ElementType& element) {
  if (!element.is_real()) return element.dtype;
  if (const auto* cast = std::get_if<Cast>(&op)) return cast->dtype;
  DType dtype = inputs.back().dtype;
  for (const Value& input : inputs) {
    if (input.is_real() && dtype_size(input.dtype) > dtype_size(dtype)) dtype = input.dtype;
  }
  return is_small_float(dtype) && traits_of(op).role == Role::kCombines ? DType::kFloat32 : dtype;
}

/// Whether the op can give a value that lies between those of its inputs' type.
bool does_arithmetic(const Op& op) {
  const auto* unary = std::get_if<Unary>(&op);
  return unary != nullptr ? !unary->takes_integers() : is_one_of<Binary>(op);
}

void round_all(Array& array, DType dtype) {
  for (double& value : array.values) value = rounded_to(dtype, value);
}

/// A stored matrix is copied only if its transpose is read. Any other is copied at once, so that no
/// file can make a long chain of deferred copies.
Value transposed_matrix(const Value& matrix) {
  if (matrix.transposed) return with_elements(matrix, *matrix.transposed);
  const Tensor& tensor = matrix.constant.tensor;
  const auto read = [tensor] {
    const auto copy = std::make_shared<Tensor>(permuted(tensor, {1, 0}));
    return Bytes{copy->bytes(), copy};
  };
  const Shape shape = {matrix.shape[1], matrix.shape[0]};
  Value result =
      with_elements(matrix, {matrix.constant.key.empty() ? permuted(tensor, {1, 0})
                                                         : Tensor(tensor.dtype(), shape, read)});
  result.transposed = std::make_shared<Weight>(matrix.constant);
  return result;
}

}  // namespace

Tracer::Tracer(const Limits& limits, size_t file_size)
    : limits_(limits),
      elements_left_(
          (double(limits.max_expansion) * double(file_size) + double(limits.expansion_allowance)) /
          sizeof(double)) {}

void Tracer::spend(int64_t elements) {
  if ((elements_left_ -= double(elements)) < 0) {
    fail("the model's constants grow past the limit for a file of its size");
  }
}

NodeId Tracer::push(Op op, std::vector<NodeId> inputs, Shape shape) {
  if (std::ssize(nodes_) >= limits_.max_keys) {
    fail("the model has more than the limit of {} layers", limits_.max_keys);
  }
  if (element_count(shape) > limits_.max_layer_elements) {
    fail("a tensor of {} is over the limit of {} elements", shape_text(shape),
         limits_.max_layer_elements);
  }
  spend(std::ssize(label_) / 8);
  std::string name = fmt::format("{}.{}", label_, op_name(op));
  nodes_.push_back({std::move(name), std::move(op), std::move(inputs), std::move(shape)});
  claims_.push_back(Claim::kNone);
  return next_node() - 1;
}

NodeId Tracer::node_of(const Value& value) {
  if (!value.is_constant()) return value.node;
  const Constant constant{value.constant, value.element().dtype, value.quantization};
  if (value.size() == 0) fail("a tensor of {} is empty", shape_text(value.shape));
  const std::string& key = value.constant.key;
  // One stored tensor may be used with two quantizations.
  if (key.empty() || value.quantization) return push(constant, {}, value.shape);
  const auto [stored, is_new] = stored_constants_.try_emplace(key);
  if (is_new) name(stored->second = push(constant, {}, value.shape), key, false);
  return stored->second;
}

Value Tracer::input(const std::string& name, const Shape& shape, DType dtype,
                    std::optional<Quantization> quantization) {
  Value value;
  value.quantization = quantization;
  value.shape = shape;
  value.dtype = is_small_float(dtype) ? DType::kFloat32 : dtype;
  this->name(value.node = push(Input{shape, value.element()}, {}, shape), name, true);
  return value;
}

Value Tracer::fold(const Op& op, const std::vector<Value>& inputs, Value result) {
  const Value& first = inputs.front();
  const auto* permute = std::get_if<Permute>(&op);
  if (is_kind<Unary>(op, Unary::kIdentity)) return first;
  if (is_one_of<Reshape>(op)) {
    if (result.shape == first.shape) return first;
    return with_elements(first, {first.constant.tensor.reshaped(result.shape)});
  }
  spend(result.size());
  if (permute != nullptr && permute->dims == Shape{1, 0}) return transposed_matrix(first);
  if (traits_of(op).multiplies) spend(element_count(Shape{result.size(), first.size(-1)}) / 16);

  const bool rounds = result.is_real() && !result.is_learned;
  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  std::vector<const Array*> given;
  for (const Value& input : inputs) {
    spend(input.size() / 4);  // Freed again at once, so it costs only time.
    given.push_back(&arrays.emplace_back(input.constant.tensor, input.element()));
    // A literal is rounded before it is used, to float32 even among smaller types.
    if (rounds && input.is_literal && input.is_real() && input.dtype != DType::kFloat64) {
      round_all(arrays.back(), DType::kFloat32);
    }
  }
  Array array = evaluate(op, given, result.shape);
  if (rounds) round_all(array, result.dtype);
  const Tensor tensor = to_tensor(std::move(array));
  result.constant = {rounds && result.dtype != DType::kFloat64 ? tensor.cast(DType::kFloat32)
                                                               : tensor};
  return result;
}

Value Tracer::apply_plain(Op op, const std::vector<Value>& inputs) {
  Value result;
  result.is_literal = true;
  std::vector<Shape> shapes;
  std::vector<ElementType> types;
  bool constant = true, from_nothing = false;
  for (const Value& input : inputs) {
    shapes.push_back(input.shape);
    types.push_back(input.element());
    constant &= input.is_constant();
    from_nothing |= input.size() == 0;
    result.is_literal &= input.is_literal;
    result.is_learned |= input.is_learned;
  }
  result.shape = resolve(op, shapes);
  const ElementType element = result_type(op, types);
  result.dtype = source_type(op, inputs, element);
  result.quantization = element.quantization;
  if (result.rank() > limits_.max_rank) {
    fail("a tensor has rank {}, over the limit of {}", result.rank(), limits_.max_rank);
  }
  spend(16 * (std::ssize(inputs) + 1));
  if (result.size() == 0) return Value(Tensor(result.dtype, result.shape, Bytes()));
  if (from_nothing) fail("an input is empty");
  // The work of these has no bound in their sizes, so it is left to a run.
  const bool windowed = is_one_of<Conv, ConvTranspose, Pool, AdaptivePool, Resize>(op);
  if (constant && !windowed) return fold(op, inputs, std::move(result));

  std::vector<NodeId> nodes;
  for (const Value& input : inputs) nodes.push_back(node_of(input));
  const bool rounds = is_small_float(result.dtype) && does_arithmetic(op);
  result.is_literal = result.is_learned = false;
  result.node = push(std::move(op), std::move(nodes), result.shape);
  if (rounds) result.node = push(Cast{result.dtype}, {result.node}, result.shape);
  return result;
}

void Tracer::name(NodeId node, std::string name, bool firm) {
  nodes_.at(node).name = std::move(name);
  claims_[node] = firm ? Claim::kFirm : Claim::kLoose;
}

void Tracer::settle_names(const std::vector<bool>& live) {
  std::set<std::string> taken;
  std::map<std::string, int> clashes;
  for (const Claim claim : {Claim::kFirm, Claim::kLoose, Claim::kNone}) {
    for (NodeId id = 0; id < next_node(); ++id) {
      std::string& name = nodes_[id].name;
      if (!live[id]) name.clear();
      if (!live[id] || claims_[id] != claim) continue;
      for (const std::string wanted = name; !taken.insert(name).second;) {
        name = fmt::format("{}@{}", wanted, ++clashes[wanted]);
      }
    }
  }
}

Graph Tracer::finish(const std::vector<std::pair<std::string, Value>>& outputs) {
  std::vector<NodeId> results;
  for (const auto& output : outputs) {
    begin(output.first);
    results.push_back(within("output '" + output.first + "'",
                             [&] { return node_of(stored_in(output.second, {})); }));
  }
  std::vector<bool> live(nodes_.size());
  for (const NodeId result : results) live[result] = true;
  for (NodeId id = next_node(); id-- > 0;) {
    if (is_one_of<Input>(nodes_[id].op)) live[id] = true;
    if (!live[id]) continue;
    for (const NodeId input : nodes_[id].inputs) live[input] = true;
  }
  settle_names(live);

  GraphBuilder builder(limits_);
  std::vector<NodeId> moved(nodes_.size());
  for (NodeId id = 0; id < next_node(); ++id) {
    if (!live[id]) continue;
    Node& node = nodes_[id];
    for (NodeId& input : node.inputs) input = moved[input];
    moved[id] = builder.add(node.name, std::move(node.op), std::move(node.inputs));
    builder.set_source_order(moved[id], node.source_order);
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    builder.add_output(outputs[i].first, moved[results[i]]);
  return builder.finish();
}

void refuse_unsupported(const std::map<std::string, std::vector<std::string>>& operators) {
  if (operators.empty()) return;
  std::string text;
  for (auto [name, layers] : operators) {
    layers.erase(std::unique(layers.begin(), layers.end()), layers.end());
    text += fmt::format("{}{} (in {})", text.empty() ? "" : "; ", name, listed(layers, 3));
  }
  fail("the model uses {} not supported: {}",
       operators.size() == 1 ? "an operator that is"
                             : fmt::format("{} operators that are", operators.size()),
       text);
}

}  // namespace refcnn

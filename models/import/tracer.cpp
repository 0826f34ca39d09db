#include "models/import/tracer.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/bytes.hpp"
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

/// Exporters use the largest integer for "to the end", which a double rounds up.
int64_t saturated(double value) {
  if (value >= 0x1p63) return std::numeric_limits<int64_t>::max();
  return value <= -0x1p63 ? std::numeric_limits<int64_t>::min() : static_cast<int64_t>(value);
}

/// A stored matrix is copied only if its transpose is read. Any other is copied at once, so that no
/// file can make a long chain of deferred copies.
Value transposed_matrix(const Value& matrix) {
  if (matrix.transposed) return Value(*matrix.transposed);
  const Tensor& tensor = matrix.constant.tensor;
  const auto read = [tensor] {
    const auto copy = std::make_shared<Tensor>(permuted(tensor, {1, 0}));
    return Bytes{copy->bytes(), copy};
  };
  const Shape shape = {matrix.shape[1], matrix.shape[0]};
  Value result(matrix.constant.key.empty() ? permuted(tensor, {1, 0})
                                           : Tensor(tensor.dtype(), shape, read));
  result.transposed = std::make_shared<Weight>(matrix.constant);
  return result;
}

}  // namespace

Value::Value(Weight weight)
    : shape(weight.tensor.shape()),
      constant(std::move(weight)),
      is_integer(!is_floating(constant.tensor.dtype())) {}

Value Value::real(double number) { return Value(Tensor({}, std::vector{number})); }

Value Value::wholes(Shape shape, Shape numbers) {
  return Value(Tensor(DType::kInt64, std::move(shape), own_bytes(std::move(numbers))));
}

int64_t Value::size(int64_t axis) const { return shape[resolve_axis(axis, shape.size())]; }

const Weight& Value::weight() const {
  if (!is_constant()) fail("a weight or a setting depends on the input, but must be constant");
  return constant;
}

Shape Value::integers() const { return weight().tensor.to_vector<int64_t>(); }
std::vector<double> Value::reals() const { return weight().tensor.to_vector<double>(); }

int64_t Value::integer() const {
  if (size() != 1) fail("expected one number, found a tensor of {}", shape_text(shape));
  return integers()[0];
}

double Value::number() const {
  if (size() != 1) fail("expected one number, found a tensor of {}", shape_text(shape));
  return reals()[0];
}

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
  if (value.size() == 0) fail("a tensor of {} is empty", shape_text(value.shape));
  const std::string& key = value.constant.key;
  if (key.empty()) return push(Constant{value.constant}, {}, value.shape);
  const auto [stored, is_new] = stored_constants_.try_emplace(key);
  if (is_new) name(stored->second = push(Constant{value.constant}, {}, value.shape), key, false);
  return stored->second;
}

Value Tracer::input(const std::string& name, const Shape& shape, bool is_integer) {
  Value value;
  value.shape = shape;
  value.is_integer = is_integer;
  this->name(value.node = push(Input{shape}, {}, shape), name, true);
  return value;
}

Value Tracer::fold(const Op& op, const std::vector<Value>& inputs, const Shape& shape) {
  const Value& first = inputs.front();
  const auto* unary = std::get_if<Unary>(&op);
  const auto* permute = std::get_if<Permute>(&op);
  if (unary != nullptr && unary->kind == Unary::kIdentity) return first;
  if (is_one_of<Reshape>(op)) {
    return shape == first.shape ? first : Value(first.constant.tensor.reshaped(shape));
  }
  spend(element_count(shape));
  if (permute != nullptr && permute->dims == Shape{1, 0}) return transposed_matrix(first);
  if (is_one_of<MatMul, Linear>(op))
    spend(element_count(Shape{element_count(shape), first.size(-1)}) / 16);

  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  std::vector<const Array*> given;
  for (const Value& input : inputs) {
    spend(input.size() / 4);  // Freed again at once, so it costs only time.
    given.push_back(&arrays.emplace_back(input.constant.tensor));
  }
  Array result = evaluate(op, given, shape);
  const bool whole =
      std::all_of(inputs.begin(), inputs.end(), [](const Value& v) { return v.is_integer; }) &&
      std::all_of(result.values.begin(), result.values.end(),
                  [](double v) { return std::isfinite(v) && v == std::floor(v); });
  if (!whole) return Value(to_tensor(std::move(result)));
  Shape numbers(result.values.size());
  std::transform(result.values.begin(), result.values.end(), numbers.begin(), saturated);
  return Value::wholes(shape, std::move(numbers));
}

Value Tracer::apply(Op op, const std::vector<Value>& inputs) {
  std::vector<Shape> shapes;
  bool constant = true, integer = true, from_nothing = false;
  for (const Value& input : inputs) {
    shapes.push_back(input.shape);
    constant &= input.is_constant();
    integer &= input.is_integer;
    from_nothing |= input.size() == 0;
  }
  Value result;
  result.shape = resolve(op, shapes);
  if (result.rank() > limits_.max_rank) {
    fail("a tensor has rank {}, over the limit of {}", result.rank(), limits_.max_rank);
  }
  spend(16 * (std::ssize(inputs) + 1));
  if (result.size() == 0) {
    return Value(Tensor(integer ? DType::kInt64 : DType::kFloat32, result.shape, Bytes()));
  }
  if (from_nothing) fail("an input is empty");
  // The work of these has no bound in their sizes, so it is left to a run.
  const bool windowed = is_one_of<Conv, ConvTranspose, Pool, AdaptivePool, Resize>(op);
  if (constant && !windowed) return fold(op, inputs, result.shape);

  std::vector<NodeId> nodes;
  for (const Value& input : inputs) nodes.push_back(node_of(input));
  result.is_integer = integer;
  result.node = push(std::move(op), std::move(nodes), result.shape);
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
    results.push_back(
        within("output '" + output.first + "'", [&] { return node_of(output.second); }));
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

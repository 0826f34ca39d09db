// The names are those of torch/_export/serde/schema.py.
#include "models/pt2/program.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "loaders/json_value.hpp"

namespace refcnn {
namespace {

constexpr int64_t kNewestSchema = 8;

/// The schema's unions are objects with one member.
const JsonValue::Member& chosen(const JsonValue& json) {
  if (json.object().size() != 1) fail("expected an object with one member");
  return json.object().front();
}

double real_in(const JsonValue& json) {
  using Real = std::numeric_limits<double>;
  if (!json.is_text()) return json.number();
  if (json.text() == "Infinity") return Real::infinity();
  if (json.text() == "-Infinity") return -Real::infinity();
  if (json.text() != "NaN") fail("'{}' is not a number", json.text());
  return Real::quiet_NaN();
}

/// `scope` goes before the names, which are unique only within one graph.
FxArgument read_argument(std::string_view kind, const JsonValue& json, const std::string& scope) {
  if (json.is_list()) {
    FxArgument list{FxArgument::kList};
    if (kind.ends_with('s')) kind.remove_suffix(1);
    for (const JsonValue& item : json.list())
      list.items.push_back(read_argument(kind, item, scope));
    return list;
  }
  if (kind == "as_tensor" && json.find("name") != nullptr) {
    return {FxArgument::kReference, scope + json.at("name").text()};
  }
  if (kind == "as_name") return {FxArgument::kReference, scope + json.text()};
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    return read_argument(chosen(json).key, chosen(json).value, scope);
  }
  if (kind == "as_none" || kind == "as_device") return {};
  if (kind == "as_bool") return {.kind = FxArgument::kInteger, .integer = json.boolean() ? 1 : 0};
  if (kind == "as_float") return {.kind = FxArgument::kReal, .real = real_in(json)};
  if (json.is_number()) return {.kind = FxArgument::kInteger, .integer = json.integer()};
  return {FxArgument::kText, json.is_text() ? json.text() : std::string(kind)};
}

FxArgument read_argument(const JsonValue& json, const std::string& scope) {
  return read_argument(chosen(json).key, chosen(json).value, scope);
}

void append_names(const FxArgument& argument, std::vector<std::string>& names) {
  if (argument.kind != FxArgument::kList) return names.push_back(argument.text);
  for (const FxArgument& item : argument.items) append_names(item, names);
}

std::vector<std::string> names_in(const JsonValue& list, const std::string& scope) {
  std::vector<std::string> names;
  for (const JsonValue& item : list.list()) append_names(read_argument(item, scope), names);
  return names;
}

/// From "key,path,class;key,path,class".
std::vector<ModuleCall> read_modules(std::string_view stack) {
  std::vector<ModuleCall> modules;
  while (!stack.empty()) {
    const std::string_view entry = stack.substr(0, stack.find(';'));
    stack.remove_prefix(std::min(entry.size() + 1, stack.size()));
    const size_t first = entry.find(','), last = entry.rfind(',');
    if (first == last || last == first + 1 || entry.starts_with("_empty_nn_module_stack")) continue;
    modules.push_back({std::string(entry.substr(0, first)),
                       std::string(entry.substr(first + 1, last - first - 1))});
  }
  return modules;
}

void read_target(std::string_view target, FxNode& node) {
  for (const std::string_view prefix : {"torch.ops.aten.", "torch.ops.", "_"}) {
    if (!target.starts_with(prefix)) continue;
    target.remove_prefix(prefix.size());
    if (prefix != "torch.ops.aten.") break;
    target = target.substr(0, target.find('.'));
    node.in_place = target.ends_with('_') && !target.ends_with("__");
    if (node.in_place) target.remove_suffix(1);
    if (target.starts_with("__i")) {  // Such as __iand__, for `&=`.
      node.in_place = true;
      node.op = "__" + std::string(target.substr(3));
      return;
    }
    break;
  }
  node.op = target;
}

int64_t hint_of(const JsonValue& size) {
  const JsonValue* expression = size.find("as_expr");
  const JsonValue* known = expression != nullptr ? expression->find("hint") : &size;
  return known != nullptr ? known->at("as_int").integer() : -1;
}

FxTensor read_tensor(const JsonValue& json) {
  FxTensor tensor{json.at("dtype").integer()};
  for (const JsonValue& size : json.at("sizes").list()) {
    const JsonValue* expression = size.find("as_expr");
    tensor.shape.push_back(hint_of(size));
    tensor.expressions.push_back(expression != nullptr ? expression->at("expr_str").text() : "");
  }
  const JsonValue::List& strides = json.at("strides").list();
  tensor.contiguous = strides.size() == tensor.shape.size();
  double expected = 1;
  for (size_t axis = strides.size(); tensor.contiguous && axis-- > 0;) {
    tensor.contiguous = tensor.shape[axis] == 1 || double(hint_of(strides[axis])) == expected;
    expected *= double(tensor.shape[axis]);
  }
  return tensor;
}

class ProgramReader {
 public:
  explicit ProgramReader(const Limits& limits) : limits_(limits) {}

  FxProgram read(const JsonValue& json) {
    const int64_t schema = json.at("schema_version").at("major").integer();
    if (schema > kNewestSchema) {
      fail("it has schema version {}, and this release reads up to {}", schema, kNewestSchema);
    }
    const JsonValue& module = json.at("graph_module");
    read_graph(module.at("graph"), "", program_.nodes);
    const JsonValue& signature = module.at("signature");
    for (const JsonValue& spec : signature.at("input_specs").list()) read_input(chosen(spec));
    for (const JsonValue& spec : signature.at("output_specs").list()) read_output(chosen(spec));
    for (const JsonValue::Member& range : json.at("range_constraints").object()) {
      const JsonValue *least = range.value.find("min_val"), *most = range.value.find("max_val");
      program_.ranges[range.key] = {
          least != nullptr ? least->integer() : 0,
          most != nullptr ? most->integer() : std::numeric_limits<int64_t>::max()};
    }
    if (const JsonValue* guards = json.find("guards_code")) {
      for (const JsonValue& guard : guards->list()) program_.guards.push_back(guard.text());
    }
    return std::move(program_);
  }

 private:
  void read_input(const JsonValue::Member& spec) {
    if (spec.key == "parameter" || spec.key == "buffer" || spec.key == "tensor_constant") {
      program_.stored[spec.value.at("arg").at("name").text()] =
          spec.value.at(spec.key + "_name").text();
    } else if (spec.key == "user_input") {
      const JsonValue* tensor = spec.value.at("arg").find("as_tensor");
      if (tensor != nullptr) program_.inputs.push_back(tensor->at("name").text());
    }
  }

  void read_output(const JsonValue::Member& spec) {
    if (spec.key == "user_output") {
      FxArgument output = read_argument(spec.value.at("arg"), "");
      if (output.kind != FxArgument::kNone) program_.outputs.push_back(std::move(output));
    } else if (spec.key == "buffer_mutation" || spec.key == "parameter_mutation") {
      program_.mutated.push_back(
          spec.value.at(spec.key.substr(0, spec.key.find('_')) + "_name").text());
    }
  }

  void read_graph(const JsonValue& graph, const std::string& scope, std::vector<FxNode>& nodes) {
    for (const JsonValue::Member& tensor : graph.at("tensor_values").object()) {
      program_.tensors[scope + tensor.key] = read_tensor(tensor.value);
    }
    for (const JsonValue& node : graph.at("nodes").list()) read_node(node, scope, nodes);
  }

  void read_node(const JsonValue& json, const std::string& scope, std::vector<FxNode>& nodes) {
    if (++count_ > limits_.max_keys)
      fail("it has more than the limit of {} nodes", limits_.max_keys);
    FxNode node;
    read_target(json.at("target").text(), node);
    node.outputs = names_in(json.at("outputs"), scope);
    const JsonValue& metadata = json.at("metadata");
    if (const JsonValue* stack = metadata.find("nn_module_stack"))
      node.modules = read_modules(stack->text());
    if (const JsonValue* function = metadata.find("torch_fn")) node.function = function->text();
    const bool is_block = node.op == "higher_order.wrap_with_set_grad_enabled" ||
                          node.op == "higher_order.wrap_with_autocast";
    const JsonValue* body = nullptr;
    for (const JsonValue& input : json.at("inputs").list()) {
      const JsonValue* subgraph = input.at("arg").find("as_graph");
      if (subgraph == nullptr) {
        node.arguments.emplace_back(input.at("name").text(), read_argument(input.at("arg"), scope));
      } else if (is_block) {
        body = &subgraph->at("graph");
        node.arguments.clear();  // What comes before the body are the block's settings.
      } else {
        read_graph(subgraph->at("graph"), new_scope(), program_.nested_nodes);
      }
    }
    if (body == nullptr) return nodes.push_back(std::move(node));
    read_block(node, *body, nodes);
  }

  void read_block(const FxNode& block, const JsonValue& body, std::vector<FxNode>& nodes) {
    const std::string scope = new_scope();
    const auto alias = [&](const FxArgument& from, const std::string& to) {
      nodes.push_back({.op = "alias", .arguments = {{"self", from}}, .outputs = {to}});
    };
    const std::vector<std::string> inputs = names_in(body.at("inputs"), scope);
    const JsonValue::List& outputs = body.at("outputs").list();
    if (inputs.size() != block.arguments.size() || outputs.size() < block.outputs.size()) {
      fail("the body of {} does not fit its call", block.op);
    }
    for (size_t i = 0; i < inputs.size(); ++i) alias(block.arguments[i].second, inputs[i]);
    read_graph(body, scope, nodes);
    for (size_t i = 0; i < block.outputs.size(); ++i) {
      if (!block.outputs[i].empty()) alias(read_argument(outputs[i], scope), block.outputs[i]);
    }
  }

  std::string new_scope() { return fmt::format("{}/", ++scopes_); }

  Limits limits_;
  FxProgram program_;
  int64_t count_ = 0, scopes_ = 0;
};

}  // namespace

FxProgram read_fx_program(std::string_view json, const Limits& limits) {
  return within("the exported program",
                [&] { return ProgramReader(limits).read(JsonValue::parse(json, limits)); });
}

}  // namespace refcnn

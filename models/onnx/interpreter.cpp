#include "models/onnx/interpreter.hpp"
#include "models/onnx/qdq.hpp"

namespace refcnn {
namespace {

using Operands = std::vector<std::optional<Value>>;

/// The values that the nodes of one graph see. An empty one was left out of a function's call.
struct Scope {
  /// For a branch, the graph around it.
  const Scope* outer = nullptr;
  /// Goes before the names of a function's layers, which repeat in each call.
  std::string prefix;
  /// The attributes of the function's call.
  std::map<std::string, OnnxAttribute> arguments;
  std::map<std::string, std::optional<Value>> values;
  /// Outputs that the importer does not compute, with their operators.
  std::map<std::string, std::string> unmade;
};

class OnnxInterpreter {
 public:
  explicit OnnxInterpreter(const OnnxFile& file)
      : file_(file), math_(file.limits, file.file_size) {}

  Graph run(const std::vector<Shape>& shapes) {
    const OnnxGraph& graph = file_.model.graph;
    Scope scope;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const OnnxInput& input = graph.inputs[i];
      define(scope, input.name, math_.input(input.name, shapes[i], *input.dtype));
    }
    const std::vector<Value> results = run(graph, scope);
    std::vector<std::pair<std::string, Value>> outputs;
    for (size_t i = 0; i < results.size(); ++i) outputs.emplace_back(graph.outputs[i], results[i]);
    return math_.finish(outputs);
  }

 private:
  static void define(Scope& scope, const std::string& name, std::optional<Value> value) {
    if (!scope.values.emplace(name, std::move(value)).second)
      fail("two values are named '{}'", name);
  }

  std::optional<Value> value_of(const Scope& innermost, const std::string& name) const {
    if (name.empty()) return std::nullopt;
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end())
        return found->second;
      if (const auto found = scope->unmade.find(name); found != scope->unmade.end()) {
        fail("'{}' is a further output of {}, which is not supported", name, found->second);
      }
    }
    if (const Tensor* tensor = file_.stored.find(name)) return Value(Weight{*tensor, name});
    fail("'{}' is not an input, a weight of a supported type or a node's output", name);
  }

  std::vector<Value> run(const OnnxGraph& graph, Scope& scope) {
    if (++depth_ > file_.limits.max_nesting) fail("functions or branches are nested too deeply");
    for (const auto& [name, tensor] : graph.initializers) define(scope, name, Value(tensor));
    for (const OnnxNode& node : graph.nodes) {
      within(fmt::format("layer '{}' ({})", layer_name(node), node.op),
             [&] { run(with_arguments(node, scope), scope); });
    }
    std::vector<Value> results;
    for (const std::string& name : graph.outputs) {
      const std::optional<Value> value = value_of(scope, name);
      if (!value) fail("the output '{}' has no value", name);
      results.push_back(*value);
    }
    --depth_;
    return results;
  }

  static OnnxNode with_arguments(OnnxNode node, const Scope& scope) {
    for (auto entry = node.attributes.begin(); entry != node.attributes.end();) {
      const std::string& reference = entry->second.reference;
      const auto given = scope.arguments.find(reference);
      if (!reference.empty() && given == scope.arguments.end()) {
        entry = node.attributes.erase(entry);
        continue;
      }
      if (!reference.empty()) entry->second = given->second;
      ++entry;
    }
    return node;
  }

  std::vector<Value> call_function(const OnnxFunction& function, const OnnxNode& node,
                                   const Operands& inputs, const std::string& name) {
    Scope scope{.prefix = name + "/", .arguments = node.attributes};
    scope.arguments.insert(function.defaults.begin(), function.defaults.end());
    for (size_t i = 0; i < function.body.inputs.size(); ++i) {
      define(scope, function.body.inputs[i].name, i < inputs.size() ? inputs[i] : std::nullopt);
    }
    return run(function.body, scope);
  }

  std::vector<Value> take_branch(OnnxCall& call, const Scope& outer) {
    if (!call[0].is_constant())
      fail("its condition depends on the input's values, but only its sizes may choose a branch");
    const OnnxAttribute* branch =
        call.attribute(call[0].number() != 0 ? "then_branch" : "else_branch");
    if (branch == nullptr || !branch->graph) fail("a branch is missing");
    Scope scope{&outer, outer.prefix, outer.arguments};
    return run(*branch->graph, scope);
  }

  std::vector<Value> results_of(const OnnxNode& node, const Scope& scope) {
    Operands inputs;
    for (const std::string& name : node.inputs) inputs.push_back(value_of(scope, name));
    const std::string name = scope.prefix + layer_name(node);
    const auto function = file_.model.functions.find(node.op);
    if (function != file_.model.functions.end())
      return call_function(function->second, node, inputs, name);
    math_.begin(name);
    const NodeId first = math_.next_node();
    for (std::optional<Value>& input : inputs) {
      if (input && !QdqFolder::keeps_quantization(node.op)) input = math_.stored_integers(*input);
    }
    OnnxCall call(math_, node, file_.model.opset, std::move(inputs));
    if (node.op == "If") return take_branch(call, scope);
    std::vector<Value> results;
    if (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") {
      results = {node.op == "QuantizeLinear" ? qdq_.quantize(call)
                                             : qdq_.dequantize(call, scope.prefix)};
    } else {
      results = {onnx_operators().at(node.op)(call)};
      qdq_.note(call, scope.prefix, results[0], first);
    }
    results.insert(results.end(), call.more_outputs.begin(), call.more_outputs.end());
    call.require_all_understood();
    return results;
  }

  void run(const OnnxNode& node, Scope& scope) {
    // Functions that call each other twice over would otherwise take exponential time.
    math_.spend(16 + std::ssize(scope.prefix) / 8);
    const NodeId first = math_.next_node();
    std::vector<Value> results = results_of(node, scope);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (i >= results.size()) {
        scope.unmade[name] = node.op;
        continue;
      }
      if (results[i].node >= first) math_.name(results[i].node, scope.prefix + name, true);
      results[i].is_literal = false;
      define(scope, name, results[i]);
    }
  }

  const OnnxFile& file_;
  Algebra math_;
  QdqFolder qdq_;
  int64_t depth_ = 0;
};

}  // namespace

Graph trace_onnx(const OnnxFile& file, const std::vector<Shape>& shapes) {
  return OnnxInterpreter(file).run(shapes);
}

const OnnxOperators& onnx_operators() {
  static const OnnxOperators all = [] {
    OnnxOperators table = onnx_layer_operators();
    table.merge(onnx_math_operators());
    table.merge(onnx_shape_operators());
    table.merge(onnx_vendor_operators());
    return table;
  }();
  return all;
}

const std::string& layer_name(const OnnxNode& node) {
  return node.outputs.empty() || node.outputs[0].empty() ? node.name : node.outputs[0];
}

}  // namespace refcnn

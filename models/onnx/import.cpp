#include "models/onnx/import.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/options.hpp"
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

constexpr int64_t kOldestOpset = 6;

const OnnxOperators& operators() {
  static const OnnxOperators all = [] {
    OnnxOperators table = onnx_layer_operators();
    table.merge(onnx_math_operators());
    table.merge(onnx_shape_operators());
    return table;
  }();
  return all;
}

/// A layer has the name of its output, which is what other runtimes let one record.
const std::string& layer_name(const OnnxNode& node) {
  return node.outputs.empty() || node.outputs[0].empty() ? node.name : node.outputs[0];
}

struct Program {
  OnnxModel model;
  Checkpoint stored;
  Limits limits;
  size_t file_size;
};

class Importer {
 public:
  explicit Importer(const Program& program)
      : program_(program), math_(program.limits, program.file_size) {}

  Graph run(const std::vector<Shape>& shapes) {
    const OnnxModel& model = program_.model;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const OnnxInput& input = model.inputs[i];
      define(input.name, math_.input(input.name, shapes[i], !is_floating(*input.dtype)));
    }
    for (const OnnxNode& node : model.nodes) {
      within(fmt::format("layer '{}' ({})", layer_name(node), node.op), [&] { run(node); });
    }
    std::vector<std::pair<std::string, Value>> outputs;
    for (const std::string& name : model.outputs) outputs.emplace_back(name, value_of(name));
    return math_.finish(outputs);
  }

 private:
  void define(const std::string& name, Value value) {
    if (!values_.emplace(name, std::move(value)).second) fail("two values are named '{}'", name);
  }

  Value value_of(const std::string& name) const {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const Tensor* tensor = program_.stored.find(name)) return Value(Weight{*tensor, name});
    if (const auto found = unmade_.find(name); found != unmade_.end()) {
      fail("'{}' is a further output of {}, which is not supported", name, found->second);
    }
    fail("'{}' is not an input, a weight of a supported type or an earlier node's output", name);
  }

  void run(const OnnxNode& node) {
    if (node.outputs.empty()) fail("it has no output");
    std::vector<std::optional<Value>> inputs;
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? std::nullopt : std::optional(value_of(name)));
    }
    const NodeId first = math_.next_node();
    math_.begin(layer_name(node));
    OnnxCall call(math_, node, program_.model.opset, std::move(inputs));
    std::vector<Value> results = {operators().at(node.op)(call)};
    results.insert(results.end(), call.more_outputs.begin(), call.more_outputs.end());
    call.require_all_understood();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty()) continue;
      if (i >= results.size()) {
        unmade_[name] = node.op;
        continue;
      }
      if (results[i].node >= first) math_.name(results[i].node, name, true);
      define(name, results[i]);
    }
  }

  const Program& program_;
  Algebra math_;
  std::map<std::string, Value> values_;
  std::map<std::string, std::string> unmade_;
};

void require_supported(const OnnxModel& model) {
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const auto* nodes : {&model.nodes, &model.nested_nodes}) {
    for (const OnnxNode& node : *nodes) {
      if (!operators().contains(node.op)) unsupported[node.op].push_back(layer_name(node));
    }
  }
  refuse_unsupported(unsupported);
  if (model.opset == 0) fail("the ONNX file names no opset, so it may be truncated");
  // An operator's version is the opset in which it last changed, so small models state old ones.
  const auto changed_since = [](const OnnxNode& node) {
    return node.op == "Tile" || node.op == "Concat" || node.op == "Cast" || node.op == "Pad";
  };
  if (model.opset < kOldestOpset &&
      std::any_of(model.nodes.begin(), model.nodes.end(), changed_since)) {
    fail("opset {} is too old for this model's operators: convert it to {} or later", model.opset,
         kOldestOpset);
  }
}

NetworkInput network_input(const OnnxInput& input, const Shape* given) {
  if (!input.dtype) fail("input '{}' is not a tensor of numbers", input.name);
  if (!input.shape && given == nullptr) {
    fail("input '{}' has no stated rank: give its shape with {}", input.name, option::kInputShapes);
  }
  NetworkInput result{input.name, input.shape ? *input.shape : Shape(given->size(), -1)};
  for (const int64_t size : result.shape) result.free.push_back(size < 0);
  if (!result.shape.empty() && result.free[0]) result.shape[0] = 1;
  return result;
}

}  // namespace

Network import_onnx(const Bytes& content, const std::filesystem::path& path,
                    const ModelOptions& options) {
  Reading reading(content.view.size(), options.load.limits, path);
  reading.result.format = "onnx";
  const auto program = std::make_shared<Program>();
  program->model = read_onnx_model(content, reading);
  require_supported(program->model);
  program->stored = std::move(reading.result);
  program->limits = options.load.limits;
  size_t stored_size = 0;
  for (const NamedTensor& entry : program->stored) {
    stored_size += entry.tensor.size() * dtype_size(entry.tensor.dtype());
  }
  program->file_size = std::max(content.view.size(), stored_size);

  Network network{.source = "onnx", .checkpoint = program->stored};
  std::erase_if(program->model.inputs, [&](const OnnxInput& input) {
    return program->stored.find(input.name) != nullptr;
  });
  for (const OnnxInput& input : program->model.inputs) {
    const size_t index = network.inputs.size();
    const bool given = index < options.input_shapes.size();
    network.inputs.push_back(network_input(input, given ? &options.input_shapes[index] : nullptr));
  }
  network.build = [program](const std::vector<Shape>& shapes) {
    return Importer(*program).run(shapes);
  };
  return network;
}

std::vector<std::string> onnx_operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : operators()) names.push_back(entry.first);
  return names;
}

}  // namespace refcnn

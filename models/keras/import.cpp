#include "models/keras/import.hpp"

#include "core/dtype.hpp"
#include "core/options.hpp"
#include "loaders/hdf5/hdf5.hpp"
#include "models/keras/call.hpp"
#include "models/keras/weights.hpp"

namespace refcnn {
namespace {

const KerasKinds& keras_kinds() {
  static const KerasKinds all = [] {
    KerasKinds table = keras_weighted_layers();
    table.merge(keras_plain_layers());
    table.merge(keras_activations());
    table.merge(keras_functions());
    return table;
  }();
  return all;
}

struct KerasProgram {
  JsonValue json;
  KerasModel model;
  bool is_keras_2 = false;
  std::vector<NetworkInput> inputs;
  Limits limits;
  size_t file_size = 0;
};

class KerasImporter {
 public:
  explicit KerasImporter(const KerasProgram& program)
      : program_(program), math_(program.limits, program.file_size) {}

  Graph run(const std::vector<Shape>& shapes) {
    const KerasModel& model = program_.model;
    std::vector<Value> inputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
      inputs.push_back(
          math_.input(program_.inputs[i].name, shapes[i], program_.inputs[i].element.dtype));
    }
    std::vector<std::pair<std::string, Value>> outputs;
    std::map<std::string, int> uses;
    for (Value& value : run(model, inputs)) {
      const std::string& name =
          model.layers[model.steps[model.outputs[outputs.size()].step].layer].name;
      outputs.emplace_back(numbered(name, uses[name]++), std::move(value));
    }
    return math_.finish(outputs);
  }

 private:
  using Results = std::vector<std::vector<Value>>;

  static std::string numbered(const std::string& name, size_t output) {
    return output == 0 ? name : fmt::format("{}.{}", name, output);
  }

  Value value_of(const KerasOperand& operand, const Results& results) {
    if (operand.constant != nullptr) {
      Value constant = keras_constant(*operand.constant);
      math_.spend(constant.size());
      return constant;
    }
    if (operand.output >= results[operand.step].size())
      fail("it reads a tensor that the model does not make");
    return results[operand.step][operand.output];
  }

  std::vector<Value> run(const KerasModel& model, const std::vector<Value>& inputs) {
    if (inputs.size() != model.inputs.size())
      fail("it takes {} inputs, but has {}", model.inputs.size(), inputs.size());
    // Models that call each other can multiply their layers without end.
    math_.spend(64 * std::ssize(model.steps));
    Results results(model.steps.size());
    for (size_t i = 0; i < inputs.size(); ++i) results[model.inputs[i].step] = {inputs[i]};
    for (const size_t index : model.order) {
      const KerasStep& step = model.steps[index];
      const KerasLayer& layer = model.layers[step.layer];
      if (layer.kind == "InputLayer") continue;
      results[index] = within(fmt::format("layer '{}' ({})", layer.name, layer.class_name),
                              [&] { return run(layer, step, results); });
    }
    std::vector<Value> outputs;
    for (const KerasOperand& output : model.outputs) outputs.push_back(value_of(output, results));
    return outputs;
  }

  std::vector<Value> run(const KerasLayer& layer, const KerasStep& step, const Results& results) {
    KerasCall call(math_, layer, program_.is_keras_2);
    math_.spend(16 * (std::ssize(step.inputs) + std::ssize(step.arguments)));
    for (const KerasOperand& input : step.inputs) call.inputs.push_back(value_of(input, results));
    for (const auto& [key, argument] : step.arguments) {
      if (argument.constant != nullptr) {
        call.plain_arguments[key] = argument.constant;
      } else {
        call.tensor_arguments[key] = value_of(argument, results);
      }
    }
    std::vector<Value> outputs;
    if (layer.model) {
      if (call.flag({"training"})) fail("it is called with training=True, which is not supported");
      outputs = run(*layer.model, call.inputs);
    }
    const NodeId first = math_.next_node();
    math_.begin(layer.name);
    if (!layer.model) {
      outputs = {keras_kinds().at(layer.kind)(call)};
      outputs.insert(outputs.end(), call.more_outputs.begin(), call.more_outputs.end());
      call.require_all_understood();
    }
    for (size_t i = 0; i < outputs.size(); ++i)
      outputs[i] = named_layer(math_, outputs[i], first, numbered(layer.name, i));
    return outputs;
  }

  const KerasProgram& program_;
  Algebra math_;
};

/// The name of the layer's type or policy, such as "float32" or "mixed_float16".
std::string keras_policy(const KerasLayer& layer) {
  const JsonValue* policy = layer.find("dtype");
  if (policy == nullptr) return "float32";
  if (policy->is_text()) return policy->text();
  const JsonValue* name = policy->at("config").find("name");
  return name != nullptr ? name->text() : std::string(keras_class_of(*policy));
}

void find_unsupported(const KerasModel& model,
                      std::map<std::string, std::vector<std::string>>& unsupported) {
  for (const KerasLayer& layer : model.layers) {
    if (layer.model) {
      find_unsupported(*layer.model, unsupported);
    } else if (layer.kind == "Lambda") {
      unsupported["Lambda, whose Python code refcnn never runs"].push_back(layer.name);
    } else if (layer.kind == "InputLayer") {
      continue;
    } else if (!keras_kinds().contains(layer.kind)) {
      unsupported[layer.spatial_rank > 0 ? layer.class_name : layer.kind].push_back(layer.name);
    } else if (const std::string policy = keras_policy(layer);
               !dtype_from_name(policy) && !policy.starts_with("mixed_")) {
      unsupported[fmt::format("{} with the policy {}", layer.class_name, policy)].push_back(
          layer.name);
    }
  }
}

NetworkInput keras_input(const KerasLayer& layer, const Shape* given) {
  NetworkInput input{layer.name};
  const JsonValue* sizes = nullptr;
  for (const char* key : {"batch_shape", "batch_input_shape", "build_input_shape"}) {
    if (sizes == nullptr) sizes = layer.find(key);
  }
  if (sizes != nullptr) {
    for (const JsonValue& size : sizes->list())
      input.shape.push_back(size.is_null() ? -1 : std::max<int64_t>(size.integer(), -1));
  } else if (given != nullptr) {
    input.shape.assign(given->size(), -1);
  } else {
    fail("it has no stated shape: give one with {}", option::kInputShapes);
  }
  for (const int64_t size : input.shape) input.free.push_back(size < 0);
  if (!input.shape.empty() && input.free[0]) input.shape[0] = 1;
  const std::string policy = keras_policy(layer);
  const std::optional<DType> dtype =
      policy.starts_with("mixed_") ? DType::kFloat32 : dtype_from_name(policy);
  if (!dtype) fail("it takes {}, not numbers", policy);
  input.element = element_type(*dtype);
  return input;
}

void require_runnable(const KerasFile& file) {
  if (file.config.empty()) {
    fail(
        "the file holds weights but no layers. Save the whole model with Keras's model.save(), or "
        "give a description to {}",
        option::kGraph);
  }
  if (!file.version.starts_with("2.") && !file.version.starts_with("3.")) {
    fail("the file is from Keras '{}', but only Keras 2 and 3 are supported", file.version);
  }
  if (file.backend == "theano")
    fail("the model was trained with Theano, whose mirrored kernels are not supported");
}

}  // namespace

bool holds_keras(const ModelFile& file) {
  if (!file.is_read_by_content()) return false;
  if (!is_zip(file.content)) return is_hdf5(file.content);
  Reading reading(file.content.view.size(), file.options.load.limits, file.path);
  return is_keras_zip(Zip(file.content, reading));
}

Network import_keras(const ModelFile& file) {
  Reading reading(file.content.view.size(), file.options.load.limits, file.path);
  const bool is_archive = is_zip(file.content);
  const KerasFile stored = is_archive ? read_keras_zip(Zip(file.content, reading), reading)
                                      : read_keras_hdf5(file.content, reading);
  reading.result.format = is_archive ? "keras" : "hdf5";
  return keras_network(stored, std::move(reading.result), file);
}

Network keras_network(const KerasFile& stored, Checkpoint checkpoint, const ModelFile& file) {
  const Limits& limits = file.options.load.limits;
  require_runnable(stored);
  const auto program = std::make_shared<KerasProgram>();
  KerasModel& model = program->model;
  within("the model's config", [&] {
    program->json = JsonValue::parse(stored.config, limits);
    model = read_keras_model(program->json);
  });
  std::map<std::string, std::vector<std::string>> unsupported;
  find_unsupported(model, unsupported);
  refuse_unsupported(unsupported);
  bind_keras_weights(model, stored, checkpoint);

  const std::vector<Shape>& given = file.options.input_shapes;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    const KerasLayer& layer = model.layers[model.steps[model.inputs[i].step].layer];
    program->inputs.push_back(within("input '" + layer.name + "'", [&] {
      return keras_input(layer, i < given.size() ? &given[i] : nullptr);
    }));
  }
  program->is_keras_2 = stored.version.starts_with("2.");
  program->limits = limits;
  program->file_size = file.content.view.size();

  Network network{
      .source = "keras", .inputs = program->inputs, .checkpoint = std::move(checkpoint)};
  network.build = [program](const std::vector<Shape>& shapes) {
    return KerasImporter(*program).run(shapes);
  };
  return network;
}

}  // namespace refcnn

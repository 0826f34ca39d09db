// How the layers in Keras's JSON are connected.
//
// A tensor is named by a layer, the number of one of that layer's calls, and an output of the call.
// Keras 2 writes a call as a list of such names, and Keras 3 as an object of Python arguments.
#include <algorithm>
#include <set>

#include "core/fail.hpp"
#include "models/keras/config.hpp"

namespace refcnn {
namespace {

bool is_tensor_name(const JsonValue& value) {
  return value.is_list() && value.list().size() >= 3 && value.list()[0].is_text() &&
         value.list()[1].is_number();
}

/// The tensor names in nested lists and dictionaries, in the order in which Keras flattens them.
void find_tensor_names(const JsonValue& wrapped, std::vector<const JsonValue*>& names) {
  const JsonValue& value = keras_unwrapped(wrapped);
  if (is_tensor_name(value)) {
    names.push_back(&value);
  } else if (keras_class_of(value) == "__keras_tensor__") {
    find_tensor_names(value.at("config").at("keras_history"), names);
  } else if (value.is_list()) {
    for (const JsonValue& item : value.list()) find_tensor_names(item, names);
  } else if (value.is_object()) {
    std::map<std::string_view, const JsonValue*> sorted;
    for (const auto& [key, item] : value.object()) sorted[key] = &item;
    for (const auto& entry : sorted) find_tensor_names(*entry.second, names);
  }
}

std::vector<const JsonValue*> tensor_names_in(const JsonValue& value) {
  std::vector<const JsonValue*> names;
  find_tensor_names(value, names);
  return names;
}

class FunctionalReader {
 public:
  explicit FunctionalReader(const JsonValue& config) : config_(config) {}

  KerasModel read() {
    std::vector<const JsonValue*> calls;
    for (const JsonValue& entry : config_.at("layers").list()) {
      const KerasLayer& layer = model_.layers.emplace_back(read_keras_layer(entry));
      const auto [known, is_new] = layers_.try_emplace(layer.name);
      if (!is_new) fail("two layers are named '{}'", layer.name);
      known->second.first_step = calls.size();
      if (layer.kind == "InputLayer") calls.push_back(nullptr);
      for (const JsonValue& call : entry.at("inbound_nodes").list()) calls.push_back(&call);
      known->second.calls = calls.size() - known->second.first_step;
      known->second.is_model = layer.model != nullptr;
      known->second.is_functional = known->second.is_model && layer.class_name != "Sequential";
      model_.steps.resize(calls.size(), {.layer = model_.layers.size() - 1});
    }
    has_python_calls_ = std::any_of(calls.begin(), calls.end(), [](const JsonValue* call) {
      return call != nullptr && is_python_call(*call);
    });
    if (!has_python_calls_) find_first_numbers(calls);

    for (size_t i = 0; i < calls.size(); ++i) {
      if (calls[i] == nullptr) continue;
      KerasStep& step = model_.steps[i];
      within("layer '" + model_.layers[step.layer].name + "'", [&] {
        has_python_calls_ ? read_python_call(*calls[i], step) : read_listed_call(*calls[i], step);
      });
    }
    // Here alone, Keras 3 counts a functional model's own graph as its first call.
    for (auto& [name, layer] : layers_)
      layer.first_number |= has_python_calls_ && layer.is_functional;
    model_.inputs = operands(config_.at("input_layers"));
    model_.outputs = operands(config_.at("output_layers"));
    sort_steps();
    return std::move(model_);
  }

 private:
  struct Calls {
    size_t first_step = 0, calls = 0;
    bool is_model = false, is_functional = false;
    int64_t first_number = 0;
  };

  static bool is_python_call(const JsonValue& call) {
    return call.is_object() && call.find("args") != nullptr && call.find("kwargs") != nullptr;
  }

  /// Keras 2 counts a nested model's own graph as a call, if it had one when it was saved. Every
  /// listed call is used, so the least number in use tells.
  void find_first_numbers(const std::vector<const JsonValue*>& calls) {
    for (auto& [name, layer] : layers_) layer.first_number = layer.is_model;
    std::vector<const JsonValue*> names = tensor_names_in(config_.at("output_layers"));
    for (const JsonValue* call : calls) {
      if (call != nullptr) find_tensor_names(*call, names);
    }
    for (size_t i = 0; i < names.size(); ++i) {
      const JsonValue::List& name = names[i]->list();
      if (name.size() > 3) find_tensor_names(name[3], names);
      const auto layer = layers_.find(name[0].text());
      if (layer != layers_.end() && name[1].integer() == 0) layer->second.first_number = 0;
    }
  }

  KerasOperand operand(const JsonValue& tensor_name) const {
    const JsonValue::List& parts = tensor_name.list();
    const std::string& name = parts[0].text();
    if (name == "_CONSTANT_VALUE") return {.constant = &parts[2]};
    const auto found = layers_.find(name);
    if (found == layers_.end()) fail("the model refers to a layer '{}', which it lacks", name);
    const Calls& layer = found->second;
    const size_t call = static_cast<size_t>(parts[1].integer()) - layer.first_number;
    if (call >= layer.calls)
      fail("the model refers to call {} of layer '{}', which it lacks", parts[1].integer(), name);
    return {layer.first_step + call, static_cast<size_t>(parts[2].integer())};
  }

  /// The tensors in a value, or if it has none, the value itself.
  std::vector<KerasOperand> operands(const JsonValue& value) const {
    std::vector<KerasOperand> result;
    for (const JsonValue* name : tensor_names_in(value)) result.push_back(operand(*name));
    if (result.empty()) result.push_back({.constant = &value});
    return result;
  }

  void add_argument(KerasStep& step, const std::string& key, const JsonValue& value) const {
    if (value.is_null()) return;
    const bool is_tensor = is_tensor_name(value) || keras_class_of(value) == "__keras_tensor__";
    step.arguments[key] = is_tensor ? operands(value)[0] : KerasOperand{.constant = &value};
  }

  void read_listed_call(const JsonValue& call, KerasStep& step) const {
    step.inputs = operands(call);
    // Each input carries a copy of the keywords.
    const std::vector<const JsonValue*> names = tensor_names_in(call);
    if (names.empty() || names[0]->list().size() < 4) return;
    for (const auto& [key, value] : names[0]->list()[3].object()) add_argument(step, key, value);
  }

  void read_python_call(const JsonValue& call, KerasStep& step) const {
    const JsonValue::List& positional = keras_unwrapped(call.at("args")).list();
    if (!positional.empty()) step.inputs = operands(positional[0]);
    for (size_t i = 1; i < positional.size(); ++i)
      add_argument(step, std::to_string(i), positional[i]);
    for (const auto& [key, value] : call.at("kwargs").object()) {
      if (positional.empty() && (key == "inputs" || key == "x" || key == "x1")) {
        step.inputs = operands(value);
      } else if (key != "mask" || !tensor_names_in(value).empty()) {  // A list of None is no mask.
        add_argument(step, key, value);
      }
    }
  }

  /// The file's order holds except where a layer is shared, and is kept as far as it can be.
  void sort_steps() {
    const size_t count = model_.steps.size();
    std::vector<std::vector<size_t>> readers(count);
    std::vector<size_t> missing(count);
    std::set<size_t> ready;
    for (size_t i = 0; i < count; ++i) {
      const auto await = [&](const KerasOperand& operand) {
        if (operand.constant != nullptr) return;
        readers[operand.step].push_back(i);
        ++missing[i];
      };
      for (const KerasOperand& input : model_.steps[i].inputs) await(input);
      for (const auto& argument : model_.steps[i].arguments) await(argument.second);
      if (missing[i] == 0) ready.insert(i);
    }
    while (!ready.empty()) {
      model_.order.push_back(ready.extract(ready.begin()).value());
      for (const size_t reader : readers[model_.order.back()]) {
        if (--missing[reader] == 0) ready.insert(reader);
      }
    }
    if (model_.order.size() < count) fail("the model's layers form a loop");
  }

  const JsonValue& config_;
  KerasModel model_;
  std::map<std::string, Calls> layers_;
  bool has_python_calls_ = false;
};

/// The settings that hold the input's shape, in a sequential model that has no input layer.
const JsonValue* input_settings(const JsonValue& json, const KerasLayer& first) {
  if (first.find("batch_input_shape") != nullptr) return first.config;
  const JsonValue& config = json.at("config");
  if (config.is_object() && config.find("build_input_shape") != nullptr) return &config;
  if (first.model)
    return first.model->layers[first.model->steps[first.model->inputs[0].step].layer].config;
  return &config;
}

KerasModel read_sequential(const JsonValue& json) {
  const JsonValue& config = json.at("config");
  KerasModel model;
  for (const JsonValue& entry : (config.is_list() ? config : config.at("layers")).list()) {
    model.layers.push_back(read_keras_layer(entry));
  }
  if (model.layers.empty()) fail("the model has no layers");
  if (model.layers[0].kind != "InputLayer") {
    const JsonValue* settings = input_settings(json, model.layers[0]);
    model.layers.insert(model.layers.begin(), {"input", "InputLayer", "InputLayer", 0, settings});
  }
  for (size_t i = 0; i < model.layers.size(); ++i) {
    model.steps.push_back({.layer = i});
    if (i > 0) model.steps.back().inputs = {{.step = i - 1}};
    model.order.push_back(i);
  }
  model.inputs = {{.step = 0}};
  model.outputs = {{.step = model.layers.size() - 1}};
  return model;
}

}  // namespace

KerasModel read_keras_model(const JsonValue& json) {
  const std::string& type = json.at("class_name").text();
  if (type == "Sequential") return read_sequential(json);
  const JsonValue* config = json.find("config");
  if ((type != "Functional" && type != "Model") || config == nullptr ||
      config->find("layers") == nullptr) {
    fail(
        "the model is of the class '{}', whose layers only its Python code connects: convert it to "
        "TensorFlow Lite or ONNX",
        type);
  }
  KerasModel model = FunctionalReader(*config).read();
  for (const KerasOperand& input : model.inputs) {
    if (input.constant != nullptr ||
        model.layers[model.steps[input.step].layer].kind != "InputLayer") {
      fail("an input of the model is not an input layer");
    }
  }
  for (const KerasOperand& output : model.outputs) {
    if (output.constant != nullptr) fail("the model has no output");
  }
  return model;
}

}  // namespace refcnn

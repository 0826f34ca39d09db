#include "models/tflite/import.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "models/tflite/call.hpp"
#include "models/tflite/metadata.hpp"

namespace refcnn {
namespace tflite {
namespace {

Operators joined_tables(std::initializer_list<Operators (*)()> tables) {
  Operators all;
  for (const auto table : tables) all.merge(table());
  return all;
}

/// The type of the quantized values that the operator computes on, if it does. Quantized weights
/// alone leave it a real operator.
std::optional<DType> quantized_type(const TfliteModel& model, const TfliteOperator& op) {
  std::optional<DType> type;
  for (const Shape* indices : {&op.inputs, &op.outputs}) {
    for (const int64_t index : *indices) {
      if (index < 0) continue;
      const TfliteTensor& tensor = model.tensors[index];
      if (tensor.values || is_floating(tensor.dtype) || tensor.scales.empty() ||
          tensor.scales[0] == 0)
        continue;
      if (!type || dtype_size(tensor.dtype) > 1) type = tensor.dtype;
    }
  }
  return type;
}

/// Null where the operator is not supported.
Operators::mapped_type function_for(const TfliteModel& model, const TfliteOperator& op) {
  static const Operators plain = joined_tables({layer_operators, shape_operators, math_operators});
  static const Operators on_bytes =
      joined_tables({layer_operators, shape_operators, quantized_operators, table_operators});
  const std::optional<DType> type = quantized_type(model, op);
  const Operators& table = type ? on_bytes : plain;
  const auto found = table.find(op.name);
  return op.is_custom || found == table.end() || (type && dtype_size(*type) > 1) ? nullptr
                                                                                 : found->second;
}

/// Such as "conv_2d_0". Further outputs are "split_3.1" and so on.
std::string layer_name(const TfliteModel& model, size_t index, size_t output = 0) {
  std::string name = model.operators[index].is_custom ? "custom" : model.operators[index].name;
  for (char& letter : name)
    letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return output == 0 ? fmt::format("{}_{}", name, index)
                     : fmt::format("{}_{}.{}", name, index, output);
}

const TfliteTensor& usable(const TfliteTensor& tensor) {
  if (!tensor.obstacle.empty())
    fail("the tensor '{}' {}, which is not supported", tensor.name, tensor.obstacle);
  return tensor;
}

struct TfliteProgram {
  TfliteModel model;
  Limits limits;
  size_t file_size;
};

class Importer {
 public:
  explicit Importer(const TfliteProgram& program)
      : model_(program.model), math_(program.limits, program.file_size) {}

  Graph run(const std::vector<Shape>& shapes) {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const TfliteTensor& input = model_.tensors[model_.inputs[i]];
      define(model_.inputs[i],
             math_.input(input.name, shapes[i], input.dtype, element_of(input).quantization));
    }
    for (size_t i = 0; i < model_.operators.size(); ++i) {
      within(fmt::format("layer '{}'", layer_name(model_, i)), [&] { run_operator(i); });
    }
    std::vector<std::pair<std::string, Value>> outputs;
    std::map<std::string, int> uses;
    for (const int64_t index : model_.outputs) {
      const std::string& name = model_.tensors[index].name;
      math_.spend(std::ssize(name));
      const int earlier = uses[name]++;
      outputs.emplace_back(earlier == 0 ? name : fmt::format("{}@{}", name, earlier),
                           value_of(index));
    }
    Graph graph = math_.finish(outputs);
    for (const auto& [index, value] : values_) {
      if (value.is_constant() || math_.final_name(value.node).empty()) continue;
      math_.spend(std::ssize(model_.tensors[index].name));
      graph.aliases.emplace(model_.tensors[index].name, math_.final_name(value.node));
    }
    return graph;
  }

 private:
  void define(int64_t index, Value value) {
    if (!values_.emplace(index, std::move(value)).second)
      fail("the tensor '{}' is written twice", model_.tensors[index].name);
  }

  Value value_of(int64_t index) const {
    if (const auto found = values_.find(index); found != values_.end()) return found->second;
    const TfliteTensor& tensor = usable(model_.tensors[index]);
    if (tensor.values) {
      Value constant(*tensor.values);
      constant.quantization = element_of(tensor).quantization;
      return constant;
    }
    if (element_count(tensor.shape) == 0) return Value(Tensor(tensor.dtype, tensor.shape, Bytes()));
    fail("the tensor '{}' is not an input, a constant or an earlier operator's output",
         tensor.name);
  }

  void run_operator(size_t index) {
    const TfliteOperator& op = model_.operators[index];
    if (op.outputs.empty()) fail("it has no output");
    math_.spend(16 * std::ssize(op.inputs));
    std::vector<std::optional<Value>> inputs;
    for (const int64_t input : op.inputs)
      inputs.push_back(input < 0 ? std::nullopt : std::optional(value_of(input)));
    const NodeId first = math_.next_node();
    math_.begin(layer_name(model_, index));
    Call call(math_, model_, op, std::move(inputs));
    std::vector<Value> results = {function_for(model_, op)(call)};
    results.insert(results.end(), call.more_outputs.begin(), call.more_outputs.end());
    if (results.size() != op.outputs.size())
      fail("it gives {} outputs, but the file lists {}", results.size(), op.outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const TfliteTensor& stated = usable(model_.tensors[op.outputs[i]]);
      const ElementType type = element_of(stated);
      if (results[i].element().dtype != type.dtype) {
        fail("it gives {}, but the file says {}", type_text(results[i].element()), type_text(type));
      }
      // An operator that does not rescale hands on its integers, whatever its output's scale is.
      results[i] = relabelled(math_, results[i], type.quantization);
      define(op.outputs[i], named_layer(math_, results[i], first, layer_name(model_, index, i)));
    }
  }

  const TfliteModel& model_;
  Algebra math_;
  std::map<int64_t, Value> values_;
};

void require_supported(const TfliteModel& model) {
  std::map<std::string, std::vector<std::string>> unsupported;
  for (size_t i = 0; i < model.operators.size(); ++i) {
    const TfliteOperator& op = model.operators[i];
    if (function_for(model, op) != nullptr) continue;
    std::string name = op.is_custom ? "the custom operator " + op.name : op.name;
    if (const auto type = quantized_type(model, op); type && !op.is_custom)
      name += fmt::format(" on {}", dtype_name(*type));
    unsupported[name].push_back(layer_name(model, i));
  }
  refuse_unsupported(unsupported);
}

NetworkInput network_input(const TfliteTensor& tensor) {
  NetworkInput input{
      .name = tensor.name, .shape = tensor.shape, .element = element_of(usable(tensor))};
  element_count(input.shape);
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    input.free.push_back(axis < tensor.signature.size() && tensor.signature[axis] < 0);
    // The 1 that a converter puts on a free axis is no usual size.
    if (input.free[axis] && axis > 0 && input.shape[axis] == 1) input.shape[axis] = -1;
  }
  return input;
}

}  // namespace
}  // namespace tflite

Network import_tflite(const ModelFile& file) {
  const Limits& limits = file.options.load.limits;
  Reading reading(file.content.view.size(), limits, file.path);
  reading.result.format = "tflite";
  const auto program = std::make_shared<const tflite::TfliteProgram>(tflite::TfliteProgram{
      read_tflite_model(file.content, reading), limits, file.content.view.size()});
  const TfliteModel& model = program->model;
  tflite::require_supported(model);

  Network network{.source = "tflite", .checkpoint = std::move(reading.result)};
  for (const int64_t index : model.inputs) {
    reading.spend(sizeof(NetworkInput) + model.tensors[index].name.size());
    network.inputs.push_back(tflite::network_input(model.tensors[index]));
  }
  within("its metadata", [&] { tflite::apply_metadata(model, file.content, reading, network); });
  if (model.signatures > 1)
    network.notes.push_back(fmt::format(
        "The file has {} signatures, and this runs its first graph.", model.signatures));
  network.build = [program](const std::vector<Shape>& shapes) {
    return tflite::Importer(*program).run(shapes);
  };
  return network;
}

}  // namespace refcnn

#include "models/pt2/import.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/text.hpp"
#include "loaders/pt2.hpp"
#include "models/pt2/call.hpp"
#include "models/pt2/complex.hpp"
#include "models/pt2/names.hpp"
#include "models/pt2/sizes.hpp"

namespace refcnn {
namespace {

const AtenOperators& aten_operators() {
  static const AtenOperators all = [] {
    AtenOperators table = aten_layer_operators();
    table.merge(aten_math_operators());
    table.merge(aten_reductions());
    table.merge(aten_shape_operators());
    table.merge(aten_signal_operators());
    return table;
  }();
  return all;
}

const AtenViews& views() {
  static const AtenViews all = aten_views();
  return all;
}

struct Archive {
  FxProgram program;
  Checkpoint state_dict, constants;
  Limits limits;
  size_t file_size;
};

/// Where an error is: the module, or else the node's own name.
std::string place_of(const FxNode& node) {
  if (!node.modules.empty()) return node.modules.back().path;
  return node.outputs.empty() ? node.op : node.outputs.front();
}

bool is_given(const FxNode& node, std::string_view name) {
  return std::any_of(node.arguments.begin(), node.arguments.end(), [&](const auto& named) {
    const FxArgument& value = named.second;
    return named.first == name &&
           (value.kind == FxArgument::kReference || value.integer != 0 || value.real != 0);
  });
}

void require_eval_mode(const FxProgram& program) {
  std::vector<std::string> layers;
  for (const FxNode& node : program.nodes) {
    const bool drops = is_given(node, "train") && is_given(node, "p");
    const bool learns = is_given(node, "running_mean") &&
                        (is_given(node, "training") || is_given(node, "use_input_stats"));
    if (drops || learns || node.op == "bernoulli") layers.push_back(place_of(node));
  }
  if (layers.empty()) return;
  fail(
      "dropout or batch norm is in training mode, in {}. Call model.eval() before exporting, and "
      "give F.dropout training=self.training",
      listed(layers, 4));
}

void require_supported(const FxProgram& program) {
  require_eval_mode(program);
  std::map<std::string, std::vector<std::string>> unsupported;
  for (const auto* nodes : {&program.nodes, &program.nested_nodes}) {
    for (const FxNode& node : *nodes) {
      if (aten_operators().contains(node.op) || views().contains(node.op)) continue;
      const bool is_aten = node.op.find('.') == std::string::npos;
      unsupported[(is_aten ? "aten." : "") + node.op].push_back(place_of(node));
    }
  }
  refuse_unsupported(unsupported);
  if (!program.mutated.empty()) {
    fail("the program changes {}, but a model keeps no state between calls",
         listed(program.mutated));
  }
  for (const std::string& input : program.inputs) {
    if (!program.tensors.contains(input)) fail("the shape of input '{}' is not recorded", input);
  }
}

class ProgramImporter {
 public:
  explicit ProgramImporter(const Archive& archive)
      : archive_(archive), state_{archive.program, Algebra(archive.limits, archive.file_size)} {}

  Graph run(const std::vector<Shape>& shapes) {
    const FxProgram& program = archive_.program;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const std::string& name = program.inputs[i];
      const DType dtype = pt2_dtype(program.tensors.at(name).dtype_code);
      define(name, state_.memory.fresh(state_.math.input(name, shapes[i], dtype)));
    }
    for (const auto& [name, key] : program.stored) {
      const Tensor* tensor = archive_.state_dict.find(key);
      Value value(Weight{tensor != nullptr ? *tensor : archive_.constants.at(key), key});
      value.is_learned = tensor != nullptr;
      define(name, state_.memory.fresh(value, key));
    }
    std::vector<std::vector<NodeId>> results;
    for (const FxNode& node : program.nodes) {
      results.push_back(within(fmt::format("layer '{}' ({})", place_of(node), node.op),
                               [&] { return run(node); }));
    }
    name_layers(program, results, state_.math);
    std::vector<std::pair<std::string, Value>> outputs;
    for (const FxArgument& output : program.outputs) {
      const std::string name =
          program.outputs.size() == 1 ? "output" : fmt::format("output_{}", outputs.size());
      outputs.emplace_back(name, within("'" + name + "'", [&] { return state_.value_of(output); }));
    }
    return state_.math.finish(outputs);
  }

  /// After run().
  std::map<std::string, std::string> layer_names() const {
    std::map<std::string, std::string> names;
    for (const auto& [name, node] : nodes_) {
      const std::string& layer = state_.math.final_name(node);
      if (!layer.empty() && name.find('/') == std::string::npos) names[name] = layer;
    }
    return names;
  }

 private:
  void define(const std::string& name, TensorId tensor) {
    state_.names[name] = tensor;
    const Value& value = state_.memory.read(tensor);
    if (!value.is_constant()) nodes_[name] = value.node;
  }

  /// The exporter recorded what PyTorch gave, so a misread operator shows here.
  void require_recorded_shape(const std::string& name, const Shape& shape) const {
    const FxTensor* recorded = state_.recorded(name);
    if (recorded == nullptr) return;
    bool same = recorded->shape.size() == shape.size();
    for (size_t axis = 0; same && axis < shape.size(); ++axis) {
      same = !recorded->expressions[axis].empty() || recorded->shape[axis] == shape[axis];
    }
    if (!same)
      fail("it gives {}, where PyTorch recorded {}", shape_text(shape),
           shape_text(recorded->shape));
  }

  /// What depends on an input or a weight is rounded only where the program asks for that.
  Value with_recorded_type(const FxNode& node, size_t output, Value value) {
    const FxTensor* recorded =
        output < node.outputs.size() ? state_.recorded(node.outputs[output]) : nullptr;
    if (recorded == nullptr) return value;
    const DType dtype = pt2_dtype(recorded->dtype_code);
    const bool narrows =
        value.is_real() && is_floating(dtype) && dtype_size(dtype) <= dtype_size(value.dtype);
    if (!narrows || (value.is_constant() && !value.is_learned))
      value = state_.math.cast(value, dtype);
    value.is_literal = false;
    return value;
  }

  std::vector<TensorId> compute(AtenCall& call) {
    std::vector<Value> values = {aten_operators().at(call.node.op)(call)};
    values.insert(values.end(), call.more_outputs.begin(), call.more_outputs.end());
    std::vector<TensorId> tensors;
    for (size_t i = 0; i < values.size(); ++i) {
      Value value = with_recorded_type(call.node, i, values[i]);
      if (i == 0 && call.node.in_place) {
        state_.memory.write(tensors.emplace_back(state_.tensor_of(call.at(0))), std::move(value));
      } else {
        tensors.push_back(state_.memory.fresh(std::move(value)));
      }
    }
    return tensors;
  }

  /// Returns the graph's nodes that it newly gave.
  std::vector<NodeId> run(const FxNode& node) {
    const NodeId first = state_.math.next_node();
    state_.math.begin(operation_name(node));
    AtenCall call(state_, node);
    const auto view = views().find(node.op);
    std::vector<TensorId> tensors = view != views().end() ? view->second(call) : compute(call);
    call.require_all_understood();
    for (size_t i = 0; i < std::min(tensors.size(), node.outputs.size()); ++i) {
      require_recorded_shape(node.outputs[i], state_.memory.read(tensors[i]).shape);
      define(node.outputs[i], tensors[i]);
    }
    // What an assignment to a slice gives is the whole tensor.
    if (node.in_place && (node.op == "copy" || node.op == "fill" || node.op == "zero")) {
      const TensorId owner = state_.memory.owner(tensors[0]);
      if (state_.memory.is_known(owner)) tensors = {owner};
    }
    std::vector<NodeId> results;
    for (const TensorId tensor : tensors) {
      const NodeId result = state_.memory.read(tensor).node;
      if (result >= first) results.push_back(result);
    }
    return results;
  }

  const Archive& archive_;
  FxState state_;
  std::map<std::string, NodeId> nodes_;
};

std::shared_ptr<const Archive> open_archive(const Bytes& content, const std::filesystem::path& path,
                                            const Limits& limits) {
  Reading weights(content.view.size(), limits, path), constants = weights;
  const Zip zip(content, weights);
  if (!is_pt2(zip)) return nullptr;
  FxProgram program = read_fx_program(as_text(read_pt2_program(zip).view), limits);
  split_complex_tensors(program);
  require_supported(program);
  read_pt2(zip, weights);
  read_pt2_constants(zip, constants);
  weights.result.format = "pt2";
  return std::make_shared<const Archive>(Archive{std::move(program), std::move(weights.result),
                                                 std::move(constants.result), limits,
                                                 content.view.size()});
}

}  // namespace

std::optional<Network> import_pt2(const Bytes& content, const std::filesystem::path& path,
                                  const Limits& limits) {
  const std::shared_ptr<const Archive> archive = open_archive(content, path, limits);
  if (archive == nullptr) return std::nullopt;
  Network network{.source = "pt2",
                  .inputs = exported_inputs(archive->program),
                  .checkpoint = archive->state_dict};
  network.build = [archive](const std::vector<Shape>& shapes) {
    return ProgramImporter(*archive).run(shapes);
  };
  return network;
}

std::map<std::string, std::string> pt2_layer_names(const Bytes& content, const Limits& limits) {
  const std::shared_ptr<const Archive> archive = open_archive(content, {}, limits);
  if (archive == nullptr) fail("this is not a .pt2 file");
  std::vector<Shape> shapes;
  for (const std::string& name : archive->program.inputs)
    shapes.push_back(archive->program.tensors.at(name).shape);
  ProgramImporter importer(*archive);
  importer.run(shapes);
  return importer.layer_names();
}

std::vector<std::string> aten_operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : aten_operators()) names.push_back(entry.first);
  for (const auto& entry : views()) names.push_back(entry.first);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace refcnn

#include "models/onnx/import.hpp"

#include <algorithm>

#include "core/dtype.hpp"
#include "core/options.hpp"
#include "models/onnx/interpreter.hpp"
#include "models/onnx/order.hpp"
#include "models/onnx/qlinear.hpp"

namespace refcnn {
namespace {

using Unsupported = std::map<std::string, std::vector<std::string>>;

/// Looks into the functions that are called, once each.
void find_unsupported(const OnnxModel& model, std::vector<const OnnxGraph*> graphs,
                      Unsupported& found) {
  std::set<std::string> called;
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const OnnxNode& node : graphs[i]->nodes) {
      for (const auto& attribute : node.attributes) {
        if (attribute.second.graph) graphs.push_back(attribute.second.graph.get());
      }
      if (const auto function = model.functions.find(node.op); function != model.functions.end()) {
        if (called.insert(node.op).second) graphs.push_back(&function->second.body);
      } else if (!kInterpretedOperators.contains(node.op) && !onnx_operators().contains(node.op)) {
        found[node.op].push_back(layer_name(node));
      }
    }
  }
}

void prepare(OnnxGraph& graph) {
  expand_qlinear_operators(graph);
  put_in_order(graph);
}

bool has_branches(const OnnxGraph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const OnnxNode& node) { return node.op == "If"; });
}

void require_supported(const OnnxModel& model) {
  Unsupported unsupported;
  find_unsupported(model, {&model.graph}, unsupported);
  if (unsupported.contains("com.microsoft.nchwc.Conv")) {
    fail(
        "ONNX Runtime laid this model's weights out for one processor. Use the original file, or "
        "save it again at the level ORT_ENABLE_EXTENDED");
  }
  refuse_unsupported(unsupported);
  if (model.opset == 0) fail("the ONNX file names no opset, so it may be truncated");
}

/// The Core ML converter ends a classifier twice: with the best class's name, which no tensor can
/// hold, and with a dictionary from names to scores. The scores and the names are kept.
void take_class_names(OnnxGraph& graph, Network& network) {
  std::set<std::string> names_only;
  for (const OnnxNode& node : graph.nodes) {
    const bool follows = node.inputs.size() == 1 && names_only.contains(node.inputs[0]);
    if (follows || node.op == "ai.onnx.ml.ArrayFeatureExtractor")
      names_only.insert(layer_name(node));
    if (node.op != "ai.onnx.ml.ZipMap") continue;
    for (const auto& attribute : node.attributes) {
      network.labels = attribute.second.texts;
      for (const int64_t label : attribute.second.integers)
        network.labels.push_back(std::to_string(label));
    }
  }
  if (network.labels.empty()) return;
  std::erase_if(graph.outputs, [&](const std::string& name) {
    if (!names_only.contains(name)) return false;
    network.notes.push_back(fmt::format(
        "The output '{}' is the best class's name, so it is left out; the model's labels give it.",
        name));
    return true;
  });
}

/// From the metadata that ONNX defines for pictures.
ImageSettings stated_picture(const Checkpoint& stored) {
  const auto stated = [&](const std::string& key) {
    const auto found = stored.metadata.find("Image." + key);
    return found == stored.metadata.end() ? std::string() : found->second;
  };
  ImageSettings image;
  if (stated("BitmapPixelFormat").starts_with("Bgr")) image.bgr = true;
  const std::string range = stated("NominalPixelRange");
  if (range == "NominalRange_0_255") image.scale = 1;
  if (range.starts_with("Normalized_")) image.scale = 1.0 / 255;
  if (range == "Normalized_1_1") image.mean = image.std = {0.5};
  return image;
}

NetworkInput network_input(const OnnxInput& input, const Shape* given) {
  if (!input.dtype) fail("input '{}' is not a tensor of numbers", input.name);
  if (!input.shape && given == nullptr) {
    fail("input '{}' has no stated rank: give its shape with {}", input.name, option::kInputShapes);
  }
  NetworkInput result{input.name, input.shape ? *input.shape : Shape(given->size(), -1)};
  result.element = element_type(*input.dtype);
  for (const int64_t size : result.shape) result.free.push_back(size < 0);
  if (!result.shape.empty() && result.free[0]) result.shape[0] = 1;
  return result;
}

}  // namespace

Network import_onnx(const Bytes& content, const std::filesystem::path& path,
                    const ModelOptions& options) {
  Reading reading(content.view.size(), options.load.limits, path);
  reading.result.format = "onnx";
  const auto file = std::make_shared<OnnxFile>();
  OnnxModel& model = file->model = read_onnx_model(content, reading);
  file->stored = std::move(reading.result);
  file->limits = options.load.limits;
  size_t stored_size = 0;
  for (const NamedTensor& entry : file->stored) {
    stored_size += entry.tensor.size() * dtype_size(entry.tensor.dtype());
  }
  file->file_size = std::max(content.view.size(), stored_size);

  Network network{.source = "onnx", .checkpoint = file->stored};
  take_class_names(model.graph, network);
  prepare(model.graph);
  for (auto& function : model.functions) prepare(function.second.body);
  require_supported(model);
  network.branches_on_sizes =
      has_branches(model.graph) ||
      std::any_of(model.functions.begin(), model.functions.end(),
                  [](const auto& entry) { return has_branches(entry.second.body); });
  std::erase_if(model.graph.inputs,
                [&](const OnnxInput& input) { return file->stored.find(input.name) != nullptr; });
  for (const OnnxInput& input : model.graph.inputs) {
    const size_t index = network.inputs.size();
    const bool given = index < options.input_shapes.size();
    network.inputs.push_back(network_input(input, given ? &options.input_shapes[index] : nullptr));
    if (network.inputs.back().shape.size() == 4)
      network.inputs.back().image = stated_picture(file->stored);
  }
  network.build = [file](const std::vector<Shape>& shapes) { return trace_onnx(*file, shapes); };
  return network;
}

std::vector<std::string> onnx_operator_names() {
  std::vector<std::string> names = qlinear_operator_names();
  names.insert(names.end(), kInterpretedOperators.begin(), kInterpretedOperators.end());
  for (const auto& entry : onnx_operators()) names.push_back(entry.first);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace refcnn

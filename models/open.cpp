// Telling what kind of model a file is, and opening it.
#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "graph/quantized.hpp"
#include "image/prepare.hpp"
#include "loaders/load.hpp"
#include "loaders/onnx.hpp"
#include "loaders/pt2.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/tflite.hpp"
#include "models/chosen_layers.hpp"
#include "models/keras/import.hpp"
#include "models/model_file.hpp"
#include "models/onnx/import.hpp"
#include "models/pt2/import.hpp"
#include "models/task.hpp"
#include "models/tflite/import.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

bool is_json_object(const Bytes& content) {
  // The length of a safetensors header can start with the same byte, but has zeros in it.
  const std::string_view text = as_text(content.view);
  const size_t start = text.find_first_not_of("\xef\xbb\xbf \t\r\n");
  if (start == text.npos || text.substr(0, 8).find('\0') != text.npos) return false;
  // Behind a comment or a Markdown fence it is faulty JSON, and should be reported as that.
  const bool wrapped = text[start] == '/' || text[start] == '#' || text[start] == '`';
  return text[start] == '{' || (wrapped && text.substr(0, 4096).find("\"refcnn\"") != text.npos);
}

/// Its LoadOptions are for the file of weights that it names.
bool holds_description(const ModelFile& file) {
  return is_json_object(file.content) && !is_shard_index(file.content);
}

bool holds_onnx(const ModelFile& file) {
  return file.is_read_by_content() && is_onnx(file.content) && !is_safetensors(file.content);
}

bool holds_tflite(const ModelFile& file) {
  return file.is_read_by_content() && is_tflite(file.content);
}

bool holds_pt2(const ModelFile& file) {
  if (!file.is_read_by_content() || !is_zip(file.content)) return false;
  Reading reading(file.content.view.size(), file.options.load.limits, file.path);
  return is_pt2(Zip(file.content, reading));
}

Network open_onnx(const ModelFile& file) {
  return import_onnx(file.content, file.path, file.options);
}

Network open_pt2(const ModelFile& file) {
  return import_pt2(file.content, file.path, file.options.load.limits).value();
}

struct ModelImporter {
  bool (*matches)(const ModelFile&);
  Network (*open)(const ModelFile&);
  /// Whether the file is a graph and its one set of weights, all of which the network keeps.
  bool whole_file = false;
  /// Whether its layers may be given other input sizes than the file states.
  bool resizable = true;
};

/// The first match wins.
constexpr ModelImporter kImporters[] = {
    {.matches = holds_tflite, .open = import_tflite, .whole_file = true},
    {.matches = holds_description, .open = open_description},
    {.matches = holds_keras, .open = import_keras, .whole_file = true},
    {.matches = holds_onnx, .open = open_onnx, .whole_file = true},
    {.matches = holds_pt2, .open = open_pt2, .whole_file = true, .resizable = false},
};

/// For every other file, and for any file whose graph the options replace.
constexpr ModelImporter kCheckpointImporter = {.open = open_checkpoint};

const ModelImporter& importer_for(const ModelFile& file) {
  if (!file.options.graph.empty() || !file.options.architecture.empty()) return kCheckpointImporter;
  for (const ModelImporter& importer : kImporters) {
    if (importer.matches(file)) return importer;
  }
  return kCheckpointImporter;
}

void apply_input_shape(Network& network, NetworkInput& input, const Shape& shape,
                       const ModelImporter& importer) {
  if (shape.size() != input.shape.size() || element_count(shape) == 0) {
    fail("{}: {} does not fit input '{}', which has {} axes", option::kInputShapes,
         shape_text(shape), input.name, input.shape.size());
  }
  bool overrides_fixed = false;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    overrides_fixed |= !input.free[axis] && shape[axis] != input.shape[axis];
  }
  if (overrides_fixed && !importer.resizable) {
    fail(
        "{}: the program was exported for {}. Export it again for {}, or with "
        "dynamic_shapes",
        option::kInputShapes, shape_text(input.shape), shape_text(shape));
  }
  if (overrides_fixed) {
    network.notes.push_back(
        fmt::format("Input '{}' is {} in place of the model's own {}; sizes that its layers state "
                    "stay as they are.",
                    input.name, shape_text(shape), shape_text(input.shape)));
  }
  input.shape = shape;
}

/// A letterbox and a crop exclude each other, so the one that is asked for displaces the model's.
void apply_picture_options(Network& network, NetworkInput& input, const ImageSettings& given) {
  ImageSettings& own = input.image;
  // Where the size is free, a resize gives that of the letterbox.
  const bool is_fixed = input.shape.size() == 4 && !input.free[2];
  if (own.letterbox == true && !given.letterbox &&
      (!given.crop.empty() || (is_fixed && !given.resize.empty()))) {
    own.letterbox = false;
    own.resize = own.crop = {};
    network.notes.push_back(fmt::format("{} takes the place of the model's letterbox",
                                        given.crop.empty() ? option::kResize : option::kCrop));
  }
  if (given.letterbox.value_or(own.letterbox == true) && !given.resize.empty()) own.crop = {};
  own = overridden(own, given);
}

Network with_options(Network network, const ModelImporter& importer, const ModelOptions& options) {
  network.limits = options.load.limits;
  if (network.inputs.empty()) fail("the model has no input");
  for (NetworkInput& input : network.inputs) apply_picture_options(network, input, options.image);
  if (options.input_shapes.empty()) return network;
  if (options.input_shapes.size() != network.inputs.size()) {
    fail("{}: {} given, but the model has {} inputs", option::kInputShapes,
         options.input_shapes.size(), network.inputs.size());
  }
  // The graph is built for the file's own batch size, from which build_graph() reaches any other.
  Network own = network;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    NetworkInput &input = network.inputs[i], &inner = own.inputs[i];
    apply_input_shape(network, input, options.input_shapes[i], importer);
    if (!input.shape.empty())
      std::copy(input.shape.begin() + 1, input.shape.end(), inner.shape.begin() + 1);
  }
  network.build = [own](const std::vector<Shape>& shapes) { return build_graph(own, shapes); };
  return network;
}

Network with_chosen_rounding(Network network, RoundingMode mode) {
  static_assert(int(RoundingMode::kFloat64) == int(Rescaling::kFloat64), "they share one order");
  const auto rounded = [mode](Graph graph) {
    if (!has_quantized_values(graph))
      fail("{} is for a quantized model, and this one has no quantized layer", option::kRounding);
    return with_rounding(std::move(graph), static_cast<Rescaling>(mode));
  };
  network.build = [rounded, own = network.build](const std::vector<Shape>& shapes) {
    return rounded(own(shapes));
  };
  return network;
}

Network open_model_file(ModelFile file) {
  const ModelImporter& importer = importer_for(file);
  if (importer.whole_file && !file.options.weights_key.empty()) {
    fail("{} does not apply to a model with its own graph", option::kWeightsKey);
  }
  const bool read_now = importer.whole_file && file.owns_weights();
  if (read_now) file.content = snapshot(file.content);
  Network network = importer.open(file);
  if (read_now) {  // Some tensors may lie in further files, as ONNX's external data does.
    for (const NamedTensor& entry : network.checkpoint) entry.tensor.bytes();
  }
  if (file.options.rounding)
    network = with_chosen_rounding(std::move(network), *file.options.rounding);
  network = with_options(std::move(network), importer, file.options);
  if (!file.options.layers.empty())
    network = with_chosen_layers(std::move(network), file.options.layers);
  return with_task(std::move(network), file.options.task);
}

}  // namespace

Network open_network(const fs::path& path, const ModelOptions& options,
                     std::optional<Checkpoint>* tensors) {
  const fs::path file = weights_file(path);
  Network network = in_file(path_text(file), [&] {
    return open_model_file({read_file(file), file, options, tensors});
  });
  network.file = path_text(path);
  return network;
}

Network open_network(const Bytes& content, const ModelOptions& options) {
  return open_model_file({content, {}, options});
}

}  // namespace refcnn

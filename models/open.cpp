// Telling what kind of model a file is, and opening it.
#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "image/prepare.hpp"
#include "loaders/onnx.hpp"
#include "loaders/pt2.hpp"
#include "loaders/safetensors.hpp"
#include "loaders/sibling.hpp"
#include "models/architectures/recognise.hpp"
#include "models/onnx/import.hpp"
#include "models/pt2/import.hpp"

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

Network described(Description description, Checkpoint checkpoint, const Limits& limits) {
  Network network{.source = "description",
                  .inputs = description.inputs,
                  .labels = description.labels,
                  .checkpoint = std::move(checkpoint)};
  network.build = [shared = std::make_shared<const Description>(std::move(description)),
                   limits](const std::vector<Shape>& shapes) {
    return assemble(*shared, shapes, limits);
  };
  return network;
}

Network recognised(Recognition found, Checkpoint checkpoint, const Limits& limits) {
  Network network = described(std::move(found.description), std::move(checkpoint), limits);
  network.source = found.name;
  network.notes = found.notes;
  return network;
}

Network with_weights(Description description, Checkpoint checkpoint, const ModelOptions& options) {
  const Limits& limits = options.load.limits;
  if (options.load.raw && options.load.layout.empty() && checkpoint.size() == 1) {
    for (size_t i = 0; i < std::min(description.inputs.size(), options.input_shapes.size()); ++i) {
      Shape& shape = description.inputs[i].shape;
      if (shape.size() == options.input_shapes[i].size()) shape = options.input_shapes[i];
    }
    checkpoint = cut_weights(description, checkpoint.begin()->tensor, limits);
  }
  WeightSet weights(checkpoint, options.weights_key, weight_names(description));
  bind_weights(description, weights);
  const std::string container = weights.container();
  Network network = described(std::move(description), std::move(checkpoint), limits);
  if (!container.empty()) network.notes.push_back("Took the weights under '" + container + "'.");
  return network;
}

Network open_description(const Bytes& content, const fs::path& path, const ModelOptions& options) {
  Description description = read_description(as_text(content.view), path, options.load.limits);
  if (!description.weights_file.empty()) {
    const fs::path file = sibling_file(path, description.weights_file);
    return with_weights(std::move(description), load_checkpoint(file, options.load), options);
  }
  try {
    return with_weights(std::move(description), {}, options);
  } catch (const Error& error) {
    fail(
        "{}. The description names no \"weights\" file: add one, or open the checkpoint and give "
        "this file to {}",
        error.cause(), option::kGraph);
  }
}

/// timm's config.json, where `path` is a model's folder or the weights in one.
std::optional<Bytes> timm_config(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && path.filename() != "model.safetensors" &&
      path.filename() != "pytorch_model.bin") {
    return std::nullopt;
  }
  const fs::path file = (is_folder ? path : path.parent_path()) / "config.json";
  if (!fs::is_regular_file(file, ignored)) return std::nullopt;
  Bytes config = read_file(file);
  if (is_timm_config(as_text(config.view))) return config;
  if (is_folder)
    fail("config.json is not timm's: it lacks \"architecture\" and \"pretrained_cfg\"");
  return std::nullopt;
}

Network open_checkpoint(Checkpoint checkpoint, const fs::path& path, const ModelOptions& options) {
  const Limits& limits = options.load.limits;
  if (!options.graph.empty()) {
    Description description = in_file(path_text(options.graph), [&] {
      return read_description(as_text(read_file(options.graph).view), options.graph, limits);
    });
    return with_weights(std::move(description), std::move(checkpoint), options);
  }
  if (options.architecture.empty()) {
    if (const auto text = checkpoint.metadata.find(kDescriptionKey);
        text != checkpoint.metadata.end()) {
      Description description = read_description(text->second, path, limits);
      return with_weights(std::move(description), std::move(checkpoint), options);
    }
    if (const std::optional<Bytes> config = timm_config(path)) {
      Recognition found = recognise_timm(checkpoint, as_text(config->view), options);
      return recognised(std::move(found), std::move(checkpoint), limits);
    }
    if (checkpoint.format == "onnx" || checkpoint.format == "pt2") {
      fail("the model is inside an archive: unpack it first");
    }
  }
  Recognition found = recognise(checkpoint, options);
  return recognised(std::move(found), std::move(checkpoint), limits);
}

/// A model that brings its own graph, unless the options ask for its tensors alone.
std::optional<Network> open_program(const Bytes& content, const fs::path& path,
                                    const ModelOptions& options) {
  if (!options.graph.empty() || !options.architecture.empty()) return std::nullopt;
  if (is_json_object(content) && !is_shard_index(content)) {
    return open_description(content, path, options);
  }
  if (options.load.raw || !options.load.format.empty()) return std::nullopt;
  std::optional<Network> network;
  if (is_onnx(content) && !is_safetensors(content)) network = import_onnx(content, path, options);
  if (is_zip(content)) network = import_pt2(content, path, options.load.limits);
  if (network && !options.weights_key.empty()) {
    fail("{} does not apply to a model with its own graph", option::kWeightsKey);
  }
  return network;
}

void apply_input_shape(Network& network, NetworkInput& input, const Shape& shape) {
  if (shape.size() != input.shape.size() || element_count(shape) == 0) {
    fail("{}: {} does not fit input '{}', which has {} axes", option::kInputShapes,
         shape_text(shape), input.name, input.shape.size());
  }
  bool overrides_fixed = false;
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    overrides_fixed |= !input.free[axis] && shape[axis] != input.shape[axis];
  }
  if (overrides_fixed && network.source == "pt2") {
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

Network with_options(Network network, const ModelOptions& options) {
  network.limits = options.load.limits;
  if (network.inputs.empty()) fail("the model has no input");
  for (NetworkInput& input : network.inputs) input.image = overridden(input.image, options.image);
  if (options.input_shapes.empty()) return network;
  if (options.input_shapes.size() != network.inputs.size()) {
    fail("{}: {} given, but the model has {} inputs", option::kInputShapes,
         options.input_shapes.size(), network.inputs.size());
  }
  // The graph is built for the file's own batch size, from which build_graph() reaches any other.
  Network own = network;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    NetworkInput &input = network.inputs[i], &inner = own.inputs[i];
    apply_input_shape(network, input, options.input_shapes[i]);
    if (!input.shape.empty())
      std::copy(input.shape.begin() + 1, input.shape.end(), inner.shape.begin() + 1);
  }
  network.build = [own](const std::vector<Shape>& shapes) { return build_graph(own, shapes); };
  return network;
}

}  // namespace

Network open_network(const fs::path& path, const ModelOptions& options,
                     std::optional<Checkpoint>* tensors) {
  const std::string file = path_text(path);
  const auto from_tensors = [&](Checkpoint checkpoint) {
    if (tensors != nullptr) *tensors = checkpoint;
    return with_options(open_checkpoint(std::move(checkpoint), path, options), options);
  };
  Network network = in_file(file, [&] {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) return from_tensors(load_checkpoint(path, options.load));
    const Bytes content = read_file(path);
    std::optional<Network> program = open_program(content, path, options);
    if (program) return with_options(std::move(*program), options);
    // A pipe can be read only once.
    return from_tensors(fs::is_regular_file(path, ignored)
                            ? load_checkpoint(path, options.load)
                            : load_checkpoint(content, options.load));
  });
  network.file = file;
  return network;
}

Network open_network(const Bytes& content, const ModelOptions& options) {
  std::optional<Network> program = open_program(content, {}, options);
  if (program) return with_options(std::move(*program), options);
  return with_options(open_checkpoint(load_checkpoint(content, options.load), {}, options),
                      options);
}

}  // namespace refcnn

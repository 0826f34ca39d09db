#include "models/model_file.hpp"

#include <algorithm>

#include <set>
#include "core/fail.hpp"
#include "core/options.hpp"
#include "loaders/file.hpp"
#include "loaders/load.hpp"
#include "loaders/sibling.hpp"
#include "models/architectures/recognise.hpp"

namespace refcnn {
namespace {

/// Only those that the layers use: an optimizer's state stays in the file.
void read_weights_now(Description& description) {
  for (DescribedLayer& layer : description.layers) {
    for_each_weight(layer.op,
                    [](const std::string&, const Weight& weight) { weight.tensor.bytes(); });
  }
  for (const NetworkInput& input : description.inputs) {
    if (input.image.mean_image) input.image.mean_image->bytes();
  }
}

/// `description` has its weights.
Network described(Description description, Checkpoint checkpoint, const ModelFile& file) {
  if (file.owns_weights()) read_weights_now(description);
  Network network{.source = "description",
                  .inputs = description.inputs,
                  .labels = description.labels,
                  .task = description.task,
                  .features = description.features,
                  .checkpoint = std::move(checkpoint)};
  network.build = [shared = std::make_shared<const Description>(std::move(description)),
                   limits = file.options.load.limits](const std::vector<Shape>& shapes) {
    return assemble(*shared, shapes, limits);
  };
  return network;
}

std::vector<std::string> transposed_weight_names(const Description& description) {
  std::vector<std::string> names;
  for (const DescribedLayer& layer : description.layers) {
    if (!std::holds_alternative<ConvTranspose>(layer.op)) continue;
    names.push_back(layer.keys.contains("weight") ? layer.keys.at("weight")
                                                  : layer.prefix + ".weight");
  }
  return names;
}

Network with_weights(Description description, Checkpoint checkpoint, const ModelFile& file) {
  const ModelOptions& options = file.options;
  if (options.load.raw && options.load.layout.empty() && checkpoint.size() == 1) {
    for (size_t i = 0; i < std::min(description.inputs.size(), options.input_shapes.size()); ++i) {
      Shape& shape = description.inputs[i].shape;
      if (shape.size() == options.input_shapes[i].size()) shape = options.input_shapes[i];
    }
    checkpoint = cut_weights(description, checkpoint.begin()->tensor, options.load.limits);
  }
  WeightSet weights(checkpoint, options.weights_key, weight_names(description),
                    transposed_weight_names(description));
  bind_weights(description, weights);
  std::vector<std::string> notes;
  if (const std::string container = weights.container(); !container.empty()) {
    notes.push_back("Took the weights under '" + container + "'.");
  }
  if (const auto note = weights.note_on_other_sets()) notes.push_back(*note);
  Network network = described(std::move(description), std::move(checkpoint), file);
  network.notes = std::move(notes);
  return network;
}

/// The one that the options give, or that the checkpoint's metadata holds.
std::optional<Description> description_for(const Checkpoint& checkpoint, const ModelFile& file) {
  const ModelOptions& options = file.options;
  if (!options.graph.empty()) {
    return in_file(path_text(options.graph), [&] {
      return read_description(as_text(read_file(options.graph).view), options.graph,
                              options.load.limits);
    });
  }
  const auto stored = checkpoint.metadata.find(kDescriptionKey);
  if (!options.architecture.empty() || stored == checkpoint.metadata.end()) return std::nullopt;
  return read_description(stored->second, file.path, options.load.limits);
}

}  // namespace

Network open_description(const ModelFile& file) {
  const LoadOptions& load = file.options.load;
  Description description = read_description(as_text(file.content.view), file.path, load.limits);
  if (!description.weights_file.empty()) {
    Checkpoint weights = load_checkpoint(sibling_file(file.path, description.weights_file), load);
    return with_weights(std::move(description), std::move(weights), file);
  }
  try {
    return with_weights(std::move(description), {}, file);
  } catch (const Error& error) {
    fail(
        "{}. The description names no \"weights\" file: add one, or open the checkpoint and give "
        "this file to {}",
        error.cause(), option::kGraph);
  }
}

Network open_checkpoint(const ModelFile& file) {
  LoadedFile loaded = load_file(file.content, file.path, file.options.load);
  Checkpoint& checkpoint = loaded.checkpoint;
  if (file.tensors != nullptr) *file.tensors = checkpoint;
  if (std::optional<Description> description = description_for(checkpoint, file)) {
    return with_weights(std::move(*description), std::move(checkpoint), file);
  }
  const std::set<std::string> model_formats = {"onnx", "pt2", "tflite", "keras", "hdf5"};
  if (file.options.architecture.empty() && model_formats.contains(checkpoint.format)) {
    fail("the model is inside an archive: unpack it first");
  }
  Recognition found = recognise(checkpoint, file.options, loaded.network, file.path);
  Network network = described(std::move(found.description), std::move(checkpoint), file);
  network.source = found.name;
  network.notes = found.notes;
  return network;
}

}  // namespace refcnn

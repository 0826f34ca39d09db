#include "models/architectures/recognise.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "models/architectures/config.hpp"
#include "models/architectures/layer_builder.hpp"
#include "models/architectures/saved_modules.hpp"
#include "models/architectures/stated_names.hpp"
#include "models/architectures/transformers_config.hpp"

namespace refcnn {
namespace {

const std::string kHowToExport =
    "Export the network with torch.export.save(torch.export.export(model.eval(), (x,)), "
    "\"net.pt2\"), or describe it in a file for " +
    std::string(option::kGraph);

using Marks = std::vector<std::string>;

struct Family {
  std::string name;
  BuildNetwork build;
  /// Sets of weights, each of which only this family has. None needs the classifier.
  std::vector<Marks> marks;
  /// What the weights cannot show.
  const char* assumed;
};

const std::vector<Family> kFamilies = {
    {"resnet",
     resnet,
     {{"layer1.0.conv2.weight", "layer4.0.conv2.weight"}},
     "ReLU, no dilation, and a stride of 2 in the first 3x3 convolution of stages 2 to 4"},
    {"alexnet",
     alexnet,
     {{"features.3.weight", "features.6.weight", "features.8.weight", "features.10.weight"}},
     "ReLU, and its strides and pools"},
    {"vgg",
     vgg,
     {{"features.0.weight", "classifier.0.weight", "classifier.3.weight"},
      {"features.0.weight", "features.17.weight"},
      {"features.0.weight", "features.18.weight"},
      {"features.0.weight", "features.19.weight"}},
     "ReLU, and a 2x2 max pool after each stage"},
    {"squeezenet", squeezenet, {{"features.3.squeeze.weight"}}, "ReLU, and its strides and pools"},
    {"mobilenet_v2", mobilenet_v2, {{"features.1.conv.0.0.weight"}}, "ReLU6, and its strides"},
    {"mobilenet_v3",
     mobilenet_v3,
     {{"features.1.block.0.0.weight"}},
     "its strides, no dilation, and its choice of ReLU or hardswish in each block"},
    {"shufflenet_v2", shufflenet_v2, {{"stage2.0.branch1.0.weight"}}, "ReLU, and its strides"},
    {"efficientnet", efficientnet, {{"features.1.0.block.0.0.weight"}}, "SiLU, and its strides"},
    {"densenet",
     densenet,
     {{"features.conv0.weight", "features.norm5.weight"}},
     "ReLU, and its strides and pools"},
    {"regnet",
     regnet,
     {{"trunk_output.block1.block1-0.f.a.0.weight"}},
     "ReLU, and a stride of 2 in each stage"},
    {"convnext", convnext, {{"features.1.0.layer_scale"}}, "the exact GELU, and its strides"},
};

/// Null where the checkpoint has none of the family's sets of marks.
const Marks* marks_in(const Checkpoint& checkpoint, const Family& family) {
  const auto is_there = [&](const std::string& mark) { return has_weight_named(checkpoint, mark); };
  for (const Marks& marks : family.marks) {
    if (std::all_of(marks.begin(), marks.end(), is_there)) return &marks;
  }
  return nullptr;
}

const Family& find_family(const Checkpoint& checkpoint, std::string wanted) {
  if (wanted.starts_with("resnext") || wanted.starts_with("wide_resnet")) wanted = "resnet";
  std::vector<std::string> names;
  for (const Family& family : kFamilies) {
    if (wanted.empty() ? marks_in(checkpoint, family) != nullptr : wanted.starts_with(family.name))
      return family;
    names.push_back(family.name);
  }
  if (!wanted.empty())
    fail("{}: '{}' is none of {}", option::kArchitecture, wanted, listed(names, names.size()));
  fail(
      "these weights are not those of a known architecture ({}), and a state dict holds no graph. "
      "{}",
      listed(names, names.size()), kHowToExport);
}

std::string classes_text(int64_t classes) {
  if (classes == 0) return "no classifier, so the output is the features that it would read";
  return fmt::format("{} classes{}", classes, classes == 1000 ? ", taken to be ImageNet's" : "");
}

std::string normalisation_text(const ImageSettings& image) {
  if (image.mean.empty()) return "no normalisation";
  const auto channels = [](const std::vector<double>& values) {
    return fmt::format("{},{},{}", values[0], values[1], values[2]);
  };
  return fmt::format("the mean {} and deviation {}", channels(image.mean), channels(image.std));
}

/// `origin` says where the definition comes from, unless the file holds the modules themselves.
Recognition as_member_of(const Family& family, const Checkpoint& checkpoint,
                         const SavedNetwork& saved, const ModelOptions& options,
                         const std::string& origin,
                         const std::string& how_to_export = kHowToExport) {
  const Marks* marks = marks_in(checkpoint, family);
  WeightSet weights(checkpoint, options.weights_key,
                    marks != nullptr ? *marks : family.marks.front());
  const std::string container = weights.container();
  LayerBuilder net(weights);
  Recognition found;
  Description& description = found.description;
  bool has_modules = false;
  try {
    family.build(net);
    description.layers = std::move(net.layers);
    has_modules = apply_saved_modules(saved, container, options.weights_key, description.layers);
    bind_weights(description, weights);
  } catch (const Error& error) {
    fail("taken for a {}, but {}. {}", family.name, error.cause(), how_to_export);
  }
  found.name = net.variant.empty() ? family.name : net.variant;
  const int64_t channels = net.size(description.layers.front().prefix, 1);
  const int64_t side = net.image.crop.front();
  if (channels != 3) net.image.mean = net.image.std = {};
  description.inputs = {{"input", {1, channels, side, side}, {true, false, true, true}, net.image}};
  if (net.classes == 1000) description.labels = imagenet_labels();
  if (net.classes == 0) description.features = {"output"};
  found.classes = net.classes;
  found.notes = {
      fmt::format("Recognised {} with {}{}.", found.name, classes_text(net.classes),
                  container.empty() ? "" : ", under '" + container + "'"),
      has_modules ? "The settings of its layers come from the modules in the file." : origin};
  if (const auto note = weights.note_on_other_sets()) found.notes.push_back(*note);
  return found;
}

Recognition as_torchvision_model(const Checkpoint& checkpoint, const SavedNetwork& saved,
                                 const ModelOptions& options) {
  const Family& family = find_family(checkpoint, options.architecture);
  Recognition found =
      as_member_of(family, checkpoint, saved, options,
                   fmt::format("Assumed torchvision's definition, which weights cannot show: {}.",
                               family.assumed));
  const std::string& wanted = options.architecture;
  if (!wanted.empty() && wanted != family.name && wanted != found.name) {
    fail("{} says {}, but the weights are those of {}", option::kArchitecture, wanted, found.name);
  }
  const ImageSettings& image = found.description.inputs.front().image;
  found.notes.push_back(
      fmt::format("Assumed for pictures, unless options say otherwise: a {} resize to {}, a crop "
                  "to {}, and {}.",
                  interpolation_name(*image.interpolation), image.resize[0], image.crop[0],
                  normalisation_text(image)));
  return found;
}

/// `model` is a Python expression.
std::string how_to_export(std::string_view module, const std::string& model, const Shape& input) {
  return fmt::format(
      "Export it in Python, and run net.pt2: import torch, {}; "
      "torch.export.save(torch.export.export("
      "{}.eval(), (torch.zeros(1, {}, {}, {}),)), \"net.pt2\")",
      module, model, input[1], input[2], input[3]);
}

/// As the inside of a Python string.
std::string folder_literal(const std::filesystem::path& weights) {
  std::string literal;
  for (const char letter : weights.has_parent_path() ? path_text(weights.parent_path()) : ".") {
    if (letter == '"' || letter == '\\') literal += '\\';
    literal += letter;
  }
  return literal;
}

Recognition recognise_transformers(const Checkpoint& checkpoint, const ModelConfig& config,
                                   const ModelOptions& options, const SavedNetwork& saved,
                                   const std::filesystem::path& path) {
  const std::string name = config.transformers_class();
  const std::string advice = how_to_export(
      "transformers",
      fmt::format("transformers.{}.from_pretrained(\"{}\")", name, folder_literal(path)),
      {1, 3, 224, 224});
  if (name != "ResNetForImageClassification") {
    fail(
        "of transformers' models, only ResNetForImageClassification runs from its folder, and "
        "config.json describes {}. {}",
        name, advice);
  }
  const auto build = [&](LayerBuilder& net) {
    transformers_resnet(net, read_transformers_resnet(config.json()));
  };
  Recognition found =
      as_member_of({name, build, {{"resnet.embedder.embedder.convolution.weight"}}}, checkpoint,
                   saved, options, "The definition is transformers'.", advice);
  found.description.labels =
      within("config.json", [&] { return config.transformers_labels(found.classes); });
  if (found.classes > 0)
    found.notes[0] = fmt::format("Recognised {} with {} classes.", name, found.classes);
  NetworkInput& input = found.description.inputs.front();
  input.image = {};
  constexpr const char* kProcessor = "preprocessor_config.json";
  if (const std::optional<std::string> text = config_beside(path, kProcessor)) {
    try {
      read_image_processor(JsonValue::parse(*text, options.load.limits), input);
    } catch (const Error& error) {
      fail("{}: {}. {}", kProcessor, error.cause(), advice);
    }
    found.notes.push_back(fmt::format("Picture settings come from {}.", kProcessor));
  }
  return found;
}

}  // namespace

Recognition recognise_timm(const Checkpoint& checkpoint, std::string_view config_text,
                           const ModelOptions& options, const SavedNetwork& saved,
                           const std::filesystem::path& path) {
  const ModelConfig config(config_text, options.load.limits);
  const std::string architecture = config.timm_architecture();
  const std::string advice = how_to_export(
      "timm",
      fmt::format("timm.create_model(\"local-dir:{}\", pretrained=True)", folder_literal(path)),
      config.timm_input_shape());
  const auto refuse = [&](std::string_view change) {
    fail(
        "of timm's models, the ResNets, MobileNetV2 and V3 and EfficientNets run from their "
        "folder, "
        "and config.json describes {}{}. {}",
        architecture, change, advice);
  };
  // The tag of the weights may follow a dot.
  const TimmName name(std::string_view(architecture).substr(0, architecture.find('.')));
  Family family{architecture, timm_resnet(name), {{"bn1.weight", "layer4.0.conv2.weight"}}};
  if (!family.build) family = {architecture, timm_mobile_net(name), {{"conv_stem.weight"}}};
  if (!family.build) refuse("");
  if (const std::string change = config.timm_change(); !change.empty()) refuse(" with " + change);
  Recognition found =
      as_member_of(family, checkpoint, saved, options, "The definition is timm's.", advice);
  try {
    config.apply_timm_settings(found.description);
  } catch (const Error& error) {
    fail("{}. {}", error.cause(), advice);
  }
  found.notes.emplace_back("Picture settings come from config.json.");
  return found;
}

Recognition recognise(const Checkpoint& checkpoint, const ModelOptions& options,
                      const SavedNetwork& saved, const std::filesystem::path& path) {
  if (!options.architecture.empty()) {
    Recognition found = as_torchvision_model(checkpoint, saved, options);
    if (saved.has_code) found.notes.emplace_back("The file's TorchScript code is not run.");
    return found;
  }
  if (saved.has_code) {
    fail(
        "a TorchScript file's code cannot be run, and its weights do not tell what it computes. {}",
        kHowToExport);
  }
  std::optional<ModelConfig> config;
  if (const std::optional<std::string> text = config_beside(path)) {
    config.emplace(*text, options.load.limits);
    if (config->is_timm()) return recognise_timm(checkpoint, *text, options, saved, path);
    const auto is_held = [&](const Family& family) {
      return marks_in(checkpoint, family) != nullptr;
    };
    if (!config->transformers_class().empty() && std::ranges::none_of(kFamilies, is_held)) {
      return recognise_transformers(checkpoint, *config, options, saved, path);
    }
  }

  Recognition found = as_torchvision_model(checkpoint, saved, options);
  const auto refuse_if = [&](std::string_view source, const std::optional<std::string>& claim) {
    if (!claim) return;
    fail(
        "the weights fit torchvision's {0}, but {1} {2}. If it is that very network, give {3} {0}. "
        "{4}",
        found.name, source, *claim, option::kArchitecture, kHowToExport);
  };
  const std::string& family = find_family(checkpoint, "").name;
  refuse_if("the file", other_architecture_in(checkpoint.metadata, found.name, family));
  if (config) {
    refuse_if("config.json", other_architecture_in(config->texts(), found.name, family));
    refuse_if("config.json", config->unread_setting());
    found.notes.emplace_back("The config.json beside the weights is not timm's, and is not used.");
  }
  return found;
}

}  // namespace refcnn

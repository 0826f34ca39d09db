#include "models/architectures/recognise.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "models/architectures/sketch.hpp"
#include "models/description/attributes.hpp"

namespace refcnn {
namespace {

const std::string kHowToExport =
    "A state dict holds no graph: export the network with "
    "torch.export.save(torch.export.export(model.eval(), (x,)), \"net.pt2\"), or describe it in a "
    "file for " +
    std::string(option::kGraph);

struct Family {
  std::string name;
  void (*sketch)(Sketch&);
  /// Weights that together only this family has.
  std::vector<std::string> marks;
  /// What the weights cannot show.
  const char* assumed;
};

const std::vector<Family> kFamilies = {
    {"resnet",
     resnet,
     {"layer1.0.conv2.weight", "layer4.0.conv2.weight"},
     "ReLU, no dilation, and a stride of 2 in the first 3x3 convolution of stages 2 to 4"},
    {"alexnet",
     alexnet,
     {"features.3.weight", "features.10.weight", "classifier.1.weight", "classifier.4.weight"},
     "ReLU, and its strides and pools"},
    {"vgg",
     vgg,
     {"features.0.weight", "classifier.0.weight", "classifier.3.weight", "classifier.6.weight"},
     "ReLU, and a 2x2 max pool after each stage"},
    {"squeezenet", squeezenet, {"features.3.squeeze.weight"}, "ReLU, and its strides and pools"},
    {"mobilenet_v2", mobilenet_v2, {"features.1.conv.0.0.weight"}, "ReLU6, and its strides"},
    {"mobilenet_v3",
     mobilenet_v3,
     {"features.1.block.0.0.weight"},
     "its strides, no dilation, and its choice of ReLU or hardswish in each block"},
    {"shufflenet_v2", shufflenet_v2, {"stage2.0.branch1.0.weight"}, "ReLU, and its strides"},
    {"efficientnet", efficientnet, {"features.1.0.block.0.0.weight"}, "SiLU, and its strides"},
    {"densenet",
     densenet,
     {"features.conv0.weight", "features.norm5.weight"},
     "ReLU, and its strides and pools"},
    {"regnet",
     regnet,
     {"trunk_output.block1.block1-0.f.a.0.weight"},
     "ReLU, and a stride of 2 in each stage"},
    {"convnext", convnext, {"features.1.0.layer_scale"}, "the exact GELU, and its strides"},
};

const Family& find_family(const Checkpoint& checkpoint, std::string wanted) {
  if (wanted.starts_with("resnext") || wanted.starts_with("wide_resnet")) wanted = "resnet";
  std::vector<std::string> names;
  for (const Family& family : kFamilies) {
    const auto is_there = [&](const std::string& mark) {
      return has_weight_named(checkpoint, mark);
    };
    if (wanted.empty() ? std::all_of(family.marks.begin(), family.marks.end(), is_there)
                       : wanted.starts_with(family.name)) {
      return family;
    }
    names.push_back(family.name);
  }
  if (!wanted.empty())
    fail("{}: '{}' is none of {}", option::kArchitecture, wanted, listed(names, names.size()));
  fail("these weights are not those of a known architecture ({}). {}", listed(names, names.size()),
       kHowToExport);
}

int64_t first_weight_size(const Layer& layer, size_t axis) {
  return weights_of(layer.op).front().second->tensor.shape().at(axis);
}

int64_t class_count(const Description& description) {
  const auto last = std::find_if(description.layers.rbegin(), description.layers.rend(),
                                 [](const Layer& layer) { return !weights_of(layer.op).empty(); });
  return first_weight_size(*last, 0);
}

Recognition sketched(const Family& family, const Checkpoint& checkpoint,
                     const ModelOptions& options) {
  WeightSet weights(checkpoint, options.weights_key, family.marks);
  Sketch net(weights);
  Recognition found;
  Description& description = found.description;
  try {
    family.sketch(net);
    description.layers = std::move(net.layers);
    bind_weights(description, weights);
  } catch (const Error& error) {
    fail("taken for a {}, but {}. {}", family.name, error.cause(), kHowToExport);
  }
  found.name = net.variant.empty() ? family.name : net.variant;
  const int64_t channels = first_weight_size(description.layers.front(), 1);
  const int64_t side = net.image.crop.front();
  if (channels != 3) net.image.mean = net.image.std = {};
  description.inputs = {{"input", {1, channels, side, side}, {true, false, true, true}, net.image}};
  const int64_t classes = class_count(description);
  if (classes == 1000) description.labels = imagenet_labels();
  const std::string container = weights.container();
  found.notes.push_back(fmt::format("Recognised {} with {} classes{}{}.", found.name, classes,
                                    classes == 1000 ? ", taken to be ImageNet's" : "",
                                    container.empty() ? "" : ", under '" + container + "'"));
  return found;
}

/// Other ResNets of timm can have the same keys around another graph: resnetaa50 does.
bool is_plain_timm_resnet(std::string_view architecture, const std::string& recognised) {
  for (const std::string_view origin : {"tv_", "gluon_", "ig_", "ssl_", "swsl_"}) {
    if (architecture.starts_with(origin)) architecture.remove_prefix(origin.size());
  }
  return architecture == recognised;
}

/// As timm's transforms_imagenet_eval.
void read_timm_transform(const JsonValue& json, NetworkInput& input) {
  Attributes config(json);
  const Shape size = config.get("input_size", Shape{3, 224, 224});
  const double share = config.get("crop_pct", 0.875);
  const auto mode = config.get<std::string>("crop_mode", "center");
  if (size.size() != 3 || size[1] < 1 || size[2] < 1 || element_count(size) > 1 << 30) {
    fail("'input_size' is not [channels, height, width]");
  }
  if (!(share > 0.01 && share < 100)) fail("'crop_pct' is out of range");
  if (mode != "squash" && (mode != "center" || size[1] != size[2])) {
    fail("the crop mode '{}' is not supported for {}x{} pixels", mode, size[1], size[2]);
  }
  const auto scaled = [&](int64_t side) {
    return static_cast<int64_t>(std::floor(static_cast<double>(side) / share));
  };
  input.shape = {1, input.shape[1], size[1], size[2]};
  ImageSettings& image = input.image;
  image.resize =
      mode == "squash" ? Shape{scaled(size[1]), scaled(size[2])} : Shape{scaled(size[1])};
  image.crop = size[1] == size[2] ? Shape{size[1]} : Shape{size[1], size[2]};
  image.interpolation = interpolation_named(config.get<std::string>("interpolation", "bicubic"));
  config.read("mean", image.mean);
  config.read("std", image.std);
}

}  // namespace

Recognition recognise(const Checkpoint& checkpoint, const ModelOptions& options) {
  const std::string& wanted = options.architecture;
  const Family& family = find_family(checkpoint, wanted);
  Recognition found = sketched(family, checkpoint, options);
  if (!wanted.empty() && wanted != family.name && wanted != found.name) {
    fail("{} says {}, but the weights are those of {}", option::kArchitecture, wanted, found.name);
  }
  const ImageSettings& image = found.description.inputs.front().image;
  found.notes.push_back(fmt::format(
      "Assumed torchvision's definition, which weights cannot show: {}.", family.assumed));
  found.notes.push_back(
      fmt::format("Assumed for pictures, unless options say otherwise: a {} resize to {}, a crop "
                  "to {}, and {}.",
                  interpolation_name(*image.interpolation), image.resize[0], image.crop[0],
                  image.mean.empty() ? "no normalisation" : "torchvision's mean and deviation"));
  return found;
}

bool is_timm_config(std::string_view config) {
  return config.find("\"architecture\"") != config.npos &&
         config.find("\"pretrained_cfg\"") != config.npos;
}

Recognition recognise_timm(const Checkpoint& checkpoint, std::string_view text,
                           const ModelOptions& options) {
  const JsonValue json =
      within("config.json", [&] { return JsonValue::parse(text, options.load.limits); });
  Attributes config(json);
  const auto architecture = config.require<std::string>("architecture");
  const auto refuse = [&](std::string_view what) {
    fail(
        "of timm's models, only the plain ResNets and ResNeXts run from their weights, and this "
        "is {}{}. {}",
        architecture, what, kHowToExport);
  };
  const JsonValue* arguments = config.find("model_args");
  if (arguments != nullptr && !arguments->object().empty()) refuse(" with 'model_args'");
  if (config.get<std::string>("global_pool", "avg") != "avg") refuse(" with another pool");
  if (!has_weight_named(checkpoint, "layer4.0.conv2.weight")) refuse("");

  Family family = kFamilies.front();
  family.sketch = timm_resnet;
  Recognition found = within(architecture, [&] { return sketched(family, checkpoint, options); });
  if (!is_plain_timm_resnet(architecture, found.name)) refuse("");
  within("config.json", [&] {
    read_timm_transform(config.at("pretrained_cfg"), found.description.inputs.front());
    const JsonValue* labels = config.find("label_names");
    if (labels != nullptr && labels->is_list()) {
      found.description.labels = config.get<std::vector<std::string>>("label_names", {});
    }
  });
  found.notes.push_back("The definition is timm's, and picture settings come from config.json.");
  return found;
}

}  // namespace refcnn

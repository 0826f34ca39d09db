#include "models/architectures/config.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <set>

#include "loaders/file.hpp"
#include "models/description/attributes.hpp"
#include "models/imagenet.hpp"

namespace refcnn {
namespace {

/// Keys by which training scripts and other libraries change a network or its pictures.
constexpr std::string_view kNetworkSettings[] = {
    "mean",          "std",           "image_mean", "image_std",
    "input_size",    "image_size",    "img_size",   "crop_pct",
    "interpolation", "output_stride", "dilation",   "replace_stride_with_dilation",
    "activation",    "act_layer",     "hidden_act", "norm_layer",
    "global_pool",   "model_args",    "id2label",   "label_names"};

/// Calls `action(path, key, value)` for each member that is not null, at any depth.
template <class Action>
void for_each_member(const JsonValue& json, const std::string& parent, const Action& action) {
  if (!json.is_object()) return;
  for (const auto& [key, value] : json.object()) {
    const std::string path = parent.empty() ? key : parent + "." + key;
    if (!value.is_null()) action(path, key, value);
    for_each_member(value, path, action);
  }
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

/// A list, or an object from class to name. A class that the object leaves out keeps its number.
std::vector<std::string> read_class_names(const JsonValue& json, size_t classes) {
  std::vector<std::string> labels;
  if (json.is_list()) {
    for (const JsonValue& label : json.list()) labels.push_back(label.text());
    return labels;
  }
  while (labels.size() < classes) labels.push_back(std::to_string(labels.size()));
  for (const auto& [key, label] : json.object()) {
    size_t index = classes;
    const auto parsed = std::from_chars(key.data(), key.data() + key.size(), index);
    if (parsed.ptr != key.data() + key.size() || index >= classes) {
      fail("the label of '{}' is for none of the model's {} classes", key, classes);
    }
    labels[index] = label.text();
  }
  return labels;
}

}  // namespace

std::optional<std::string> config_beside(const std::filesystem::path& weights, const char* name) {
  const std::filesystem::path file = weights.parent_path() / name;
  std::error_code ignored;
  if (weights.empty() || !std::filesystem::is_regular_file(file, ignored)) return std::nullopt;
  return std::string(as_text(read_file(file).view));
}

ModelConfig::ModelConfig(std::string_view text, const Limits& limits)
    : json_(within("the config.json beside the weights",
                   [&] { return JsonValue::parse(text, limits); })) {}

bool ModelConfig::is_timm() const {
  if (!json_.is_object() || json_.find("architecture") == nullptr) return false;
  return json_.find("pretrained_cfg") != nullptr ||
         (json_.find("input_size") != nullptr && json_.find("mean") != nullptr);
}

const JsonValue& ModelConfig::timm_settings() const {
  const JsonValue* nested = json_.find("pretrained_cfg");
  return nested != nullptr ? *nested : json_;
}

const JsonValue* ModelConfig::timm_member(std::string_view key) const {
  const JsonValue* top = json_.find(key);
  return top != nullptr ? top : timm_settings().find(key);
}

std::string ModelConfig::timm_architecture() const {
  return within("config.json", [&] { return json_.at("architecture").text(); });
}

Shape ModelConfig::timm_input_shape() const {
  const JsonValue* stated =
      within("config.json", [&] { return timm_settings().find("input_size"); });
  const Shape size =
      stated != nullptr ? within("config.json", [&] { return stated->integers(); }) : Shape();
  return size.size() == 3 ? Shape{1, size[0], size[1], size[2]} : Shape{1, 3, 224, 224};
}

std::string ModelConfig::timm_change() const {
  return within("config.json", [&]() -> std::string {
    if (const JsonValue* arguments = timm_member("model_args")) {
      // These act only in training, or show in the weights.
      const std::set<std::string> harmless = {"drop_rate",      "drop_path_rate", "drop_block_rate",
                                              "zero_init_last", "in_chans",       "num_classes"};
      for (const auto& [key, value] : arguments->object()) {
        if (!harmless.contains(key)) return fmt::format("'{}' in 'model_args'", key);
      }
    }
    const JsonValue* pool = timm_member("global_pool");
    return pool != nullptr && pool->text() != "avg" ? "another pool" : "";
  });
}

void ModelConfig::apply_timm_settings(Description& description) const {
  within("config.json", [&] {
    read_timm_transform(timm_settings(), description.inputs.front());
    const JsonValue* labels = timm_member("label_names");
    if (labels == nullptr) labels = timm_member("labels");
    const auto* classifier = std::get_if<Linear>(&description.layers.back().op);
    if (labels == nullptr || classifier == nullptr) return;
    description.labels = read_class_names(*labels, classifier->weight.tensor.shape().front());
  });
}

std::string ModelConfig::transformers_class() const {
  if (!json_.is_object() || json_.find("model_type") == nullptr) return {};
  const JsonValue* classes = json_.find("architectures");
  const bool has_one = classes != nullptr && classes->is_list() && !classes->list().empty() &&
                       classes->list()[0].is_text();
  const std::string name = has_one ? classes->list()[0].text() : "";
  // It goes into a line of Python that the user is told to run.
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  return std::ranges::all_of(name, is_plain) ? name : "";
}

std::vector<std::string> ModelConfig::transformers_labels(size_t classes) const {
  const JsonValue* labels = json_.find("id2label");
  return labels != nullptr && classes > 0 ? read_class_names(*labels, classes)
                                          : std::vector<std::string>();
}

std::map<std::string, std::string> ModelConfig::texts() const {
  std::map<std::string, std::string> found;
  for_each_member(json_, "",
                  [&](const std::string& path, const std::string&, const JsonValue& value) {
                    const JsonValue& first =
                        value.is_list() && !value.list().empty() ? value.list().front() : value;
                    if (first.is_text()) found[path] = first.text();
                  });
  return found;
}

std::optional<std::string> ModelConfig::unread_setting() const {
  std::optional<std::string> found;
  for_each_member(
      json_, "", [&](const std::string& path, const std::string& key, const JsonValue&) {
        if (std::count(std::begin(kNetworkSettings), std::end(kNetworkSettings), key) > 0) {
          found =
              fmt::format("sets '{}' in a layout that is not timm's, which cannot be read", path);
        }
      });
  return found;
}

}  // namespace refcnn

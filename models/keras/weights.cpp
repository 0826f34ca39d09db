// Neither format can be trusted to name a weight: like Keras, this goes by their order.
#include "models/keras/weights.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace refcnn {
namespace {

struct KerasVariable {
  KerasLayer* layer;
  std::string role;
  bool trainable;
};

/// In the order in which the layer makes them.
std::vector<KerasVariable> variables_of(KerasLayer& layer) {
  const auto is_on = [&](const char* key, bool fallback) {
    return layer.find(key) != nullptr ? layer.find(key)->boolean() : fallback;
  };
  std::vector<KerasVariable> variables;
  const auto add = [&](std::initializer_list<const char*> roles, bool trained = true) {
    for (const char* role : roles)
      variables.push_back({&layer, role, trained && is_on("trainable", true)});
  };
  const std::string& kind = layer.kind;
  if (kind == "Dense" || kind == "Conv" || kind == "ConvTranspose" || kind == "DepthwiseConv" ||
      kind == "SeparableConv") {
    add({"kernel"});
    if (kind == "SeparableConv") add({"pointwise_kernel"});
    if (is_on("use_bias", true)) add({"bias"});
  } else if (kind == "BatchNormalization" || kind == "LayerNormalization" ||
             kind == "GroupNormalization") {
    if (is_on("scale", true)) add({"gamma"});
    if (is_on("center", true)) add({"beta"});
    if (kind == "BatchNormalization") add({"moving_mean", "moving_variance"}, false);
    if (is_on("renorm", false)) add({"moving_stddev", "renorm_mean", "renorm_stddev"}, false);
  } else if (kind == "Normalization" && layer.find("mean") == nullptr) {
    add({"mean", "variance", "count"}, false);
  } else if (kind == "PReLU") {
    add({"alpha"});
  } else if (kind == "ApplicationsLayerScale") {
    add({"gamma"});
  }
  if (!layer.model) return variables;
  for (KerasLayer& inner : layer.model->layers) {
    for (KerasVariable& variable : variables_of(inner)) variables.push_back(std::move(variable));
  }
  return variables;
}

class KerasBinder {
 public:
  KerasBinder(const KerasFile& file, const Checkpoint& checkpoint)
      : file_(file), checkpoint_(checkpoint) {}

  /// An .h5 has a group for each outermost layer, with all that is trained in it first.
  void bind_by_name(KerasModel& model) const {
    for (KerasLayer& layer : model.layers) {
      std::vector<KerasVariable> variables = variables_of(layer);
      std::stable_partition(variables.begin(), variables.end(),
                            [](const KerasVariable& variable) { return variable.trainable; });
      bind(layer, variables, "model_weights/" + layer.name);
    }
  }

  /// A .keras numbers the layers of each class in each model, and keeps a shared layer's weights
  /// only where it first appears.
  void bind_by_class(KerasModel& model, const std::string& parent) {
    std::map<std::string, int> counts;
    for (KerasLayer& layer : model.layers) {
      if (layer.is_function()) continue;
      const KerasLayer* first =
          layer.shared_id ? shared_.try_emplace(*layer.shared_id, &layer).first->second : &layer;
      if (first != &layer) {
        share(*first, layer);
        if (file_.version.starts_with("3")) ++counts[layer.class_name];
        continue;
      }
      const int count = counts[layer.class_name]++;
      const std::string path =
          fmt::format("{}{}/{}{}/", parent, list_name(), keras_snake_case(layer.class_name),
                      count > 0 ? fmt::format("_{}", count) : "");
      if (layer.model) {
        bind_by_class(*layer.model, path);
        continue;
      }
      const auto named = file_.layer_names.find(path + "vars");
      const std::vector<KerasVariable> variables = variables_of(layer);
      if (!variables.empty() && named != file_.layer_names.end() && named->second != layer.name) {
        fail("layer '{}': the weights in its place are those of '{}'", layer.name, named->second);
      }
      bind(layer, variables, path + "vars");
    }
  }

 private:
  /// The first releases with this format reached the layers through another attribute.
  std::string_view list_name() const {
    constexpr std::string_view kEarly = "_layer_checkpoint_dependencies";
    const auto group = file_.weights.lower_bound(std::string(kEarly));
    return group != file_.weights.end() && group->first.starts_with(kEarly) ? kEarly : "layers";
  }

  static void share(const KerasLayer& first, KerasLayer& again) {
    const bool alike = first.class_name == again.class_name &&
                       (!first.model || first.model->layers.size() == again.model->layers.size());
    if (!alike)
      fail("the layers '{}' and '{}' differ, but are marked as one", first.name, again.name);
    again.weights = first.weights;
    for (size_t i = 0; first.model && i < first.model->layers.size(); ++i)
      share(first.model->layers[i], again.model->layers[i]);
  }

  void bind(const KerasLayer& layer, const std::vector<KerasVariable>& variables,
            const std::string& group) const {
    if (variables.empty()) return;
    const auto found = file_.weights.find(group);
    const size_t count = found == file_.weights.end() ? 0 : found->second.size();
    if (count != variables.size()) {
      fail("layer '{}' needs {} weights, but the file has {} in '{}'", layer.name, variables.size(),
           count, group);
    }
    for (size_t i = 0; i < count; ++i) {
      const std::string& key = found->second[i];
      // All of a batch norm's weights have one shape, so only a name can show a wrong order.
      const bool is_statistic = key.substr(key.rfind('.') + 1).starts_with("moving_");
      if (is_statistic && !variables[i].role.starts_with("moving_")) {
        fail("layer '{}': '{}' is in the place of its {}", variables[i].layer->name, key,
             variables[i].role);
      }
      variables[i].layer->weights[variables[i].role] = checkpoint_.at(key);
    }
  }

  const KerasFile& file_;
  const Checkpoint& checkpoint_;
  std::map<int64_t, const KerasLayer*> shared_;
};

}  // namespace

void bind_keras_weights(KerasModel& model, const KerasFile& file, const Checkpoint& checkpoint) {
  KerasBinder binder(file, checkpoint);
  file.by_class ? binder.bind_by_class(model, "") : binder.bind_by_name(model);
}

}  // namespace refcnn

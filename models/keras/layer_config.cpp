// Telling what a layer in Keras's JSON is.
#include "core/fail.hpp"
#include "models/keras/config.hpp"

namespace refcnn {
namespace {

bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// Where a function of this name is the usual one. "math.log" is, and "signal.log" would not be.
std::string tensorflow_function_kind(std::string name) {
  for (const std::string_view prefix : {"compat.v1.", "__operators__.", "math.", "nn."}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  return name;
}

/// Keras 3 lists the operations between layers as if they were layers, but with no "trainable".
bool is_keras_operation(const JsonValue& entry) {
  const JsonValue* calls = entry.find("inbound_nodes");
  return calls != nullptr && !calls->list().empty() && calls->list()[0].is_object() &&
         calls->list()[0].find("args") != nullptr &&
         entry.at("config").find("trainable") == nullptr;
}

void find_kind(const JsonValue& entry, KerasLayer& layer) {
  const JsonValue* stated = entry.find("module");
  // An .h5 states no module. A .keras leaves it out only for a class in the user's script.
  const char* unstated = entry.find("registered_name") != nullptr ? "__main__" : "keras";
  const std::string module = stated != nullptr ? stated->text() : unstated;
  const std::string package = module.substr(0, module.find('.'));
  std::string& kind = layer.kind = layer.class_name;
  if (package != "keras" && package != "tf_keras") {
    kind = module + "." + kind;  // Whatever it is called, its code is the user's.
  } else if (module.find(".applications.") != module.npos) {
    kind = "Applications" + kind;
  } else if (kind == "TFOpLambda" || kind == "SlicingOpLambda") {
    kind = tensorflow_function_kind(layer.config->at("function").text());
  } else if (kind == "TensorFlowOpLayer") {
    kind = keras_snake_case(layer.config->at("node_def").at("op").text());
  } else if (is_keras_operation(entry)) {
    kind = keras_snake_case(kind);
  } else {
    for (const int rank : {1, 2, 3}) {
      const size_t at = kind.find(fmt::format("{}D", rank));
      if (at == kind.npos) continue;
      kind.erase(at, 2);
      layer.spatial_rank = rank;
    }
    if (kind == "BatchNormalizationV1" || kind == "SyncBatchNormalization")
      kind = "BatchNormalization";
  }
}

}  // namespace

bool KerasLayer::is_function() const { return !kind.empty() && is_small_letter(kind[0]); }

const JsonValue* KerasLayer::find(std::string_view key) const {
  const JsonValue* value = config->is_object() ? config->find(key) : nullptr;
  return value == nullptr || keras_unwrapped(*value).is_null() ? nullptr : &keras_unwrapped(*value);
}

KerasLayer read_keras_layer(const JsonValue& entry) {
  KerasLayer layer{.class_name = entry.at("class_name").text(), .config = &entry.at("config")};
  const JsonValue* name = entry.find("name") != nullptr ? entry.find("name") : layer.find("name");
  layer.name = name != nullptr ? name->text() : keras_snake_case(layer.class_name);
  if (const JsonValue* id = entry.find("shared_object_id")) layer.shared_id = id->integer();
  within("layer '" + layer.name + "'", [&] {
    if (layer.class_name == "Sequential" || layer.class_name == "Functional" ||
        layer.class_name == "Model") {
      layer.kind = "Model";
      layer.model = std::make_shared<KerasModel>(read_keras_model(entry));
    } else {
      find_kind(entry, layer);
    }
  });
  return layer;
}

std::string_view keras_class_of(const JsonValue& value) {
  const JsonValue* name = value.is_object() ? value.find("class_name") : nullptr;
  return name != nullptr && name->is_text() ? std::string_view(name->text()) : "";
}

const JsonValue& keras_unwrapped(const JsonValue& value) {
  const std::string_view type = keras_class_of(value);
  if (type == "__tuple__" || type == "__numpy__" || type == "__tensor__") {
    if (const JsonValue* items = value.find("items")) return *items;
    const JsonValue& config = value.at("config");
    return config.is_object() ? config.at("value") : config;
  }
  if (type == "TensorShape") return value.at("items");
  const bool is_array =
      value.is_object() && value.find("type") != nullptr && value.find("value") != nullptr;
  return is_array ? value.at("value") : value;
}

std::string keras_snake_case(std::string_view name) {
  std::string result;
  for (size_t i = 0; i < name.size(); ++i) {
    const bool starts_word =
        i > 0 && is_capital(name[i]) &&
        (is_small_letter(name[i - 1]) || (i + 1 < name.size() && is_small_letter(name[i + 1])));
    if (starts_word) result += '_';
    result += is_capital(name[i]) ? static_cast<char>(name[i] - 'A' + 'a') : name[i];
  }
  return result;
}

}  // namespace refcnn

// The config.json that lies beside a model's weights.
#pragma once

#include "loaders/json_value.hpp"
#include "models/description/description.hpp"

namespace refcnn {

/// Its text. Nothing where the folder of the file `weights` has none, or `weights` is empty.
std::optional<std::string> config_beside(const std::filesystem::path& weights,
                                         const char* name = "config.json");

class ModelConfig {
 public:
  ModelConfig(std::string_view text, const Limits& limits);

  /// In either of timm's layouts: with the picture settings under "pretrained_cfg", or flat.
  bool is_timm() const;
  std::string timm_architecture() const;
  Shape timm_input_shape() const;
  /// How it departs from that architecture, or nothing.
  std::string timm_change() const;
  /// Gives the description its picture settings and labels.
  void apply_timm_settings(Description& description) const;

  /// Such as "ResNetForImageClassification"; empty where the layout is not transformers'.
  std::string transformers_class() const;
  /// Empty where it names no classes.
  std::vector<std::string> transformers_labels(size_t classes) const;
  const JsonValue& json() const { return json_; }

  /// For any other layout: its strings, by their keys joined with dots.
  std::map<std::string, std::string> texts() const;
  /// Such as "sets 'mean'", where another layout says something of the network or its pictures.
  std::optional<std::string> unread_setting() const;

 private:
  const JsonValue& timm_settings() const;
  /// At the top level or among the picture settings; null where it is in neither.
  const JsonValue* timm_member(std::string_view key) const;

  JsonValue json_;
};

}  // namespace refcnn

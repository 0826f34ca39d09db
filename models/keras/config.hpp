// A Keras model as its JSON describes it, in one form for all versions and kinds of model.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "loaders/json_value.hpp"
#include "refcnn/tensor.hpp"

namespace refcnn {

struct KerasModel;

struct KerasLayer {
  std::string name;
  /// As the file has it, such as "Conv2DTranspose".
  std::string class_name;
  /// What it does. For a layer that is its class without the rank, such as "ConvTranspose". For a
  /// function of Keras or TensorFlow it is in lower case, such as "reduce_mean".
  std::string kind;
  /// The 2 of Conv2D, or 0.
  std::int64_t spatial_rank = 0;
  const JsonValue* config = nullptr;
  /// The same in each model that shares this layer.
  std::optional<std::int64_t> shared_id;
  /// Set where the layer is itself a model.
  std::shared_ptr<KerasModel> model;
  /// By their names in Keras, such as "kernel".
  std::map<std::string, Tensor> weights;

  bool is_function() const;
  /// A setting, or null where it is absent or None.
  const JsonValue* find(std::string_view key) const;
};

/// An output of a step, or where `constant` is set, a value in the file.
struct KerasOperand {
  size_t step = 0, output = 0;
  const JsonValue* constant = nullptr;
};

/// One call of a layer. A shared layer has several.
struct KerasStep {
  size_t layer = 0;
  /// The first argument, as a flat list.
  std::vector<KerasOperand> inputs;
  /// The others, by keyword or as "1", "2" and so on.
  std::map<std::string, KerasOperand> arguments;
};

struct KerasModel {
  std::vector<KerasLayer> layers;
  std::vector<KerasStep> steps;
  /// The steps, each after those that it reads.
  std::vector<size_t> order;
  std::vector<KerasOperand> inputs, outputs;
};

/// The result points into `json`.
KerasModel read_keras_model(const JsonValue& json);

/// A layer on its own, without its weights.
KerasLayer read_keras_layer(const JsonValue& entry);

/// The value inside the object in which Keras wraps a tuple or an array; any other as it is.
const JsonValue& keras_unwrapped(const JsonValue& value);

/// The "class_name" of an object, or nothing.
std::string_view keras_class_of(const JsonValue& value);

/// As Keras writes a class in a path: "SeparableConv2D" is "separable_conv2d".
std::string keras_snake_case(std::string_view name);

}  // namespace refcnn

// TensorFlow Lite models: their tensors, and the operators of their first graph.
#pragma once

#include "loaders/flat_table.hpp"
#include "loaders/reading.hpp"

namespace refcnn {

struct TfliteTensor {
  std::string name;
  Shape shape;
  /// The shape with -1 on each free axis; may be empty.
  Shape signature;
  DType dtype = DType::kFloat32;
  /// Empty, or one of each for the whole tensor or for each position on `quantized_axis`.
  std::vector<float> scales;
  Shape zero_points;
  int64_t quantized_axis = 0;
  /// Set for a constant that can be read.
  std::optional<Tensor> values;
  /// Why it cannot be used, such as "is sparse"; usually empty.
  std::string obstacle;
};

struct TfliteOperator {
  /// Such as "CONV_2D". A custom operator has its own name.
  std::string name;
  bool is_custom = false;
  /// Indices of tensors. An input of -1 is left out.
  Shape inputs, outputs;
  /// Which table of the schema's BuiltinOptions `options` is.
  int options_type = 0;
  FlatTable options;
};

struct TfliteModel {
  std::vector<TfliteTensor> tensors;
  std::vector<TfliteOperator> operators;
  Shape inputs, outputs;
  /// How many ways to call the model the file names.
  size_t signatures = 0;
  /// A FlatBuffer that says what the inputs and outputs mean; may be empty.
  Bytes metadata;
};

bool is_tflite(const Bytes& content);

/// Also adds the constants to `reading.result`, each quantized one with NAME.scale and
/// NAME.zero_point.
TfliteModel read_tflite_model(const Bytes& content, Reading& reading);

/// The constants alone, of all the file's graphs.
void read_tflite(const Bytes& content, Reading& reading);

/// The name of a built-in operator.
std::string tflite_operator_name(int64_t code);

}  // namespace refcnn

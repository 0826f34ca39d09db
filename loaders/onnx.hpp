// ONNX files as plain data, and their tensors as a checkpoint.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "loaders/reading.hpp"

namespace refcnn {

/// A single number is a list of one.
struct OnnxAttribute {
  Shape integers;
  std::vector<double> reals;
  std::string text;
  std::optional<Tensor> tensor;
};

struct OnnxNode {
  /// With its domain in front, where that is not the standard one.
  std::string op;
  std::string name;
  /// An empty name stands for an optional value that is left out.
  std::vector<std::string> inputs, outputs;
  std::map<std::string, OnnxAttribute> attributes;
};

struct OnnxInput {
  std::string name;
  std::optional<DType> dtype;
  /// -1 on a free axis; absent where even the rank is unknown.
  std::optional<Shape> shape;
};

struct OnnxModel {
  int64_t opset = 0;
  std::vector<OnnxNode> nodes;
  /// The nodes of all subgraphs, at any depth.
  std::vector<OnnxNode> nested_nodes;
  /// Old files list their initializers here too.
  std::vector<OnnxInput> inputs;
  std::vector<std::string> outputs;
};

/// The type with this number in TensorProto.DataType, if it is one that a Tensor can hold.
std::optional<DType> onnx_dtype(int64_t code);

bool is_onnx(const Bytes& content);
/// Adds the initializers and the tensors of Constant nodes to `reading`.
OnnxModel read_onnx_model(const Bytes& content, Reading& reading);
void read_onnx(const Bytes& content, Reading& reading);

/// A lone TensorProto, as in the input_0.pb of ONNX's test data.
bool is_onnx_tensor(const Bytes& content);
void read_onnx_tensor(const Bytes& content, Reading& reading);

}  // namespace refcnn

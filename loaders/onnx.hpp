// ONNX files as plain data, and their tensors as a checkpoint.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "loaders/reading.hpp"

namespace refcnn {

struct OnnxGraph;

/// A single number is a list of one.
struct OnnxAttribute {
  Shape integers;
  std::vector<double> reals;
  std::string text;
  std::vector<std::string> texts;
  std::optional<Tensor> tensor;
  /// The checkpoint's key for `tensor`, if it has one.
  std::string key;
  std::shared_ptr<OnnxGraph> graph;
  /// In a function: the attribute of the call that this one stands for.
  std::string reference;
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

struct OnnxGraph {
  std::vector<OnnxNode> nodes;
  /// Old files list their initializers here too.
  std::vector<OnnxInput> inputs;
  std::vector<std::string> outputs;
  /// Empty for the model's own graph, whose initializers are the checkpoint.
  std::map<std::string, Tensor> initializers;
};

/// An operator that the file defines in terms of others.
struct OnnxFunction {
  OnnxGraph body;
  std::map<std::string, OnnxAttribute> defaults;
};

struct OnnxModel {
  int64_t opset = 0;
  OnnxGraph graph;
  /// By the `op` of the nodes that call them.
  std::map<std::string, OnnxFunction> functions;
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

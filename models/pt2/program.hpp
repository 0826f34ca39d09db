// The graph of a torch.export program, as plain data.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"
#include "refcnn/limits.hpp"

namespace refcnn {

struct FxArgument {
  enum Kind { kNone, kReference, kInteger, kReal, kText, kList };
  Kind kind = kNone;
  /// Also the name that a reference gives.
  std::string text;
  /// Also a boolean or a value of one of PyTorch's enumerations.
  int64_t integer = 0;
  double real = 0;
  std::vector<FxArgument> items;
};

struct ModuleCall {
  /// Differs between two calls of one module.
  std::string key;
  std::string path;
};

struct FxNode {
  /// ATen's name without its overload or in-place underscore, or else such as "operator.add".
  std::string op;
  bool in_place = false;
  std::vector<std::pair<std::string, FxArgument>> arguments;
  /// Empty names stand for results that are nothing.
  std::vector<std::string> outputs;
  /// The modules that were running, outermost first, without the model itself.
  std::vector<ModuleCall> modules;
  /// The Python function that it came from.
  std::string function;
};

/// What the exporter recorded of a tensor.
struct FxTensor {
  int64_t dtype_code = 0;
  /// For the example inputs.
  Shape shape;
  /// For each axis, SymPy's form of a size that can vary, or nothing.
  std::vector<std::string> expressions;
  bool contiguous = false;
};

struct FxProgram {
  std::vector<std::string> inputs;
  /// For each placeholder of a stored tensor, its key.
  std::map<std::string, std::string> stored;
  /// With the bodies of no_grad and autocast blocks in line.
  std::vector<FxNode> nodes;
  /// The nodes in the branches and bodies of control flow.
  std::vector<FxNode> nested_nodes;
  std::vector<FxArgument> outputs;
  /// Stored tensors that a call of the program changes.
  std::vector<std::string> mutated;
  std::map<std::string, FxTensor> tensors;
  /// The least and the greatest size that each symbol may have.
  std::map<std::string, std::pair<int64_t, int64_t>> ranges;
  /// What the exporter assumed of the inputs, as Python expressions.
  std::vector<std::string> guards;
};

FxProgram read_fx_program(std::string_view json, const Limits& limits);

}  // namespace refcnn

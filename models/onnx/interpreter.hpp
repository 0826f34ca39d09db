// Carries out an ONNX model's nodes on the tracer's stand-ins, through functions and branches.
#pragma once

#include "models/onnx/call.hpp"

namespace refcnn {

/// A model whose nodes are in order, and whose inputs are only those that a caller gives.
struct OnnxFile {
  OnnxModel model;
  Checkpoint stored;
  Limits limits;
  size_t file_size;
};

Graph trace_onnx(const OnnxFile& file, const std::vector<Shape>& shapes);

/// The operators that need what the interpreter knows of other nodes.
inline const std::set<std::string> kInterpretedOperators = {"DequantizeLinear", "If",
                                                            "QuantizeLinear"};

/// All the others, apart from the file's own functions.
const OnnxOperators& onnx_operators();

/// A layer has the name of its output, which is what other runtimes let one record.
const std::string& layer_name(const OnnxNode& node);

}  // namespace refcnn

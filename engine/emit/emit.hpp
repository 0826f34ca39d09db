// A graph as C99 that needs only libm.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn {

struct EmitOptions {
  /// Starts the names of the files, the function and the macros.
  std::string name = "net";
  /// Float32 or float64.
  DType dtype = DType::kFloat32;
  /// Where set, a self-test is written too, with the outputs that this gives as its known answer.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> reference;
};

struct EmittedFile {
  std::string name, text;
};

struct EmittedC {
  std::vector<EmittedFile> files;
  int64_t constant_bytes;
  int64_t workspace_bytes;
  /// An estimate for a 32-bit processor and an optimizing compiler.
  int64_t stack_bytes;
  std::string peak_layer;
};

EmittedC emit_c(const Graph& graph, const EmitOptions& options = {});

}  // namespace refcnn

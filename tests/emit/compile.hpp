// Emitting a graph into a folder, and running commands there.
#pragma once

#include "emit/emit.hpp"
#include "reference/reference.hpp"
#include "support/support.hpp"

namespace refcnn::test {

inline const std::string kCompile = "cc -std=c99 -pedantic -Wall -Wextra -Werror ";

inline EmittedC write(const TemporaryFolder& folder, const Graph& graph, EmitOptions options) {
  options.reference = [&](const std::vector<Tensor>& inputs) {
    return run_reference(graph, inputs);
  };
  EmittedC emitted = emit_c(graph, options);
  for (const EmittedFile& file : emitted.files) folder.write(file.name, file.text);
  return emitted;
}

/// What the command printed, with "[failed]" after it if it did.
inline std::string output_of(const TemporaryFolder& folder, const std::string& command) {
  const bool failed = run_shell(folder.path(), "(" + command + ") >log 2>&1") != 0;
  return read_file(folder / "log") + (failed ? "[failed]" : "");
}

}  // namespace refcnn::test

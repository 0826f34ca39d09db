// Comparing each traced layer with what the model gives there.
#pragma once

#include "refcnn/report.hpp"
#include "verify/search.hpp"

namespace refcnn::verify {

/// What each traced layer is computed from.
enum class Start { kPortsOwnValues, kInputs };

struct JudgeOptions {
  /// Without it, a wrong layer's errors are only described.
  std::optional<SearchOptions> search;
  NumberFormat format;
  Start start = Start::kPortsOwnValues;
};

/// Adds the layers, the findings and the notes. True where the port passes only because its
/// weights were printed with few digits.
bool judge_layers(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                  const JudgeOptions& options, Report& report);

}  // namespace refcnn::verify

// Finding the layer that each of a trace's tensors holds, and the port's number format.
#pragma once

#include "refcnn/report.hpp"
#include "verify/likeness.hpp"
#include "verify/number_format.hpp"

namespace refcnn::verify {

/// What the user says about one of the trace's names.
struct StatedMatch {
  std::string layer;
  std::optional<Scaling> scaling;
};

using StatedMatches = std::map<std::string, StatedMatch>;

struct MatchedTrace {
  /// Under the layers' names, and as real numbers where the layers hold those. A tensor that
  /// matched no layer keeps its own name.
  Checkpoint tensors;
  NumberFormat format;
  /// Those that did not match by name.
  std::vector<Match> matches;
  /// Outputs for which the trace has two tensors, and only one of them right.
  std::vector<MissingOutput> doubts;
};

/// By what is stated, then by name, and then by size, values and order.
MatchedTrace match_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& trace,
                         const StatedMatches& stated, std::vector<std::string>& notes);

}  // namespace refcnn::verify

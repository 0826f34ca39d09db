// Judging a port's trace layer by layer, each on the port's own inputs.
#pragma once

#include "refcnn/report.hpp"
#include "verify/matching.hpp"
#include "verify/search.hpp"
#include "verify/trace.hpp"

namespace refcnn::verify {

/// `inputs` may lack those that the trace holds. Throws where nothing can be compared.
Report verify_layers(const Graph& graph, const GivenInputs& inputs, const Checkpoint& trace,
                     const SearchOptions& search = {}, const StatedMatches& stated = {});

/// Adds the verdict on the outputs that refcnn's own fast back end gave for these inputs.
void verify_fast_path(const Graph& graph, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& outputs, Report& report);

}  // namespace refcnn::verify

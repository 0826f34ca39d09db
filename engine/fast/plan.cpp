#include "fast/plan.hpp"

#include <algorithm>
#include <chrono>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "fast/lower.hpp"
#include "graph/batch.hpp"
#include "passes/simplify.hpp"

namespace refcnn {
namespace {

const fast::Kernels& kernels_for(const std::string& isa) {
  for (const fast::Kernels& kernels : fast::supported_kernels()) {
    if (isa.empty() || isa == kernels.isa) return kernels;
  }
  fail("the instruction set '{}' is not among this machine's: {}", isa, listed(instruction_sets()));
}

/// The graph for one sample, where the samples are independent images. Running them one by one
/// keeps the values in the cache, but reads the weights again for each sample.
std::optional<Graph> for_one_sample(const Graph& graph) {
  if (graph.inputs.empty()) return std::nullopt;
  const Shape& first = graph.nodes[graph.inputs[0]].shape;
  if (first.size() < 3 || first[0] == 1) return std::nullopt;
  try {
    return with_batch(graph, 1);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Plan::Plan(const Graph& graph, const PlanOptions& options) {
  const std::optional<Graph> sample = options.whole_batch ? std::nullopt : for_one_sample(graph);
  fast::Program program =
      fast::lower_graph(simplify(sample ? *sample : graph), kernels_for(options.isa), options);
  if (sample) program.samples = graph.nodes[graph.inputs[0]].shape[0];
  program_ = std::make_shared<const fast::Program>(std::move(program));
}

std::string Plan::isa() const { return program_->kernels->isa; }

std::vector<StepInfo> Plan::steps() const {
  std::vector<StepInfo> steps;
  for (const fast::Step& step : program_->steps) {
    steps.push_back({step.layer, step.cost.kernel, step.cost.flops * program_->samples});
  }
  return steps;
}

size_t Plan::arena_bytes() const { return program_->arena_bytes; }

size_t Plan::own_weight_bytes() const { return program_->stores.front()->bytes_in_use(); }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const fast::Kernels& kernels : fast::supported_kernels()) names.push_back(kernels.isa);
  return names;
}

double measure_fma_limit(const std::string& isa) {
  using Clock = std::chrono::steady_clock;
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const Clock::time_point start = Clock::now();
    const double flops = kernels_for(isa).fma_loop(1'000'000);
    best = std::max(best,
                    flops / std::chrono::duration<double, std::nano>(Clock::now() - start).count());
  }
  return best;
}

}  // namespace refcnn

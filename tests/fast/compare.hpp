// Running a graph on the fast back end, and judging it by the reference.
#pragma once

#include <algorithm>

#include "core/bytes.hpp"
#include "fast/plan.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"

namespace refcnn::test {

inline std::vector<Tensor> run_fast(const Graph& graph, const Plan& plan,
                                    const std::vector<Tensor>& inputs, int threads = 1) {
  std::vector<const void*> in;
  for (const Tensor& input : inputs) in.push_back(input.bytes().data());
  std::vector<std::vector<std::byte>> buffers;
  std::vector<void*> out;
  for (const GraphOutput& output : graph.outputs) {
    const Node& node = graph.nodes[output.node];
    out.push_back(
        buffers.emplace_back(element_count(node.shape) * dtype_size(node.element.dtype)).data());
  }
  Executor executor(plan, threads, Executor::Sharing::kEveryStep);
  // The second run finds the arena full of the first one's values.
  executor.run(in, out);
  executor.run(in, out);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Node& node = graph.nodes[graph.outputs[i].node];
    outputs.emplace_back(node.element.dtype, node.shape, own_bytes(std::move(buffers[i])));
  }
  return outputs;
}

/// On every instruction set: near the reference, and the same bits on one thread and on several.
inline void check_against_reference(const Graph& graph, unsigned seed, PlanOptions options = {}) {
  const std::vector<Tensor> inputs = random_inputs(graph, seed);
  const std::vector<Tensor> expected = run_reference(graph, inputs);
  INFO("seed ", seed, ": ", describe(graph));
  for (const std::string& isa : instruction_sets()) {
    INFO(isa);
    options.isa = isa;
    const Plan plan(graph, options);
    const std::vector<Tensor> alone = run_fast(graph, plan, inputs);
    const std::vector<Tensor> shared = run_fast(graph, plan, inputs, 2 + int(seed % 2));
    for (size_t i = 0; i < expected.size(); ++i) {
      if (alone[i].dtype() != DType::kFloat32) {
        CHECK(std::ranges::equal(alone[i].bytes(), expected[i].bytes()));
      }
      CHECK(relative_error(alone[i], expected[i]) < 2e-5);
      CHECK(relative_error(shared[i], alone[i]) == 0);
    }
  }
}

inline std::vector<std::string> kernels_of(const Graph& graph, const PlanOptions& options = {}) {
  std::vector<std::string> kernels;
  for (const StepInfo& step : Plan(graph, options).steps()) kernels.push_back(step.kernel);
  return kernels;
}

}  // namespace refcnn::test

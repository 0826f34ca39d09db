// A network at one input size, and running it on tensors.
#pragma once

#include <memory>
#include <mutex>

#include "fast/plan.hpp"
#include "refcnn/model.hpp"

namespace refcnn {

/// What ModelOptions::threads comes to.
int thread_count(int asked);

/// Tensors as the arrays of pointers that an Executor takes, with room for the outputs.
class RunBuffers {
 public:
  RunBuffers(const Graph& graph, const std::vector<Tensor>& given);

  Executor::Inputs inputs() const { return input_pointers_; }
  Executor::Outputs outputs() const { return output_pointers_; }
  /// They share the memory that outputs() points to.
  const std::vector<Tensor>& results() const { return results_; }

 private:
  std::vector<Tensor> aligned_inputs_, results_;
  std::vector<const void*> input_pointers_;
  std::vector<void*> output_pointers_;
};

/// Safe to share between threads.
class SizedModel {
 public:
  SizedModel(Graph graph, const ModelOptions& options,
             std::shared_ptr<PackedWeights> shared_weights = nullptr);

  const Graph& graph() const { return graph_; }
  Backend backend() const { return backend_; }
  int threads() const { return threads_; }
  /// Made at the first call.
  const Plan& plan();

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, Backend backend);
  /// Runs, and adds the inputs and each layer's output to `layers`, in their source's axis order.
  std::vector<Tensor> trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const;

 private:
  Graph graph_;
  Backend backend_;
  int threads_;
  PlanOptions plan_options_;
  std::mutex mutex_;
  std::optional<Plan> plan_;
  std::vector<std::unique_ptr<Executor>> idle_executors_;
};

}  // namespace refcnn

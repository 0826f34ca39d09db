// The fast back end: a graph prepared once, and run on any number of executors.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn {

enum class ConvAlgorithm { kDirect, kWinograd2, kWinograd4, kWinogradFewTiles, kPlanar };

/// Lets the plans of one model, for different input sizes, share their packed weights.
class PackedWeights;
std::shared_ptr<PackedWeights> make_packed_weights();

struct PlanOptions {
  /// One of instruction_sets(); the best where empty.
  std::string isa;
  /// For tests: taken in place of the cheapest one wherever it can compute the layer.
  std::optional<ConvAlgorithm> algorithm;
  /// Runs a batch as one tensor, not sample by sample, so that its layers can be traced.
  bool whole_batch = false;
  /// Null for a plan that shares nothing.
  std::shared_ptr<PackedWeights> shared_weights;
};

struct StepInfo {
  /// The name of the last layer that the step computes.
  std::string name;
  std::string kernel;
  /// As the layers' definitions count them, whatever the kernel saves.
  int64_t flops = 0;
};

namespace fast {
struct Program;
}

/// Packed weights, chosen kernels and the layout of the arena. Immutable.
class Plan {
 public:
  explicit Plan(const Graph& graph, const PlanOptions& options = {});

  std::string isa() const;
  std::vector<StepInfo> steps() const;
  size_t arena_bytes() const;
  /// Of the constants and packed weights that it did not find in another plan.
  size_t own_weight_bytes() const;

 private:
  friend class Executor;
  std::shared_ptr<const fast::Program> program_;
};

/// The arena and the workers that one thread needs to run a plan.
class Executor {
 public:
  /// Tests share every step, so that small shapes reach the code that divides the work.
  enum class Sharing { kWhereItPays, kEveryStep };

  Executor(const Plan& plan, int threads, Sharing sharing = Sharing::kWhereItPays);
  ~Executor();

  using Inputs = std::span<const void* const>;
  using Outputs = std::span<void* const>;
  using StepObserver = std::function<void(const std::string& layer, const Tensor&)>;

  /// Row-major buffers in the graph's own layout and element types. Allocates nothing.
  void run(Inputs inputs, Outputs outputs);
  /// Also adds each step's time to `seconds`, which has one entry for each of Plan::steps().
  void profile(Inputs inputs, Outputs outputs, std::span<double> seconds);
  /// Also shows each step's result.
  void trace(Inputs inputs, Outputs outputs, const StepObserver& observe);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The instruction sets that this build and this machine share, best first.
std::vector<std::string> instruction_sets();

/// What one core reaches in nothing but fused multiply-adds, in GFLOP/s.
double measure_fma_limit(const std::string& isa);

}  // namespace refcnn

// Timing a model on random inputs of its usual size.
#pragma once

#include "refcnn/model.hpp"

namespace refcnn {

struct BenchmarkOptions {
  /// 0 is as many as fit in a second, and at least five.
  int runs = 0;
  /// Also times each step of the fast back end.
  bool profile = false;
};

struct StepTime {
  /// The last layer that the step computes.
  std::string name;
  std::string kernel;
  double ms = 0;
  double gflops = 0;
};

struct Benchmark {
  double median_ms = 0;
  double min_ms = 0;
  std::int64_t runs = 0;
  /// Packing the weights and starting the threads.
  double setup_ms = 0;
  double first_ms = 0;
  /// The instruction set, or "reference".
  std::string isa;
  int threads = 1;
  /// Of the whole process, where the system tells.
  std::optional<double> peak_memory_mb;
  /// These two are filled by a profile. The limit is what the threads reach in nothing but fused
  /// multiply-adds.
  std::vector<StepTime> steps;
  double fma_limit_gflops = 0;
};

REFCNN_API Benchmark benchmark(const Model& model, const BenchmarkOptions& options = {});

}  // namespace refcnn

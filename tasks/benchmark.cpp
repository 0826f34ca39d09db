#include "refcnn/benchmark.hpp"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <random>

#include "api/loaded_model.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"

namespace refcnn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kFewestRuns = 5;
constexpr double kUsualMs = 1000;
/// A profile keeps every step's time from every run.
constexpr size_t kMostProfiledRuns = 500;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Where the system tells. Unlike getrusage(), this leaves out the process that started us.
std::optional<double> peak_memory_mb() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (double kilobytes = 0; word == "VmHWM:" && status >> kilobytes) return kilobytes * 1024e-6;
  }
  return std::nullopt;
}

/// From -1 to 1; or 0 and 1, which every integer type holds.
std::vector<Tensor> benchmark_inputs(const Graph& graph) {
  std::minstd_rand random;
  std::vector<Tensor> inputs;
  for (const NodeId id : graph.inputs) {
    const Node& node = graph.nodes[id];
    const bool real = node.element.is_real() || node.element.quantization;
    std::vector<float> values(element_count(node.shape));
    for (float& value : values) value = real ? float(random()) * 0x1p-30F - 1 : float(random() % 2);
    inputs.emplace_back(node.shape, std::move(values));
  }
  return inputs;
}

std::vector<StepTime> step_times(const Plan& plan, Executor& executor, const RunBuffers& buffers,
                                 size_t runs) {
  const std::vector<StepInfo> steps = plan.steps();
  std::vector<std::vector<double>> samples(steps.size());
  for (size_t run = 0; run < runs; ++run) {
    std::vector<double> seconds(steps.size());
    executor.profile(buffers.inputs(), buffers.outputs(), seconds);
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(seconds[i] * 1e3);
  }
  std::vector<StepTime> times;
  for (size_t i = 0; i < steps.size(); ++i) {
    const double ms = median(samples[i]);
    times.push_back(
        {steps[i].name, steps[i].kernel, ms, double(steps[i].flops) / std::max(ms, 1e-6) / 1e6});
  }
  return times;
}

}  // namespace

Benchmark benchmark(const Model& model, const BenchmarkOptions& options) {
  if (options.runs < 0) fail("{} is {}, but cannot be negative", option::kRuns, options.runs);
  const Clock::time_point called = Clock::now();
  const std::shared_ptr<SizedModel> sized = state_of(model).sized();
  std::optional<Executor> executor;
  if (sized->backend() == Backend::kFast) executor.emplace(sized->plan(), sized->threads());
  if (options.profile && !executor) {
    fail("{} shows the steps of the fast back end only", option::kProfile);
  }
  Benchmark result{.setup_ms = ms_since(called),
                   .isa = executor ? sized->plan().isa() : "reference",
                   .threads = executor ? sized->threads() : 1};

  const std::vector<Tensor> inputs = benchmark_inputs(sized->graph());
  const RunBuffers buffers(sized->graph(), inputs);
  const auto timed_run = [&] {
    const Clock::time_point start = Clock::now();
    if (executor) {
      executor->run(buffers.inputs(), buffers.outputs());
    } else {
      sized->run(inputs, Backend::kReference);
    }
    return ms_since(start);
  };
  result.first_ms = timed_run();
  std::vector<double> times;
  const Clock::time_point started = Clock::now();
  while (options.runs > 0 ? std::ssize(times) < options.runs
                          : times.size() < kFewestRuns || ms_since(started) < kUsualMs) {
    times.push_back(timed_run());
  }
  result.median_ms = median(times);
  result.min_ms = std::ranges::min(times);
  result.runs = std::ssize(times);
  result.peak_memory_mb = peak_memory_mb();
  if (options.profile) {
    result.steps =
        step_times(sized->plan(), *executor, buffers, std::min(times.size(), kMostProfiledRuns));
    result.fma_limit_gflops = measure_fma_limit(result.isa) * result.threads;
  }
  return result;
}

}  // namespace refcnn

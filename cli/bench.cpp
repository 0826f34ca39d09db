#include <algorithm>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "console.hpp"
#include "core/fail.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

using Clock = std::chrono::steady_clock;

struct BenchFlags : ModelFlags {
  std::string model;
  int runs = 0;
  bool profile = false, json = false;
};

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

/// Random inputs, and room for the outputs.
struct Buffers {
  std::vector<Tensor> tensors;
  std::vector<std::vector<float>> results;
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

  explicit Buffers(const Graph& graph) {
    std::minstd_rand random;
    for (const NodeId id : graph.inputs) {
      std::vector<float> values(element_count(graph.nodes[id].shape));
      for (float& value : values) value = float(random()) * 0x1p-30F - 1;
      const Tensor& tensor = tensors.emplace_back(graph.nodes[id].shape, std::move(values));
      inputs.push_back(tensor.values<float>().data());
    }
    for (const GraphOutput& output : graph.outputs) {
      outputs.push_back(results.emplace_back(element_count(graph.nodes[output.node].shape)).data());
    }
  }
};

Json profile(const Plan& plan, Executor& executor, const Buffers& buffers, size_t runs) {
  const std::vector<StepInfo> steps = plan.steps();
  std::vector<std::vector<double>> samples(steps.size());
  for (size_t run = 0; run < runs; ++run) {
    std::vector<double> seconds(steps.size());
    executor.profile(buffers.inputs, buffers.outputs, seconds);
    for (size_t i = 0; i < steps.size(); ++i) samples[i].push_back(seconds[i] * 1e3);
  }
  Json json = Json::array();
  for (size_t i = 0; i < steps.size(); ++i) {
    const double ms = median(samples[i]);
    json.push_back({{"name", steps[i].name},
                    {"kernel", steps[i].kernel},
                    {"ms", ms},
                    {"gflops", double(steps[i].flops) / std::max(ms, 1e-6) / 1e6}});
  }
  return json;
}

std::string report_text(const Json& report) {
  const auto number = [&](const char* key) { return report[key].get<double>(); };
  std::string text;
  if (report.contains("steps")) {
    const double limit = number("fma_limit_gflops");
    std::vector<Row> rows = {{"step", "kernel", "ms", "GFLOP/s", "of limit"}};
    for (const Json& step : report["steps"]) {
      const double gflops = step["gflops"];
      rows.push_back({step["name"], step["kernel"], fmt::format("{:.4f}", step["ms"].get<double>()),
                      gflops > 0 ? fmt::format("{:.1f}", gflops) : "",
                      gflops > 0 ? fmt::format("{:.0f}%", 100 * gflops / limit) : ""});
    }
    text =
        table_text(rows, "llrrr") +
        fmt::format("FMA limit {:.0f} GFLOP/s. Winograd passes it by multiplying less.\n", limit);
  }
  return text + fmt::format(
                    "median {:.3f} ms, best {:.3f} ms in {} runs ({}, threads: {})\n"
                    "load {:.1f} ms, first run {:.1f} ms\n",
                    number("median_ms"), number("min_ms"), number("runs"),
                    report["isa"].get<std::string>(), number("threads"), number("load_ms"),
                    number("first_ms"));
}

ExitStatus bench(const BenchFlags& flags) {
  if (flags.runs < 0) fail("--runs is {}, but cannot be negative", flags.runs);
  const Clock::time_point opened = Clock::now();
  const std::unique_ptr<LoadedModel> model = flags.open(flags.model);
  const std::shared_ptr<SizedModel> sized = model->sized();
  std::optional<Executor> executor;
  if (sized->backend() == Backend::kFast) executor.emplace(sized->plan(), sized->threads());
  if (flags.profile && !executor) fail("--profile shows the steps of the fast back end only");
  const double load_ms = ms_since(opened);

  const Buffers buffers(sized->graph());
  const auto timed_run = [&] {
    const Clock::time_point start = Clock::now();
    if (executor) {
      executor->run(buffers.inputs, buffers.outputs);
    } else {
      sized->run(buffers.tensors, Backend::kReference);
    }
    return ms_since(start);
  };
  const double first_ms = timed_run();
  std::vector<double> times;
  const Clock::time_point started = Clock::now();
  while (flags.runs > 0 ? std::ssize(times) < flags.runs
                        : times.size() < 5 || ms_since(started) < 1000) {
    times.push_back(timed_run());
  }

  Json report = {{"median_ms", median(times)},
                 {"min_ms", *std::min_element(times.begin(), times.end())},
                 {"runs", times.size()},
                 {"load_ms", load_ms},
                 {"first_ms", first_ms},
                 {"isa", executor ? sized->plan().isa() : "reference"},
                 {"threads", executor ? sized->threads() : 1}};
  if (const std::optional<double> peak = peak_memory_mb()) report["peak_memory_mb"] = *peak;
  if (flags.profile) {
    report["steps"] =
        profile(sized->plan(), *executor, buffers, std::min<size_t>(times.size(), 500));
    report["fma_limit_gflops"] = measure_fma_limit(sized->plan().isa()) * sized->threads();
  }
  print(flags.json ? json_text(report) : report_text(report));
  return kDone;
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"--runs", &flags->runs, "N", "By default, as many as fit in a second"},
      {"--profile", &flags->profile, "", "Show each step's time, kernel and GFLOP/s"},
      {"--json", &flags->json, "", "Print JSON"}};
  flags->declare_model(arguments);
  flags->declare_running(arguments);
  return {"bench",
          "Time a model on random inputs",
          {"refcnn bench net.onnx --threads 2", "refcnn bench net.pt2 --profile --isa avx2"},
          arguments,
          [flags] { return bench(*flags); }};
}

}  // namespace refcnn::cli

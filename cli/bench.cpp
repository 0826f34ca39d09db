#include <chrono>
#include <nlohmann/json.hpp>

#include "console.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct BenchFlags : ModelFlags {
  std::filesystem::path model;
  TextOptions timing;
  bool json = false;
};

Json timing_json(const Benchmark& timing, double load_ms) {
  Json json = {{"median_ms", timing.median_ms}, {"min_ms", timing.min_ms},
               {"runs", timing.runs},           {"load_ms", load_ms},
               {"first_ms", timing.first_ms},   {"isa", timing.isa},
               {"threads", timing.threads}};
  if (timing.peak_memory_mb) json["peak_memory_mb"] = *timing.peak_memory_mb;
  if (timing.fma_limit_gflops == 0) return json;
  json["steps"] = Json::array();
  for (const StepTime& step : timing.steps) {
    json["steps"].push_back(
        {{"name", step.name}, {"kernel", step.kernel}, {"ms", step.ms}, {"gflops", step.gflops}});
  }
  json["fma_limit_gflops"] = timing.fma_limit_gflops;
  return json;
}

std::string timing_text(const Benchmark& timing, double load_ms) {
  std::string text;
  if (const double limit = timing.fma_limit_gflops; limit > 0) {
    std::vector<Row> rows = {{"step", "kernel", "ms", "GFLOP/s", "of limit"}};
    for (const auto& [name, kernel, ms, gflops] : timing.steps) {
      rows.push_back({name, kernel, fmt::format("{:.4f}", ms),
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
                    timing.median_ms, timing.min_ms, timing.runs, timing.isa, timing.threads,
                    load_ms, timing.first_ms);
}

ExitStatus bench(const BenchFlags& flags) {
  const auto options = parsed<BenchmarkOptions>(flags.timing);
  const auto start = std::chrono::steady_clock::now();
  const Model model = flags.open(flags.model);
  const std::chrono::duration<double, std::milli> opening =
      std::chrono::steady_clock::now() - start;
  const Benchmark timing = benchmark(model, options);
  const double load_ms = opening.count() + timing.setup_ms;
  print(flags.json ? json_text(timing_json(timing, load_ms)) : timing_text(timing, load_ms));
  return kDone;
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"--runs", Passed{&flags->timing}, "N", "By default, as many as fit in a second"},
      {"--profile", Passed{&flags->timing, Passed::kSwitch}, "",
       "Show each step's time, kernel and GFLOP/s"},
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

#include "refcnn/quantize.hpp"

#include <algorithm>

#include "console.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct QuantizeFlags : ModelFlags {
  std::filesystem::path model, output;
  Paths inputs;
  TextOptions quantizing;
  bool json = false;
};

std::string ratios_text(std::span<const SignalToNoise> ratios) {
  std::vector<Row> rows;
  for (const auto& [name, decibels] : ratios)
    rows.push_back({name, fmt::format("{:.1f} dB", decibels)});
  return table_text(rows, "lr");
}

std::string quantized_text(const QuantizeReport& report) {
  constexpr size_t kWorst = 5;
  std::string text = fmt::format(
      "wrote {}, calibrated on {} samples\nsignal to noise of the outputs\n{}and of the worst "
      "layers\n{}",
      printable(path_text(report.files[0])), with_separators(report.samples),
      ratios_text(report.outputs),
      ratios_text(std::span(report.layers).first(std::min(kWorst, report.layers.size()))));
  if (report.float_layers.empty()) return text;
  return text + "in float: " + printable(listed(report.float_layers)) + "\n";
}

ExitStatus quantize_model(const QuantizeFlags& flags) {
  if (flags.output.empty()) fail("give -o OUT.safetensors, the file for the quantized model");
  require_outputs({flags.output}, {flags.model});
  auto options = parsed<QuantizeOptions>(flags.quantizing);
  std::optional<Progress> bar;
  options.progress = [&](std::string_view stage, size_t done, size_t total) {
    if (done == 1) bar.emplace(total, std::string(stage));
    if (bar) bar->advance();
  };
  const QuantizeReport report = quantize(
      flags.open(flags.model), {flags.inputs.begin(), flags.inputs.end()}, flags.output, options);
  bar.reset();
  print(flags.json ? quantize_report_json(report) : quantized_text(report));
  for (const std::string& text : report.notes) note(text);
  if (!report.keep_float.empty()) {
    std::string advice = "the costliest layers, worst first:";
    for (const std::string& name : report.keep_float)
      advice += " --keep-float " + shell_quoted(name);
    note(advice);
  }
  return kDone;
}

}  // namespace

Command quantize_command() {
  const auto flags = std::make_shared<QuantizeFlags>();
  const Passed on{&flags->quantizing, Passed::kSwitch},
      repeated{&flags->quantizing, Passed::kRepeated};
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "Any float model"},
      {"INPUT", &flags->inputs, "",
       "Pictures, folders of them, or tensors of samples along the first axis"},
      {"-o,--output", &flags->output, "OUT.safetensors", "The int8 model"},
      {"--integer-io", on, "", "Make the inputs and outputs int8 too"},
      {"--keep-float", repeated, "GLOB", "Leave the layers that match in float; may be repeated"},
      {"--json", &flags->json, "", "Print JSON"}};
  flags->declare_labels(arguments);
  flags->declare_layers(arguments);
  flags->declare_task(arguments);
  flags->declare_model(arguments);
  flags->declare_threads(arguments);
  flags->declare_picture(arguments);
  return {"quantize",
          "Make an int8 model of a float one",
          {"refcnn quantize net.onnx photos/ -o small.safetensors",
           "refcnn quantize net.pt2 samples.npy -o small.safetensors --integer-io --keep-float "
           "'stem.*'"},
          arguments,
          [flags] { return quantize_model(*flags); }};
}

}  // namespace refcnn::cli

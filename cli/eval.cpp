#include "console.hpp"
#include "core/options.hpp"
#include "loaders/file_writer.hpp"
#include "model_flags.hpp"
#include "refcnn/evaluate.hpp"

namespace refcnn::cli {
namespace {

struct EvalFlags : ModelFlags {
  std::filesystem::path model, data, truth, against, report;
  bool json = false;
};

/// It takes the flags for pictures and for running. Those that say how to find a network in a file
/// are the first model's, unless this file needs them too.
Model other_model(const EvalFlags& flags) {
  const ModelOptions given = flags.options();
  ModelOptions shared{.image = given.image, .backend = given.backend, .isa = given.isa};
  // A conversion keeps the layers' names, and also the argmax that they are chosen to avoid.
  shared.layers = given.layers;
  while (true) {
    try {
      return Model(flags.against, shared);
    } catch (const Error&) {
      if (shared.layers.empty()) return Model(flags.against, given);
      shared.layers.clear();
    }
  }
}

ExitStatus evaluate_model(const EvalFlags& flags) {
  const Model model = flags.open(flags.model);
  EvaluateOptions options;
  Paths read = model.files();
  read.insert(read.end(), {flags.data, flags.truth});
  if (!flags.against.empty()) {
    options.against = other_model(flags);
    note_how_it_was_opened(*options.against, path_text(flags.against) + ": ");
    read.insert(read.end(), options.against->files().begin(), options.against->files().end());
  }
  if (!flags.report.empty()) {
    // Under any other name it could replace one of the samples.
    if (!extension_of(flags.report).starts_with(".htm")) fail("--report must name an .html file");
    require_outputs({flags.report}, read);
  }
  std::optional<Progress> bar;
  options.progress = [&](size_t done, size_t total) {
    if (!bar) bar.emplace(total);
    bar->advance_to(done);
  };
  const Evaluation result =
      respelled(evaluate(model, {flags.data, flags.truth}, options), FrontEnd::kCommand);
  bar.reset();
  for (const std::string& text : result.notes) note(text);
  for (const Error& failure : result.failures) report_error(failure.what());
  print(flags.json ? evaluation_json(result) : evaluation_text(result));
  if (!flags.report.empty()) write_file(flags.report, evaluation_html(result));
  return result.failures.empty() ? kDone : kBadInput;
}

}  // namespace

Command eval_command() {
  const auto flags = std::make_shared<EvalFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "Any classifier"},
      {"DATA", &flags->data, "",
       "A folder with a subfolder for each class; or, with --truth, a folder or a tensor file"},
      {"--truth", &flags->truth, "FILE", "A CSV table of file and class, or a tensor of classes"},
      {"--against", &flags->against, "MODEL", "A second model to compare with"},
      {"--report", &flags->report, "FILE.html", "The confusion matrix and the worst mistakes"},
      {"--json", &flags->json, "", "Print JSON"}};
  flags->declare_labels(arguments);
  flags->declare_layers(arguments);
  flags->declare_model(arguments);
  flags->declare_running(arguments);
  flags->declare_picture(arguments);
  return {"eval",
          "Measure a classifier's accuracy on labelled data",
          {"refcnn eval net.safetensors test/ --threads 0 --report eval.html",
           "refcnn eval small.safetensors photos/ --truth truth.csv --against net.onnx",
           "refcnn eval net.pt2 samples.npy --truth classes.npy --json"},
          arguments,
          [flags] { return evaluate_model(*flags); }};
}

}  // namespace refcnn::cli

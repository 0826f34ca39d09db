#include "refcnn/verify.hpp"

#include "console.hpp"
#include "core/options.hpp"
#include "loaders/file_writer.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct VerifyFlags : ModelFlags {
  std::filesystem::path model, map, report;
  Paths traces, inputs;
  bool json = false, partial = false;
};

Paths files_verified(const Model& model, const VerifyFlags& flags) {
  Paths files = model.files();
  files.insert(files.end(), flags.inputs.begin(), flags.inputs.end());
  if (!flags.map.empty()) files.push_back(flags.map);
  for (const std::filesystem::path& trace : flags.traces) {
    files.push_back(trace);
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(trace, error)) {
      if (extension_of(entry) != ".html") files.push_back(entry);
    }
  }
  return files;
}

ExitStatus verify_port(const VerifyFlags& flags) {
  const Model model = flags.open(flags.model);
  if (!flags.report.empty()) require_outputs({flags.report}, files_verified(model, flags));
  VerifyOptions options{.partial = flags.partial, .map = flags.map};
  // A run has one file for each of the model's inputs, or one file that holds them all.
  const size_t count = flags.inputs.size(), wanted = model.inputs().size();
  const size_t in_a_run = count == flags.traces.size() ? 1 : count % wanted == 0 ? wanted : count;
  for (auto first = flags.inputs.begin(); first != flags.inputs.end();
       first += std::ptrdiff_t(in_a_run)) {
    std::vector<std::string> notes;
    const std::vector<InputData> inputs =
        load_inputs(model, {first, first + std::ptrdiff_t(in_a_run)}, &notes);
    for (const std::string& text : notes) note(text);
    // A picture that does not fit is this file's fault, and not the trace's.
    in_file(path_text(*first), [&] { return fit_inputs(model, inputs); });
    options.inputs.insert(options.inputs.end(), inputs.begin(), inputs.end());
  }
  const Report report =
      respelled(verify_traces(model, {flags.traces.begin(), flags.traces.end()}, options),
                FrontEnd::kCommand);
  for (const std::string& text : report.notes) note(text);
  print(flags.json ? report_json(report) : report_text(report));
  if (!flags.report.empty()) write_file(flags.report, report_html(report));
  if (report.ok()) return kDone;
  return report.findings.empty() ? kIncomplete : kMismatch;
}

}  // namespace

Command verify_command() {
  const auto flags = std::make_shared<VerifyFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"TRACE", &flags->traces, "",
       "Layer outputs: a tensor file, a folder of NAME.npy, .txt or .bin, a log, or another "
       "export"},
      {"--input", &flags->inputs, "FILE", "The picture or tensor that the port was run on"},
      {"--map", &flags->map, "FILE.json", "Which layer each of the trace's names is"},
      {"--partial", &flags->partial, "", "Pass a port that is right as far as it is traced"},
      {"--json", &flags->json, "", "Print JSON"},
      {"--report", &flags->report, "FILE.html",
       "Write a page with a chart and maps of the errors"}};
  flags->declare_model(arguments);
  flags->declare_running(arguments);
  flags->declare_picture(arguments);
  return {"verify",
          "Say which layer of a port is wrong, and why",
          {"refcnn verify resnet18.a1_in1k/ trace/ --input cat.png",
           "refcnn verify net.pt2 layers.npz --report report.html",
           "refcnn verify model.pth output.txt --graph model.json --input shoe.png --json"},
          arguments,
          [flags] { return verify_port(*flags); }};
}

}  // namespace refcnn::cli

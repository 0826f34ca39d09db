#include "api/verify.hpp"

#include "console.hpp"
#include "core/fail.hpp"
#include "loaders/file_writer.hpp"
#include "loaders/pictures.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct VerifyFlags : ModelFlags {
  std::string model, trace, report;
  std::vector<std::string> inputs;
  bool json = false;
};

VerifyInput input_of(const LoadedModel& model, const VerifyFlags& flags) {
  if (flags.inputs.empty()) return {};
  const std::string& first = flags.inputs[0];
  // A pipe can be read only once.
  if (flags.inputs.size() > 1 || !std::filesystem::is_regular_file(first) ||
      !is_picture(read_file(first))) {
    return {.tensors = read_inputs(model, flags.inputs, flags)};
  }
  Image picture = load_image(first, flags.picture_options());
  in_file(first, [&] { return model.prepare(picture.view()); });
  return {.picture = std::move(picture)};
}

ExitStatus verify_port(const VerifyFlags& flags) {
  const std::unique_ptr<LoadedModel> model = flags.open(flags.model);
  const verify::Report report =
      verify_trace(*model, std::filesystem::path(flags.trace), input_of(*model, flags));
  for (const std::string& text : report.notes) note(text);
  print(flags.json ? verify::report_json(report) : verify::report_text(report));
  if (!flags.report.empty()) write_file(flags.report, verify::report_html(report));
  return report.ok() ? kDone : kMismatch;
}

}  // namespace

Command verify_command() {
  const auto flags = std::make_shared<VerifyFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"TRACE", &flags->trace, "",
       "Layer outputs by name: a tensor file, or a folder of NAME.npy, .txt or .bin"},
      {"--input", &flags->inputs, "FILE", "The picture or tensor that the port was run on"},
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

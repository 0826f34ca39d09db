#include "console.hpp"
#include "loaders/file_writer.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct ConvertFlags : ModelFlags {
  std::filesystem::path file, output;
  TextOptions conversion;
};

ExitStatus convert(const ConvertFlags& flags) {
  require_outputs({flags.output}, {flags.file});
  const Written written = convert_file(flags.file, flags.output,
                                       parsed<ConvertOptions>(flags.conversion), flags.options());
  for (const std::string& text : written.notes) note(text);
  for (const std::filesystem::path& path : written.files) {
    if (path != flags.output) note("also wrote " + path_text(path));
  }
  if (!written.load.raw) return kDone;
  const std::string read_back = fmt::format("--raw {} --layout {}", dtype_name(*written.load.raw),
                                            shell_quoted(layout_text(written.load.layout)));
  // The numbers themselves may be going to standard output.
  names_standard_output(flags.output) ? note("read it with " + read_back) : print(read_back + "\n");
  return kDone;
}

}  // namespace

Command convert_command() {
  const auto flags = std::make_shared<ConvertFlags>();
  const Passed value{&flags->conversion}, repeated{&flags->conversion, Passed::kRepeated};
  const Passed on{&flags->conversion, Passed::kSwitch};
  std::vector<Argument> arguments = {
      {"FILE", &flags->file, "", "Any checkpoint or model"},
      {"OUT", &flags->output, "", ".npy, .npz, .safetensors, .pth, .bin (bare), .txt, .json or .h"},
      {"--dtype", value, "", "Cast the tensors", {"float64", "float32", "float16"}},
      {"--to",
       value,
       "",
       "The format of OUT, in place of its extension",
       {"npy", "npz", "safetensors", "pytorch", "raw", "tensor-map", "text", "c-header"}},
      {"--kernel-order", value, "", "Reorder the kernels of convolutions", {"hwio", "ohwi"}},
      {"--fold", on, "", "Fold each batch norm into the layer before it"},
      {"--only", repeated, "GLOB", "Keep the tensors whose names match; may be repeated"}};
  flags->declare_labels(arguments);
  flags->declare_layers(arguments);
  flags->declare_task(arguments);
  flags->declare_model(arguments);
  flags->declare_picture(arguments);
  return {"convert",
          "Write a file's tensors, or a whole model, in another format",
          {"refcnn convert net.pt2 net.safetensors --resize 256 --crop 224",
           "refcnn convert checkpoint.pth weights.npz --only 'conv*' --dtype float64",
           "refcnn convert net.pt2 weights.h --fold --kernel-order ohwi"},
          arguments,
          [flags] { return convert(*flags); }};
}

}  // namespace refcnn::cli

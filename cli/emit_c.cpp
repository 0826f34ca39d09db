#include "console.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct EmitFlags : ModelFlags {
  std::filesystem::path model, folder;
  TextOptions source;
};

ExitStatus emit(const EmitFlags& flags) {
  if (flags.folder.empty()) fail("say where the files go, with -o DIR");
  const CSource emitted =
      write_c_source(flags.open(flags.model), flags.folder, parsed<CSourceOptions>(flags.source));
  for (const std::filesystem::path& file : emitted.files) print(printable(path_text(file)) + "\n");
  print(fmt::format(
      "flash: {} bytes of constants, and the code\n"
      "RAM: {} bytes of workspace{}, and your inputs and outputs\n"
      "stack: about {} bytes on a 32-bit processor\n",
      with_separators(emitted.constant_bytes), with_separators(emitted.workspace_bytes),
      emitted.peak_layer.empty() ? "" : " (fullest at " + printable(emitted.peak_layer) + ")",
      with_separators(emitted.stack_bytes)));
  return kDone;
}

}  // namespace

Command emit_c_command() {
  const auto flags = std::make_shared<EmitFlags>();
  const Passed value{&flags->source}, on{&flags->source, Passed::kSwitch};
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"-o,--output", &flags->folder, "DIR", "The folder for the files"},
      {"--name", value, "NAME", "Starts the names of files and functions; net by default"},
      {"--dtype", value, "", "float (the default) or double", {"float32", "float64"}},
      {"--self-test", on, "", "Also write a program that checks a known answer"}};
  flags->declare_model(arguments);
  return {"emit-c",
          "Write a model as C99 that needs only libm",
          {"refcnn emit-c net.pt2 -o generated --name net --self-test"},
          arguments,
          [flags] { return emit(*flags); }};
}

}  // namespace refcnn::cli

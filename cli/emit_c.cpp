#include "console.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "emit/emit.hpp"
#include "loaders/file_writer.hpp"
#include "model_flags.hpp"

namespace refcnn::cli {
namespace {

struct EmitFlags : ModelFlags {
  std::string model, folder, name = "net", dtype = "float32";
  bool self_test = false;
};

ExitStatus emit(const EmitFlags& flags) {
  if (flags.folder.empty()) fail("say where the files go, with -o DIR");
  const std::shared_ptr<SizedModel> model = flags.open(flags.model)->sized();
  EmitOptions options{flags.name, *dtype_from_name(flags.dtype)};
  if (flags.self_test) {
    options.reference = [&](const auto& inputs) { return model->run(inputs, Backend::kReference); };
  }
  const EmittedC emitted = emit_c(model->graph(), options);

  const std::filesystem::path folder = flags.folder;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error("cannot make the folder: " + error.message(), flags.folder);
  for (const EmittedFile& file : emitted.files) {
    write_file(folder / file.name, file.text);
    print(printable(path_text(folder / file.name)) + "\n");
  }
  print(fmt::format(
      "flash: {} bytes of constants, and the code\n"
      "RAM: {} bytes of workspace, and your inputs and outputs\n",
      with_separators(emitted.constant_bytes), with_separators(emitted.workspace_bytes)));
  return kDone;
}

}  // namespace

Command emit_c_command() {
  const auto flags = std::make_shared<EmitFlags>();
  std::vector<Argument> arguments = {
      {"MODEL", &flags->model, "", "A .pt2, ONNX file, description, checkpoint or timm folder"},
      {"-o,--output", &flags->folder, "DIR", "The folder for the files"},
      {"--name", &flags->name, "NAME", "Starts the names of files and functions; net by default"},
      {"--dtype", &flags->dtype, "", "float (the default) or double", {"float32", "float64"}},
      {"--self-test", &flags->self_test, "", "Also write a program that checks a known answer"}};
  flags->declare_model(arguments);
  return {"emit-c",
          "Write a model as C99 that needs only libm",
          {"refcnn emit-c net.pt2 -o generated --name net --self-test"},
          arguments,
          [flags] { return emit(*flags); }};
}

}  // namespace refcnn::cli

#include "api/loaded_model.hpp"
#include "emit/emit.hpp"
#include "loaders/file_writer.hpp"
#include "refcnn/convert.hpp"

namespace refcnn {

CSource write_c_source(const Model& model, const std::filesystem::path& folder,
                       const CSourceOptions& options) {
  const std::shared_ptr<SizedModel> sized = state_of(model).sized();
  EmitOptions emit_options{options.name, options.dtype};
  if (options.self_test) {
    emit_options.reference = [&](const auto& inputs) {
      return sized->run(inputs, Backend::kReference);
    };
  }
  const EmittedC emitted = emit_c(sized->graph(), emit_options);

  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw Error("cannot make the folder: " + error.message(), path_text(folder));
  CSource source{.constant_bytes = emitted.constant_bytes,
                 .workspace_bytes = emitted.workspace_bytes,
                 .stack_bytes = emitted.stack_bytes,
                 .peak_layer = emitted.peak_layer};
  for (const EmittedFile& file : emitted.files) source.files.push_back(folder / file.name);
  require_writable(source.files, model.files());
  FileSet files;
  for (const EmittedFile& file : emitted.files) files.add(folder / file.name).write(file.text);
  files.commit();
  return source;
}

}  // namespace refcnn

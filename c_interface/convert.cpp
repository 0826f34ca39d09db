#include "c_interface/handles.hpp"

using namespace refcnn;
using namespace refcnn::c;

refcnn_status refcnn_convert(const char* path, const char* output, const char* const* options,
                             const char* const* model_options) {
  return guarded([&] {
    set_last_notes(convert_file(path_of(path), path_of(output), options_of<ConvertOptions>(options),
                                options_of<ModelOptions>(model_options))
                       .notes);
  });
}

refcnn_status refcnn_model_emit_c(const refcnn_model* model, const char* folder,
                                  const char* const* options) {
  return guarded([&] {
    write_c_source(required(model, "model")->model, path_of(folder),
                   options_of<CSourceOptions>(options));
  });
}

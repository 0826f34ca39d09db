#include <algorithm>
#include <charconv>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "loaders/file.hpp"
#include "refcnn/model.hpp"
#include "refcnn/refcnn.h"

namespace refcnn {
namespace {

thread_local std::string last_error;

refcnn_status failed(refcnn_status status, const char* message) noexcept {
  try {
    last_error = message;
    return status;
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
    return REFCNN_OUT_OF_MEMORY;
  }
}

template <class Action>
refcnn_status guarded(const Action& action) noexcept {
  try {
    action();
    return REFCNN_OK;
  } catch (const std::bad_alloc&) {
    return failed(REFCNN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return failed(REFCNN_ERROR, error.what());
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

template <class Handle, class Open>
refcnn_status open_handle(Handle** handle, const Open& open) noexcept {
  return guarded([&] {
    *required(handle, "the place for the handle") = nullptr;
    *handle = new Handle(open());
  });
}

std::filesystem::path path_of(const char* text) { return path_from_text(required(text, "path")); }

Bytes copy_of(const void* content, size_t size) {
  const auto* first = static_cast<const std::byte*>(required(content, "content"));
  return own_bytes(std::vector(first, first + size));
}

refcnn_tensor_info info_of(const std::string& name, const Shape& shape) {
  return {name.c_str(), shape.size(), shape.data(), static_cast<size_t>(element_count(shape))};
}

void require_array(std::string_view name, const Shape& shape, const void* values, size_t count) {
  if (count != static_cast<size_t>(element_count(shape))) {
    fail("'{}' is {}, which is {} elements, but the array has {}", name, shape_text(shape),
         element_count(shape), count);
  }
  if (count > 0 && values == nullptr) fail("the array for '{}' is NULL", name);
}

template <class T>
void copy_out(std::string_view name, const Tensor& tensor, T* values, size_t count) {
  require_array(name, tensor.shape(), values, count);
  if (count > 0) convert_elements(tensor.dtype(), tensor.bytes().data(), std::span(values, count));
}

void set_option(ModelOptions& options, std::string_view key, std::string_view value) {
  if (key == "graph") {
    options.graph = path_from_text(value);
  } else if (key == "arch") {
    options.architecture = value;
  } else if (key == "weights-key") {
    options.weights_key = value;
  } else if (key == "input-shape") {
    options.input_shapes.push_back(parse_shape(value));
  } else if (key == "isa") {
    options.isa = value;
  } else if (key == "backend") {
    if (value != "fast" && value != "reference") fail("'{}' is not fast or reference", value);
    options.backend = value == "fast" ? Backend::kFast : Backend::kReference;
  } else if (key == "threads") {
    const char* end = value.data() + value.size();
    const auto parsed = std::from_chars(value.data(), end, options.threads);
    if (parsed.ec != std::errc() || parsed.ptr != end) fail("'{}' is not a count", value);
  } else {
    fail("there is no such option{}",
         suggestion(key,
                    {"graph", "arch", "weights-key", "input-shape", "isa", "backend", "threads"}));
  }
}

ModelOptions options_of(const char* const* list) {
  ModelOptions options;
  for (; list != nullptr && *list != nullptr; list += 2) {
    within(fmt::format("option '{}'", list[0]),
           [&] { set_option(options, list[0], required(list[1], "its value")); });
  }
  return options;
}

/// A model's inputs or outputs, in both languages' forms.
struct Ports {
  explicit Ports(std::vector<TensorInfo> list) : tensors(std::move(list)) {
    for (const TensorInfo& tensor : tensors) infos.push_back(info_of(tensor.name, tensor.shape));
  }
  Ports(const Ports&) = delete;

  const refcnn_tensor_info* at(size_t index) const {
    return index < infos.size() ? &infos[index] : nullptr;
  }

  void require(std::string_view kind, const refcnn_buffer* buffers, size_t count) const {
    if (count != tensors.size()) {
      fail("the model has {} {}, but {} buffers were given", tensors.size(), kind, count);
    }
    required(buffers, kind);
    for (size_t i = 0; i < count; ++i) {
      require_array(tensors[i].name, tensors[i].shape, buffers[i].values, buffers[i].count);
    }
  }

  std::vector<TensorInfo> tensors;
  std::vector<refcnn_tensor_info> infos;
};

const char* text_at(const std::vector<std::string>& texts, size_t index) {
  return index < texts.size() ? texts[index].c_str() : nullptr;
}

ImageView view_of(const refcnn_image& image) {
  constexpr PixelFormat kFormats[] = {PixelFormat::kGray, PixelFormat::kRgb, PixelFormat::kBgr,
                                      PixelFormat::kRgba, PixelFormat::kBgra};
  if (image.format < 0 || image.format >= std::ssize(kFormats)) {
    fail("{} is not a pixel format", image.format);
  }
  return {image.pixels, image.width, image.height, kFormats[image.format], image.row_stride};
}

}  // namespace
}  // namespace refcnn

using namespace refcnn;

struct refcnn_checkpoint {
  explicit refcnn_checkpoint(Checkpoint loaded) : tensors(std::move(loaded)) {
    for (const NamedTensor& entry : tensors) names[&entry.tensor] = &entry.name;
  }

  Checkpoint tensors;
  std::map<const Tensor*, const std::string*> names;
};

struct refcnn_model {
  // The outputs come first, because asking for them explains an input size that is left open.
  explicit refcnn_model(const Model& loaded)
      : model(loaded), outputs(model.outputs()), inputs(model.inputs()) {}

  void prepare(const ImageView& image, float* values, size_t count) const {
    const Tensor prepared = model.prepare(image);
    const TensorInfo& input = inputs.tensors.front();
    if (prepared.shape() != input.shape) {
      fail("the picture comes to {}, but the model was opened for {}; set the input-shape option",
           shape_text(prepared.shape()), shape_text(input.shape));
    }
    copy_out(input.name, prepared, values, count);
  }

  Model model;
  Ports outputs, inputs;
};

const char* refcnn_last_error() { return last_error.c_str(); }

refcnn_status refcnn_checkpoint_open(const char* path, refcnn_checkpoint** checkpoint) {
  return open_handle(checkpoint, [&] { return load_checkpoint(path_of(path)); });
}

refcnn_status refcnn_checkpoint_open_memory(const void* content, size_t size,
                                            refcnn_checkpoint** checkpoint) {
  return open_handle(checkpoint, [&] { return load_checkpoint(copy_of(content, size)); });
}

void refcnn_checkpoint_close(refcnn_checkpoint* checkpoint) { delete checkpoint; }

const char* refcnn_checkpoint_name(const refcnn_checkpoint* checkpoint, size_t index) {
  if (checkpoint == nullptr || index >= checkpoint->tensors.size()) return nullptr;
  return checkpoint->tensors.begin()[static_cast<std::ptrdiff_t>(index)].name.c_str();
}

refcnn_status refcnn_checkpoint_info(const refcnn_checkpoint* checkpoint, const char* name,
                                     refcnn_tensor_info* info) {
  return guarded([&] {
    const Tensor& tensor = required(checkpoint, "checkpoint")->tensors.at(required(name, "name"));
    *required(info, "info") = info_of(*checkpoint->names.at(&tensor), tensor.shape());
  });
}

refcnn_status refcnn_checkpoint_doubles(const refcnn_checkpoint* checkpoint, const char* name,
                                        double* values, size_t count) {
  return guarded([&] {
    const Tensor& tensor = required(checkpoint, "checkpoint")->tensors.at(required(name, "name"));
    copy_out(name, tensor, values, count);
  });
}

refcnn_status refcnn_checkpoint_floats(const refcnn_checkpoint* checkpoint, const char* name,
                                       float* values, size_t count) {
  return guarded([&] {
    const Tensor& tensor = required(checkpoint, "checkpoint")->tensors.at(required(name, "name"));
    copy_out(name, tensor, values, count);
  });
}

refcnn_status refcnn_model_open(const char* path, const char* const* options,
                                refcnn_model** model) {
  return open_handle(model, [&] { return Model(path_of(path), options_of(options)); });
}

refcnn_status refcnn_model_open_memory(const void* content, size_t size, const char* const* options,
                                       refcnn_model** model) {
  return open_handle(model, [&] { return Model(copy_of(content, size), options_of(options)); });
}

void refcnn_model_close(refcnn_model* model) { delete model; }

const refcnn_tensor_info* refcnn_model_input(const refcnn_model* model, size_t index) {
  return model != nullptr ? model->inputs.at(index) : nullptr;
}

const refcnn_tensor_info* refcnn_model_output(const refcnn_model* model, size_t index) {
  return model != nullptr ? model->outputs.at(index) : nullptr;
}

const char* refcnn_model_label(const refcnn_model* model, size_t index) {
  return model != nullptr ? text_at(model->model.labels(), index) : nullptr;
}

const char* refcnn_model_note(const refcnn_model* model, size_t index) {
  return model != nullptr ? text_at(model->model.notes(), index) : nullptr;
}

refcnn_status refcnn_model_prepare(const refcnn_model* model, const refcnn_image* image,
                                   float* input, size_t count) {
  return guarded(
      [&] { required(model, "model")->prepare(view_of(*required(image, "image")), input, count); });
}

refcnn_status refcnn_model_prepare_file(const refcnn_model* model, const char* path, float* input,
                                        size_t count) {
  return guarded(
      [&] { required(model, "model")->prepare(load_image(path_of(path)).view(), input, count); });
}

refcnn_status refcnn_model_run(const refcnn_model* model, const refcnn_buffer* inputs,
                               size_t input_count, const refcnn_buffer* outputs,
                               size_t output_count) {
  return guarded([&] {
    required(model, "model")->inputs.require("inputs", inputs, input_count);
    model->outputs.require("outputs", outputs, output_count);
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < input_count; ++i) {
      tensors.emplace_back(DType::kFloat32, model->inputs.tensors[i].shape,
                           Bytes{std::as_bytes(std::span(inputs[i].values, inputs[i].count))});
    }
    const std::vector<Tensor> results = model->model.run(tensors);
    for (size_t i = 0; i < output_count; ++i) {
      copy_out(model->outputs.tensors[i].name, results[i], outputs[i].values, outputs[i].count);
    }
  });
}

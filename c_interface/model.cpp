#include <algorithm>

#include "c_interface/handles.hpp"
#include "core/options.hpp"
#include "core/shape.hpp"
#include "refcnn/outputs.hpp"

using namespace refcnn;
using namespace refcnn::c;

namespace {

refcnn_element_type type_of(const TensorInfo& info) {
  return {static_cast<refcnn_dtype>(info.dtype), info.scale.value_or(0), info.zero_point};
}

template <class T>
const T* item_at(const std::vector<T>& items, size_t index) {
  return index < items.size() ? &items[index] : nullptr;
}

void prepare_into(const refcnn_model& model, size_t index, const ImageView& image,
                  const refcnn_array& array) {
  const std::vector<TensorInfo>& inputs = model.inputs.tensors;
  if (index >= inputs.size()) {
    fail("the model has {} inputs, so none has the index {}", inputs.size(), index);
  }
  const TensorInfo& input = inputs[index];
  if (input.shape.size() == 4 && input.shape[0] != 1) {
    fail("a picture is one sample, but the model was opened for {}; set the {} option",
         shape_text(input.shape), option::kInputShapes);
  }
  const DType dtype = view_of(array, input.name, input.shape).dtype();
  model.model.prepare(image, {dtype, array.values}, index);
}

std::vector<refcnn_array> arrays_of(const refcnn_buffer* buffers, size_t count) {
  std::vector<refcnn_array> arrays;
  for (size_t i = 0; i < count; ++i) {
    arrays.push_back(
        {REFCNN_FLOAT32, required(buffers, "the list of buffers")[i].values, buffers[i].count});
  }
  return arrays;
}

void run_arrays(const refcnn_model& model, std::span<const refcnn_array> inputs,
                std::span<const refcnn_array> outputs) {
  const std::vector<Tensor> given = model.inputs.views(inputs.data(), inputs.size());
  model.outputs.views(outputs.data(), outputs.size());
  const std::vector<Tensor> results = model.model.run(given);
  for (size_t i = 0; i < outputs.size(); ++i)
    copy_out(results[i], model.outputs.tensors[i], outputs[i]);
}

}  // namespace

ImageView c::pixels_of(const refcnn_image& image) {
  static_assert(REFCNN_YUYV == static_cast<int>(PixelFormat::kYuyv));
  return {image.pixels,     image.width,
          image.height,     static_cast<PixelFormat>(image.format),
          image.row_stride, image.format == REFCNN_NV12 ? image.chroma : nullptr};
}

TensorList::TensorList(std::string_view what, std::vector<TensorInfo> list)
    : kind(what), tensors(std::move(list)) {
  for (const TensorInfo& tensor : tensors) {
    infos.push_back(info_of(tensor.name, tensor.shape));
    types.push_back(type_of(tensor));
  }
}

std::vector<Tensor> TensorList::views(const refcnn_array* arrays, size_t count) const {
  if (count != tensors.size()) {
    fail("the model has {} {}, but {} buffers were given", tensors.size(), kind, count);
  }
  std::vector<Tensor> viewed;
  for (size_t i = 0; i < count; ++i) {
    viewed.push_back(view_of(required(arrays, kind)[i], tensors[i].name, tensors[i].shape));
  }
  return viewed;
}

refcnn_model::refcnn_model(Model loaded)
    : model(std::move(loaded)),
      outputs("outputs", model.outputs()),
      inputs("inputs", model.inputs()),
      notes(respelled(model.notes(), FrontEnd::kC)),
      layer_infos(model.layers()) {
  for (const LayerInfo& layer : layer_infos) {
    layers.push_back({info_of(layer.output.name, layer.output.shape), type_of(layer.output),
                      layer.op.c_str(), layer.parameters, layer.flops});
  }
}

refcnn_status refcnn_model_open(const char* path, const char* const* options,
                                refcnn_model** model) {
  return open_handle(model,
                     [&] { return Model(path_of(path), options_of<ModelOptions>(options)); });
}

refcnn_status refcnn_model_open_memory(const void* content, size_t size, const char* const* options,
                                       refcnn_model** model) {
  return open_handle(
      model, [&] { return Model(copy_of(content, size), options_of<ModelOptions>(options)); });
}

void refcnn_model_close(refcnn_model* model) { delete model; }

const refcnn_tensor_info* refcnn_model_input(const refcnn_model* model, size_t index) {
  return model != nullptr ? item_at(model->inputs.infos, index) : nullptr;
}

const refcnn_tensor_info* refcnn_model_output(const refcnn_model* model, size_t index) {
  return model != nullptr ? item_at(model->outputs.infos, index) : nullptr;
}

const refcnn_element_type* refcnn_model_input_type(const refcnn_model* model, size_t index) {
  return model != nullptr ? item_at(model->inputs.types, index) : nullptr;
}

const refcnn_element_type* refcnn_model_output_type(const refcnn_model* model, size_t index) {
  return model != nullptr ? item_at(model->outputs.types, index) : nullptr;
}

const refcnn_layer* refcnn_model_layer(const refcnn_model* model, size_t index) {
  return model != nullptr ? item_at(model->layers, index) : nullptr;
}

const char* refcnn_model_label(const refcnn_model* model, size_t index) {
  return model != nullptr ? text_at(model->model.labels(), index) : nullptr;
}

const char* refcnn_model_note(const refcnn_model* model, size_t index) {
  return model != nullptr ? text_at(model->notes, index) : nullptr;
}

refcnn_status refcnn_model_prepare_array(const refcnn_model* model, size_t index,
                                         const refcnn_image* image, refcnn_array input) {
  return guarded([&] {
    prepare_into(*required(model, "model"), index, pixels_of(*required(image, "image")), input);
  });
}

refcnn_status refcnn_model_prepare_file_array(const refcnn_model* model, size_t index,
                                              const char* path, refcnn_array input) {
  return guarded([&] {
    const Image image =
        load_image(path_of(path), required(model, "model")->model.options().image_load);
    prepare_into(*model, index, image.view(), input);
  });
}

refcnn_status refcnn_model_prepare(const refcnn_model* model, const refcnn_image* image,
                                   float* input, size_t count) {
  return refcnn_model_prepare_array(model, 0, image, {REFCNN_FLOAT32, input, count});
}

refcnn_status refcnn_model_prepare_file(const refcnn_model* model, const char* path, float* input,
                                        size_t count) {
  return refcnn_model_prepare_file_array(model, 0, path, {REFCNN_FLOAT32, input, count});
}

refcnn_status refcnn_model_run(const refcnn_model* model, const refcnn_buffer* inputs,
                               size_t input_count, const refcnn_buffer* outputs,
                               size_t output_count) {
  return guarded([&] {
    run_arrays(*required(model, "model"), arrays_of(inputs, input_count),
               arrays_of(outputs, output_count));
  });
}

refcnn_status refcnn_model_run_arrays(const refcnn_model* model, const refcnn_array* inputs,
                                      size_t input_count, const refcnn_array* outputs,
                                      size_t output_count) {
  return guarded([&] {
    run_arrays(*required(model, "model"), {required(inputs, "inputs"), input_count},
               {required(outputs, "outputs"), output_count});
  });
}

refcnn_status refcnn_model_trace(const refcnn_model* model, const refcnn_array* inputs,
                                 size_t input_count, refcnn_checkpoint** layers) {
  return open_handle(layers, [&] {
    Checkpoint traced;
    required(model, "model");
    model->model.trace(model->inputs.views(inputs, input_count), traced);
    return traced;
  });
}

refcnn_status refcnn_model_top(const refcnn_model* model, const refcnn_array* outputs,
                               size_t output_count, refcnn_guess* guesses, size_t count) {
  return guarded([&] {
    const std::vector<Tensor> results =
        required(model, "model")->outputs.views(outputs, output_count);
    const int top = static_cast<int>(std::min<size_t>(count, std::numeric_limits<int>::max()));
    const std::vector<OutputSummary> summaries = summarize(model->model, results, {top});
    const auto scores =
        std::ranges::find_if(summaries, [](const auto& output) { return !output.top.empty(); });
    if (scores == summaries.end()) fail("none of the model's outputs has a score for each class");
    if (scores->top[0].size() < count) fail("the model has only {} classes", scores->top[0].size());
    refcnn_guess* next = required(guesses, "guesses");
    for (const std::vector<Guess>& sample : scores->top) {
      for (const Guess& guess : sample) {
        const char* label = guess.label.empty() ? "" : model->model.labels()[guess.index].c_str();
        *next++ = {guess.index, label, guess.score, guess.probability};
      }
    }
  });
}

refcnn_status refcnn_model_save(const refcnn_model* model, const char* path,
                                const char* const* options) {
  return guarded([&] {
    ConvertOptions conversion;
    for_each_option(options, [&](const TextOption& option) {
      if (option.key != "dtype") fail("there is no such option");
      set_option(conversion, option);
    });
    set_last_notes(
        save_model(required(model, "model")->model, path_of(path), conversion.dtype).notes);
  });
}

refcnn_status refcnn_model_benchmark(const refcnn_model* model, const char* const* options,
                                     const refcnn_timing** timing) {
  thread_local Benchmark measured;
  thread_local std::vector<refcnn_step_time> steps;
  thread_local refcnn_timing last;
  return guarded([&] {
    *required(timing, "timing") = nullptr;
    measured = benchmark(required(model, "model")->model, options_of<BenchmarkOptions>(options));
    steps.clear();
    for (const StepTime& step : measured.steps) {
      steps.push_back({step.name.c_str(), step.kernel.c_str(), step.ms, step.gflops});
    }
    last = {measured.median_ms, measured.min_ms, measured.runs, steps.data(), steps.size()};
    *timing = &last;
  });
}

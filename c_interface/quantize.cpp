#include "refcnn/quantize.hpp"

#include <algorithm>
#include <cmath>

#include "c_interface/handles.hpp"
#include "core/shape.hpp"

using namespace refcnn;
using namespace refcnn::c;

namespace {

/// The caller's arrays, with the samples along a new first axis.
std::vector<InputData> stacked_samples(const refcnn_model& model, const refcnn_array* arrays,
                                       size_t count) {
  const std::vector<TensorInfo>& inputs = model.inputs.tensors;
  if (count != inputs.size())
    fail("the model has {} inputs, but {} arrays were given", inputs.size(), count);
  std::vector<InputData> tensors;
  for (size_t i = 0; i < count; ++i) {
    const refcnn_array& array = required(arrays, "samples")[i];
    Shape shape = inputs[i].shape;
    const auto each = static_cast<size_t>(element_count(shape));
    if (array.count % each != 0) {
      fail("input '{}' takes samples of {} elements, but its array has {}", inputs[i].name, each,
           array.count);
    }
    shape.insert(shape.begin(), static_cast<int64_t>(array.count / each));
    tensors.emplace_back(view_of(array, inputs[i].name, shape));
  }
  return tensors;
}

}  // namespace

refcnn_status refcnn_model_quantize(const refcnn_model* model, const refcnn_array* samples,
                                    size_t input_count, const char* path,
                                    const char* const* options, const refcnn_quantized** result) {
  thread_local std::string json;
  thread_local refcnn_quantized last;
  return guarded([&] {
    *required(result, "result") = nullptr;
    required(model, "model");
    QuantizeOptions chosen;
    std::vector<CalibrationData> data;
    for_each_option(options, [&](const TextOption& option) {
      if (option.key != "input") return set_option(chosen, option);
      data.emplace_back(path_of(option.value.c_str()));
    });
    if (input_count > 0) data.emplace_back(stacked_samples(*model, samples, input_count));
    const QuantizeReport report = quantize(model->model, data, path_of(path), chosen);
    set_last_notes(report.notes);
    json = quantize_report_json(report);
    last = {HUGE_VAL, report.poor ? 1 : 0, json.c_str()};
    for (const SignalToNoise& output : report.outputs)
      last.decibels = std::min(last.decibels, output.decibels);
    *result = &last;
  });
}

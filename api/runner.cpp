#include <algorithm>

#include "api/loaded_model.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"

namespace refcnn {

struct Runner::State {
  State(const Model& model, const std::vector<Shape>& input_shapes)
      : sized(state_of(model).sized(input_shapes)),
        graph(sized->graph()),
        output_infos(model.outputs(input_shapes)),
        input_pointers(graph.inputs.size()),
        output_pointers(graph.outputs.size()) {
    if (sized->backend() == Backend::kFast) executor.emplace(sized->plan(), sized->threads());
    float_inputs.reserve(graph.inputs.size());
    float_outputs.reserve(graph.outputs.size());
  }

  /// False, with nothing done, where a buffer would have to be converted.
  bool run_in_place(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
    if (!executor) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].dtype != graph.nodes[graph.inputs[i]].element.dtype) return false;
      input_pointers[i] = inputs[i].values;
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].dtype != output_infos[i].dtype) return false;
      output_pointers[i] = outputs[i].values;
    }
    executor->run(input_pointers, output_pointers);
    return true;
  }

  void run_converted(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = graph.nodes[graph.inputs[i]].shape;
      const size_t size = element_count(shape) * dtype_size(inputs[i].dtype);
      tensors.emplace_back(inputs[i].dtype, shape,
                           Bytes{{static_cast<const std::byte*>(inputs[i].values), size}});
    }
    const std::vector<Tensor> results = sized->run(tensors, sized->backend());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const DType dtype = outputs[i].dtype;
      const Tensor result =
          is_floating(dtype) ? dequantized(results[i], output_infos[i]) : results[i];
      const Tensor converted = within(fmt::format("output '{}'", output_infos[i].name),
                                      [&] { return result.cast(dtype); });
      std::ranges::copy(converted.bytes(), static_cast<std::byte*>(outputs[i].values));
    }
  }

  std::shared_ptr<SizedModel> sized;
  const Graph& graph;
  std::vector<TensorInfo> output_infos;
  /// Empty on the reference back end.
  std::optional<Executor> executor;
  // These are kept from run to run, so that a run allocates nothing.
  std::vector<const void*> input_pointers;
  std::vector<void*> output_pointers;
  std::vector<InputBuffer> float_inputs;
  std::vector<OutputBuffer> float_outputs;
};

Runner::Runner(const Model& model, const std::vector<Shape>& input_shapes)
    : state_(std::make_unique<State>(model, input_shapes)) {}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

void Runner::run(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
  const Graph& graph = state_->graph;
  if (inputs.size() != graph.inputs.size() || outputs.size() != graph.outputs.size()) {
    fail("the model has {} inputs and {} outputs, but {} and {} buffers were given",
         graph.inputs.size(), graph.outputs.size(), inputs.size(), outputs.size());
  }
  if (!state_->run_in_place(inputs, outputs)) state_->run_converted(inputs, outputs);
}

void Runner::run(std::span<const float* const> inputs, std::span<float* const> outputs) {
  state_->float_inputs.assign(inputs.begin(), inputs.end());
  state_->float_outputs.assign(outputs.begin(), outputs.end());
  run(state_->float_inputs, state_->float_outputs);
}

}  // namespace refcnn

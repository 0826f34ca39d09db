#include <algorithm>

#include "api/loaded_model.hpp"
#include "core/fail.hpp"

namespace refcnn {
namespace {

std::shared_ptr<Model::State> checked_state(Network network, const ModelOptions& options) {
  auto state = std::make_shared<Model::State>(std::move(network), options);
  state->check();
  return state;
}

}  // namespace

Model::Model(const std::filesystem::path& path, const ModelOptions& options)
    : state_(checked_state(open_network(path, options), options)) {}

Model::Model(const Bytes& content, const ModelOptions& options)
    : state_(checked_state(open_network(content, options), options)) {}

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs(); }

std::vector<TensorInfo> Model::outputs(const std::vector<Shape>& input_shapes) const {
  const std::shared_ptr<SizedModel> sized = state_->sized(input_shapes);
  std::vector<TensorInfo> outputs;
  for (const GraphOutput& output : sized->graph().outputs) {
    outputs.push_back({output.name, sized->graph().nodes[output.node].shape});
  }
  return outputs;
}

const std::vector<std::string>& Model::labels() const { return state_->network().labels; }

const std::vector<std::string>& Model::notes() const { return state_->network().notes; }

Tensor Model::prepare(const ImageView& image) const { return state_->prepare(image); }

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return state_->run(inputs);
}

struct Runner::State {
  std::shared_ptr<SizedModel> model;
  std::optional<Executor> executor;  // Empty on the reference back end.
};

Runner::Runner(const Model& model, const std::vector<Shape>& input_shapes)
    : state_(std::make_unique<State>()) {
  SizedModel& sized = *(state_->model = model.state_->sized(input_shapes));
  if (sized.backend() == Backend::kFast) state_->executor.emplace(sized.plan(), sized.threads());
}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

void Runner::run(std::span<const float* const> inputs, std::span<float* const> outputs) {
  const Graph& graph = state_->model->graph();
  if (inputs.size() != graph.inputs.size() || outputs.size() != graph.outputs.size()) {
    fail("the model has {} inputs and {} outputs, but {} and {} buffers were given",
         graph.inputs.size(), graph.outputs.size(), inputs.size(), outputs.size());
  }
  if (state_->executor) {
    return state_->executor->run(
        {reinterpret_cast<const void* const*>(inputs.data()), inputs.size()},
        {reinterpret_cast<void* const*>(outputs.data()), outputs.size()});
  }

  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = graph.nodes[graph.inputs[i]].shape;
    tensors.emplace_back(shape, std::vector<float>(inputs[i], inputs[i] + element_count(shape)));
  }
  const std::vector<Tensor> results = state_->model->run(tensors, Backend::kReference);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::vector<float> values = results[i].to_vector<float>();
    std::copy(values.begin(), values.end(), outputs[i]);
  }
}

}  // namespace refcnn

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "loaders/file_log.hpp"

namespace refcnn {

Model::Model(const std::filesystem::path& path, const ModelOptions& options) {
  const FileLog log(options.source_files);
  state_ = std::make_shared<State>(open_network(path, options), options);
  state_->files = log.files();
}

Model::Model(const Bytes& content, const ModelOptions& options) {
  const FileLog log(options.source_files);
  state_ = std::make_shared<State>(open_network(content, options), options);
  state_->files = log.files();
}

Model::State& state_of(const Model& model) { return *model.state_; }

const std::vector<TensorInfo>& Model::inputs() const { return state_->inputs; }

std::vector<TensorInfo> Model::outputs(const std::vector<Shape>& input_shapes) const {
  const std::shared_ptr<SizedModel> sized = state_->sized(input_shapes);
  std::vector<TensorInfo> outputs;
  for (const GraphOutput& output : sized->graph().outputs) {
    const Node& node = sized->graph().nodes[output.node];
    outputs.push_back(tensor_info(output.name, node.shape, node.element));
  }
  return outputs;
}

std::vector<LayerInfo> Model::layers(const std::vector<Shape>& input_shapes) const {
  return layer_infos(state_->sized(input_shapes)->graph());
}

const std::vector<std::string>& Model::labels() const { return state_->network.labels; }

const std::vector<std::string>& Model::notes() const { return state_->notes; }

const std::vector<std::string>& Model::picture_notes() const { return state_->picture_notes; }

const std::vector<std::filesystem::path>& Model::files() const { return state_->files; }

const ModelOptions& Model::options() const { return state_->options; }

Tensor Model::prepare(const ImageView& image, std::size_t input) const {
  const Network& network = state_->network;
  if (input >= network.inputs.size()) {
    fail("the model has {} inputs, so none has the index {}", network.inputs.size(), input);
  }
  const NetworkInput& wanted = network.inputs[input];
  if (wanted.shape.size() != 4) {
    fail("the model's input is {}, which is not a gray or colour picture",
         shape_text(wanted.shape));
  }
  return picture_tensor(image, wanted, state_->channel_axis(input), network.limits);
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return state_->sized_for(inputs)->run(inputs, state_->options.backend);
}

std::vector<Tensor> Model::trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const {
  return state_->sized_for(inputs)->trace(inputs, layers);
}

}  // namespace refcnn

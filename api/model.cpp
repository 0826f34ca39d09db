#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "loaders/file_log.hpp"

namespace refcnn {
namespace {

FramedPicture framed_for(Model::State& state, const ImageView& image, size_t input) {
  const Network& network = state.network;
  if (input >= network.inputs.size()) {
    fail("the model has {} inputs, so none has the index {}", network.inputs.size(), input);
  }
  const NetworkInput& wanted = network.inputs[input];
  return {image, wanted, wanted.shape.size() == 4 ? state.channel_axis(input) : 1, network.limits};
}

}  // namespace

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

int Model::threads() const { return thread_count(options().threads); }

Model Model::on_one_thread() const {
  if (threads() == 1) return *this;
  ModelOptions changed = options();
  changed.threads = 1;
  const auto state = std::make_shared<State>(state_->network, std::move(changed));
  state->files = files();
  return Model(state);
}

const TaskSettings& Model::task() const { return state_->network.task; }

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
  const FramedPicture picture = framed_for(*state_, image, input);
  return picture.tensor(exact_type(state_->network.inputs[input]));
}

Tensor Model::prepare(const ImageView& image, DType dtype, std::size_t input) const {
  return framed_for(*state_, image, input).tensor(dtype);
}

void Model::prepare(const ImageView& image, OutputBuffer buffer, std::size_t input) const {
  const FramedPicture picture = framed_for(*state_, image, input);
  const Shape shape = picture.shape(), &usual = inputs()[input].shape;
  if (!std::equal(shape.begin() + 1, shape.end(), usual.begin() + 1)) {
    fail("the picture comes to {}, but the model was opened for {}; set the {} option",
         shape_text(shape), shape_text(usual), option::kInputShapes);
  }
  if (buffer.values == nullptr) fail("the buffer for the picture is null");
  picture.write(buffer);
}

Tensor picture_for_run(const Model& model, const ImageView& image, size_t input) {
  if (model.options().backend == Backend::kReference) return model.prepare(image, input);
  return model.prepare(image, model.inputs()[input].dtype, input);
}

Tensor Model::operator()(const ImageView& image) const {
  if (inputs().empty()) fail("the model has no input");
  return (*this)(picture_for_run(*this, image, 0));
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs) const {
  return state_->sized_for(inputs)->run(inputs, state_->options.backend);
}

std::vector<Tensor> Model::trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const {
  return state_->sized_for(inputs)->trace(inputs, layers);
}

}  // namespace refcnn

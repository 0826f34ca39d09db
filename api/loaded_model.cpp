#include "api/loaded_model.hpp"

#include <algorithm>

#include "api/picture_input.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "models/nearest_size.hpp"

namespace refcnn {
namespace {

// Each size has its own scratch memory, so a folder of pictures of all sizes must not keep them
// all.
constexpr size_t kCachedSizes = 4;

Network with_labels(Network network, const std::vector<std::string>& labels) {
  if (!labels.empty()) network.labels = labels;
  return network;
}

}  // namespace

bool is_sized(const Shape& shape) { return std::ranges::count(shape, -1) == 0; }

Model::State::State(Network opened, ModelOptions chosen)
    : network(with_labels(std::move(opened), chosen.labels)),
      options(std::move(chosen)),
      notes(network.notes) {
  for (const NetworkInput& input : network.inputs) {
    inputs.push_back(tensor_info(input.name, input.shape, input.element));
  }
  // A wrong weight should show on loading, and not at the first run.
  if (std::ranges::all_of(inputs, is_sized, &TensorInfo::shape)) sized();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const NetworkInput& input = network.inputs[i];
    if (input.shape.size() != 4) continue;
    // Finding the channels' axis may take a graph, so it is left alone where nothing depends on it.
    if (!lacks_picture_settings(input) && std::ranges::count(input.shape, 4) == 0) continue;
    const int64_t channels = input.shape[channel_axis(i)];
    if (channels == 4) options.image_load.alpha = true;
    if (!is_gray_or_colour(channels) || !lacks_picture_settings(input)) continue;
    picture_notes.push_back(picture_settings_note(inputs.size() > 1 ? input.name : ""));
  }
  notes.insert(notes.end(), picture_notes.begin(), picture_notes.end());
}

std::shared_ptr<SizedModel> Model::State::sized(std::vector<Shape> shapes) {
  if (std::ranges::equal(shapes, inputs, {}, {}, &TensorInfo::shape)) shapes.clear();
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(sizes_.begin(), sizes_.end(),
                                  [&](const auto& entry) { return entry.first == shapes; });
  if (found != sizes_.end()) {
    sizes_.splice(sizes_.begin(), sizes_, found);
  } else {
    sizes_.emplace_front(
        shapes, std::make_shared<SizedModel>(graph_or_nearest_size(network, shapes), options,
                                             packed_weights_));
    if (sizes_.size() > kCachedSizes) sizes_.pop_back();
  }
  return sizes_.front().second;
}

std::shared_ptr<SizedModel> Model::State::sized_for(const std::vector<Tensor>& tensors) {
  if (tensors.size() != inputs.size()) {
    fail("the model has {} inputs, but {} were given", inputs.size(), tensors.size());
  }
  std::vector<Shape> shapes;
  shapes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape());
  return sized(std::move(shapes));
}

std::shared_ptr<SizedModel> Model::State::any_size() {
  const std::lock_guard lock(mutex_);
  if (sizes_.empty()) {
    Graph graph = sample_graph(network);
    std::vector<Shape> shapes;
    for (const NodeId input : graph.inputs) shapes.push_back(graph.nodes[input].shape);
    sizes_.emplace_front(shapes,
                         std::make_shared<SizedModel>(std::move(graph), options, packed_weights_));
  }
  return sizes_.front().second;
}

int64_t Model::State::channel_axis(size_t input) {
  try {
    const std::shared_ptr<SizedModel> model = any_size();
    return model->graph().nodes[model->graph().inputs[input]].channel_axis.value_or(1);
  } catch (const Error&) {
    // Only the caller knows a size that the model takes. The channels' axis is never an open one.
    const Shape& shape = inputs[input].shape;
    return shape[1] != -1 ? 1 : std::ssize(shape) - 1;
  }
}

}  // namespace refcnn

#include "api/loaded_model.hpp"

#include <algorithm>
#include <thread>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/strided.hpp"
#include "image/prepare.hpp"
#include "reference/reference.hpp"

namespace refcnn {
namespace {

// Each size has its own packed weights, so a folder of pictures of all sizes must not keep them
// all.
constexpr size_t kCachedSizes = 4;
constexpr int kMostThreads = 256;

int thread_count(int asked) {
  if (asked < 0 || asked > kMostThreads) {
    fail("threads is {}, but must lie between 0 (one for each core) and {}", asked, kMostThreads);
  }
  return asked > 0 ? asked : std::clamp<int>(std::thread::hardware_concurrency(), 1, kMostThreads);
}

/// Gives `action` float32 buffers for the inputs and outputs, and returns the outputs.
template <class Action>
std::vector<Tensor> with_buffers(const Graph& graph, const std::vector<Tensor>& inputs,
                                 const Action& action) {
  graph.require_inputs(inputs);
  std::vector<Tensor> floats;
  std::vector<const void*> in;
  for (const Tensor& input : inputs) {
    in.push_back(floats.emplace_back(input.cast(DType::kFloat32)).values<float>().data());
  }
  std::vector<std::vector<float>> buffers;
  std::vector<void*> out;
  for (const GraphOutput& output : graph.outputs) {
    out.push_back(buffers.emplace_back(element_count(graph.nodes[output.node].shape)).data());
  }
  action(in, out);
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < buffers.size(); ++i) {
    outputs.emplace_back(graph.nodes[graph.outputs[i].node].shape, std::move(buffers[i]));
  }
  return outputs;
}

}  // namespace

SizedModel::SizedModel(Graph graph, const ModelOptions& options)
    : graph_(std::move(graph)),
      backend_(options.backend),
      threads_(thread_count(options.threads)),
      isa_(options.isa) {}

const Plan& SizedModel::plan() {
  const std::lock_guard lock(mutex_);
  if (!plan_) plan_.emplace(graph_, PlanOptions{isa_});
  return *plan_;
}

std::vector<Tensor> SizedModel::run(const std::vector<Tensor>& inputs, Backend backend) {
  if (backend == Backend::kReference) return run_reference(graph_, inputs);
  std::unique_ptr<Executor> executor;
  if (const std::lock_guard lock(mutex_); !idle_executors_.empty()) {
    executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
  }
  if (!executor) executor = std::make_unique<Executor>(plan(), threads_);
  std::vector<Tensor> outputs =
      with_buffers(graph_, inputs, [&](auto& in, auto& out) { executor->run(in, out); });
  const std::lock_guard lock(mutex_);
  idle_executors_.push_back(std::move(executor));
  return outputs;
}

std::vector<Tensor> SizedModel::trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const {
  if (backend_ == Backend::kReference) {
    return run_reference(graph_, inputs, [&](const Node& node, const Array& value) {
      if (!std::holds_alternative<Constant>(node.op)) layers.add(node.name, to_tensor(value));
    });
  }
  Executor executor(Plan(graph_, {.isa = isa_, .whole_batch = true}), threads_);
  return with_buffers(graph_, inputs, [&](auto& in, auto& out) {
    executor.trace(in, out,
                   [&](const std::string& name, const Tensor& value) { layers.add(name, value); });
  });
}

LoadedModel::LoadedModel(Network network, ModelOptions options)
    : network_(std::move(network)), options_(std::move(options)) {
  for (const NetworkInput& input : network_.inputs) inputs_.push_back({input.name, input.shape});
}

void LoadedModel::check() {
  const auto is_sized = [](const TensorInfo& input) {
    return std::count(input.shape.begin(), input.shape.end(), -1) == 0;
  };
  if (std::all_of(inputs_.begin(), inputs_.end(), is_sized)) sized();
}

std::shared_ptr<SizedModel> LoadedModel::sized(std::vector<Shape> shapes) {
  const auto is_usual = [](const Shape& shape, const TensorInfo& input) {
    return shape == input.shape;
  };
  if (std::equal(shapes.begin(), shapes.end(), inputs_.begin(), inputs_.end(), is_usual)) {
    shapes.clear();
  }
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(sizes_.begin(), sizes_.end(),
                                  [&](const auto& entry) { return entry.first == shapes; });
  if (found != sizes_.end()) {
    sizes_.splice(sizes_.begin(), sizes_, found);
  } else {
    sizes_.emplace_front(shapes,
                         std::make_shared<SizedModel>(build_graph(network_, shapes), options_));
    if (sizes_.size() > kCachedSizes) sizes_.pop_back();
  }
  return sizes_.front().second;
}

std::shared_ptr<SizedModel> LoadedModel::sized_for(const std::vector<Tensor>& inputs) {
  if (inputs.size() != inputs_.size()) {
    fail("the model has {} inputs, but {} were given", inputs_.size(), inputs.size());
  }
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  return sized(std::move(shapes));
}

Tensor LoadedModel::prepare(const ImageView& image) const {
  if (network_.inputs.size() != 1) {
    fail("a picture cannot feed a model with {} inputs", network_.inputs.size());
  }
  const NetworkInput& input = network_.inputs[0];
  const bool last = is_channels_last(input.shape);
  const int64_t channels = input.shape.size() == 4 ? input.shape[last ? 3 : 1] : 0;
  if (channels != 1 && channels != 3) {
    fail("the model's input is {}, which is not a gray or colour picture", shape_text(input.shape));
  }
  const Image framed = frame_image(image, input.image, channels, network_.limits);
  const size_t rows = last ? 1 : 2;
  const auto fits = [&](size_t axis, int64_t size) {
    return input.free[axis] || input.shape[axis] == size;
  };
  if (!fits(rows, framed.height) || !fits(rows + 1, framed.width)) {
    fail(
        "the picture comes to {}x{}, but the model takes {}x{}; say how training fitted its "
        "pictures, with resize and crop ({} {}x{} stretches it)",
        framed.height, framed.width, input.shape[rows], input.shape[rows + 1], option::kResize,
        input.shape[rows], input.shape[rows + 1]);
  }
  const Tensor planes = normalize_image(framed, input.image);
  return last ? permuted(planes, {0, 2, 3, 1}) : planes;
}

std::vector<Tensor> LoadedModel::run(const std::vector<Tensor>& inputs) {
  return sized_for(inputs)->run(inputs, options_.backend);
}

bool is_channels_last(const Shape& shape) {
  const auto is_depth = [](int64_t size) { return size == 1 || size == 3; };
  return shape.size() == 4 && !is_depth(shape[1]) && is_depth(shape[3]);
}

}  // namespace refcnn

// Writing a network as a description and its weights.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "models/description/description.hpp"
#include "models/description/write_layers.hpp"
#include "models/imagenet.hpp"
#include "models/task.hpp"

namespace refcnn {
namespace {

using Json = nlohmann::ordered_json;

/// The network at its usual input sizes, and at others on each axis that stays free.
struct Sizes {
  std::vector<Graph> graphs;
  std::vector<NetworkInput> inputs;
};

std::optional<Graph> graph_if_valid(const Network& network, const std::vector<Shape>& shapes) {
  try {
    return build_graph(network, shapes);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_free(const NetworkInput& input, size_t axis) {
  return axis < input.free.size() && input.free[axis];
}

/// Adds graphs with other sizes on one axis, if one description can give them all. The odd steps
/// expose whatever depends on a size's remainder; the round ones suit networks that need multiples.
bool try_other_sizes(const Network& network, size_t axis, std::vector<Graph>& graphs) {
  if (network.branches_on_sizes) return false;
  std::vector<Graph> tried = graphs;
  const auto try_step = [&](int64_t step) {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      shapes.push_back(graphs[0].nodes[graphs[0].inputs[i]].shape);
      if (is_free(network.inputs[i], axis)) shapes[i][axis] += step;
    }
    if (std::optional<Graph> graph = graph_if_valid(network, shapes))
      tried.push_back(std::move(*graph));
  };
  for (const int64_t step : axis == 0 ? Shape{1, 2} : Shape{1, 2, 3, 13, 32, 192}) try_step(step);
  // For a network that takes only a narrow range of sizes.
  for (const int64_t step : {4, 8, 16, 64, -1, -2, -4, -8, -16, -32}) {
    if (tried.size() < graphs.size() + 2) try_step(step);
  }
  const auto any_key = [](const Node&, std::string_view, const Weight&) { return std::string(); };
  if (tried.size() == graphs.size() || write_layers(tried, any_key).is_null()) return false;
  graphs = std::move(tried);
  return true;
}

Sizes explore_sizes(const Network& network) {
  Sizes sizes{{sample_graph(network)}, network.inputs};
  size_t rank = 0;
  for (const NetworkInput& input : network.inputs) rank = std::max(rank, input.shape.size());
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto has_it_free = [&](const NetworkInput& input) { return is_free(input, axis); };
    if (std::none_of(sizes.inputs.begin(), sizes.inputs.end(), has_it_free) ||
        try_other_sizes(network, axis, sizes.graphs)) {
      continue;
    }
    for (NetworkInput& input : sizes.inputs) {
      if (!is_free(input, axis)) continue;
      if (input.shape[axis] < 0) {
        fail(
            "a description cannot leave axis {} of input '{}' free, because the layers change "
            "with its size: choose one with {}",
            axis, input.name, option::kInputShapes);
      }
      input.free[axis] = false;
    }
  }
  return sizes;
}

/// What the graph uses of the source's tensors, under their own keys, and what was derived.
class StoredTensors {
 public:
  explicit StoredTensors(const Checkpoint& source) : tensors_(source) {}

  std::string key_for(const Weight& weight, const std::string& suggested) {
    std::string key = weight.key;
    const Tensor* stored = key.empty() ? nullptr : tensors_.find(key);
    if (stored == nullptr || stored->shape() != weight.tensor.shape() ||
        as_text(stored->bytes()) != as_text(weight.tensor.bytes())) {
      for (key = key.empty() ? suggested : key; tensors_.find(key) != nullptr;) key += "_";
      tensors_.add(key, weight.tensor);
    }
    return *used_.insert(key).first;
  }

  Checkpoint checkpoint() const {
    Checkpoint result;
    for (const auto& [name, tensor] : tensors_) {
      if (used_.contains(name)) result.add(name, tensor);
    }
    return result;
  }

 private:
  Checkpoint tensors_;
  std::set<std::string> used_;
};

Json image_json(const NetworkInput& input, StoredTensors& stored) {
  const ImageSettings& image = input.image;
  Json json;
  if (!image.resize.empty()) json["resize"] = image.resize;
  if (!image.crop.empty()) json["crop"] = image.crop;
  if (image.crop_rounds_down == true) json["crop_rounds_down"] = true;
  if (image.interpolation) json["interpolation"] = interpolation_name(*image.interpolation);
  if (image.resizer == Resizer::kOpenCv) json["resizer"] = "opencv";
  if (image.letterbox == true) json["letterbox"] = true;
  if (image.fill) json["fill"] = *image.fill;
  if (image.bgr) json["bgr"] = *image.bgr;
  if (image.scale) json["scale"] = *image.scale;
  if (image.mean_image) {
    json["mean_key"] = stored.key_for({*image.mean_image, {}}, input.name + ".mean_picture");
  } else if (!image.mean.empty()) {
    json["mean"] = image.mean;
  }
  if (!image.std.empty()) json["std"] = image.std;
  return json;
}

Json input_json(const NetworkInput& input, const std::string& name, StoredTensors& stored) {
  Json json = {{"name", name}, {"shape", Json::array()}};
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const bool is_null = input.free[axis] && input.shape[axis] == (axis == 0 ? 1 : -1);
    json["shape"].push_back(is_null ? Json() : Json(input.shape[axis]));
    if (input.free[axis] && !is_null) json["free_axes"].push_back(axis);
  }
  if (!input.element.is_real()) json["dtype"] = dtype_name(input.element.dtype);
  if (input.element.quantization)
    json["quantization"] = quantization_json(*input.element.quantization);
  if (!input.conditions.empty()) json["conditions"] = input.conditions;
  if (Json image = image_json(input, stored); !image.is_null()) json["image"] = std::move(image);
  return json;
}

std::vector<std::string> notes_on_fixed_axes(const Network& network, const Sizes& sizes) {
  std::vector<std::string> notes;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    const NetworkInput& input = sizes.inputs[i];
    std::vector<std::string> axes;
    for (size_t axis = 0; axis < input.free.size(); ++axis) {
      if (network.inputs[i].free[axis] && !input.free[axis]) axes.push_back(std::to_string(axis));
    }
    if (axes.empty()) continue;
    notes.push_back(fmt::format(
        "Input '{}' keeps the sizes of {} on {} {}, which the source left free, because the layers "
        "change with them. {} chooses other sizes.",
        input.name, shape_text(input.shape), axes.size() > 1 ? "axes" : "axis", listed(axes),
        option::kInputShapes));
  }
  return notes;
}

DescribedNetwork described_form(const Network& network, const std::string& weights_file) {
  StoredTensors stored(network.checkpoint);
  const Sizes sizes = explore_sizes(network);
  const Graph& graph = sizes.graphs.front();
  Json json = {{"refcnn", kDescriptionVersion}};
  if (!weights_file.empty()) json["weights"] = weights_file;
  for (size_t i = 0; i < sizes.inputs.size(); ++i) {
    json["inputs"].push_back(
        input_json(sizes.inputs[i], graph.nodes[graph.inputs[i]].name, stored));
  }
  json["layers"] = write_layers(
      sizes.graphs, [&](const Node& node, std::string_view field, const Weight& weight) {
        return stored.key_for(weight, fmt::format("{}.{}", node.name, field));
      });
  for (const GraphOutput& output : graph.outputs) {
    json["outputs"].push_back({{"name", output.name}, {"layer", graph.nodes[output.node].name}});
  }
  if (!network.labels.empty()) {
    json["labels"] = network.labels == imagenet_labels() ? Json("imagenet") : Json(network.labels);
  }
  if (const TaskSettings& task = network.task; task.kind) {
    json["task"]["kind"] = task_name(*task.kind);
    if (task.confidence) json["task"]["confidence"] = *task.confidence;
    if (task.iou) json["task"]["iou"] = *task.iou;
  }
  if (!network.features.empty()) json["features"] = network.features;
  try {
    // A file of its own is there to be read.
    return {weights_file.empty() ? json.dump() : json.dump(2) + "\n", stored.checkpoint(),
            notes_on_fixed_axes(network, sizes)};
  } catch (const Json::type_error&) {
    fail("a name or a label is not UTF-8, which a description must be");
  }
}

}  // namespace

DescribedNetwork describe_network(const Network& network, const std::string& weights_file) {
  return in_file(network.file, [&] { return described_form(network, weights_file); });
}

}  // namespace refcnn

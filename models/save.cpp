// Writing a network as a description and its weights.
#include <algorithm>
#include <set>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "loaders/file_writer.hpp"
#include "loaders/json_value.hpp"
#include "models/description/description.hpp"
#include "models/description/write_layers.hpp"
#include "models/imagenet.hpp"

namespace refcnn {
namespace {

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
  std::vector<Graph> tried = graphs;
  for (const int64_t step : axis == 0 ? Shape{1, 2} : Shape{1, 2, 3, 13, 32, 192}) {
    std::vector<Shape> shapes;
    for (size_t i = 0; i < network.inputs.size(); ++i) {
      shapes.push_back(graphs[0].nodes[graphs[0].inputs[i]].shape);
      if (is_free(network.inputs[i], axis)) shapes[i][axis] += step;
    }
    if (std::optional<Graph> graph = graph_if_valid(network, shapes))
      tried.push_back(std::move(*graph));
  }
  const auto any_key = [](const Node&, std::string_view, const Weight&) { return std::string(); };
  if (tried.size() == graphs.size() || !write_layers(tried, any_key)) return false;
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

/// Everything that the source stored, and what was derived from it.
class StoredTensors {
 public:
  explicit StoredTensors(const Checkpoint& source) : tensors_(source) {}

  std::string key_for(const Weight& weight, const std::string& suggested) {
    std::string key = weight.key;
    const Tensor* stored = key.empty() ? nullptr : tensors_.find(key);
    if (stored == nullptr || stored->shape() != weight.tensor.shape()) {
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

std::string image_text(const NetworkInput& input, StoredTensors& stored) {
  const ImageSettings& image = input.image;
  std::vector<std::string> members;
  const auto add = [&](std::string_view name, const auto& value) {
    members.push_back(fmt::format("\"{}\": {}", name, json_text(value)));
  };
  if (!image.resize.empty()) add("resize", image.resize);
  if (!image.crop.empty()) add("crop", image.crop);
  if (image.interpolation) add("interpolation", interpolation_name(*image.interpolation));
  if (image.bgr) add("bgr", *image.bgr);
  if (image.scale) add("scale", *image.scale);
  if (image.mean_image) {
    add("mean_key", stored.key_for({*image.mean_image, {}}, input.name + ".mean_picture"));
  } else if (!image.mean.empty()) {
    add("mean", image.mean);
  }
  if (!image.std.empty()) add("std", image.std);
  return members.empty() ? "" : ",\n     \"image\": {" + comma_joined(members) + "}";
}

std::string input_text(const NetworkInput& input, const std::string& name, StoredTensors& stored) {
  std::vector<std::string> sizes;
  Shape free_axes;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    const bool is_null = input.free[axis] && input.shape[axis] == (axis == 0 ? 1 : -1);
    sizes.push_back(is_null ? "null" : json_text(input.shape[axis]));
    if (input.free[axis] && !is_null) free_axes.push_back(static_cast<int64_t>(axis));
  }
  return fmt::format("{{\"name\": {}, \"shape\": [{}]{}{}}}", json_quoted(name),
                     comma_joined(sizes),
                     free_axes.empty() ? "" : ", \"free_axes\": " + json_text(free_axes),
                     image_text(input, stored));
}

std::string list_text(std::string_view name, const std::vector<std::string>& items) {
  return fmt::format("\"{}\": [\n    {}\n  ]", name, comma_joined(items, "\n    "));
}

std::string description_text(const Network& network, const std::string& weights_file,
                             StoredTensors& stored) {
  const Sizes sizes = explore_sizes(network);
  const Graph& graph = sizes.graphs.front();
  std::vector<std::string> inputs, outputs;
  for (size_t i = 0; i < sizes.inputs.size(); ++i) {
    inputs.push_back(input_text(sizes.inputs[i], graph.nodes[graph.inputs[i]].name, stored));
  }
  const auto key_of = [&](const Node& node, std::string_view field, const Weight& weight) {
    return stored.key_for(weight, fmt::format("{}.{}", node.name, field));
  };
  const std::vector<std::string> layers = write_layers(sizes.graphs, key_of).value();
  for (const GraphOutput& output : graph.outputs) {
    outputs.push_back(fmt::format("{{\"name\": {}, \"layer\": {}}}", json_quoted(output.name),
                                  json_quoted(graph.nodes[output.node].name)));
  }
  std::vector<std::string> members = {fmt::format("\"refcnn\": {}", kDescriptionVersion)};
  if (!weights_file.empty()) members.push_back("\"weights\": " + json_quoted(weights_file));
  members.push_back(list_text("inputs", inputs));
  members.push_back(list_text("layers", layers));
  members.push_back(list_text("outputs", outputs));
  if (!network.labels.empty()) {
    const bool imagenet = network.labels == imagenet_labels();
    members.push_back("\"labels\": " + (imagenet ? "\"imagenet\"" : json_text(network.labels)));
  }
  return "{\n  " + comma_joined(members, "\n  ") + "\n}\n";
}

}  // namespace

DescribedNetwork describe_network(const Network& network, const std::string& weights_file) {
  StoredTensors stored(network.checkpoint);
  const std::string text =
      in_file(network.file, [&] { return description_text(network, weights_file, stored); });
  return {text, stored.checkpoint()};
}

}  // namespace refcnn

// A network as a list of layers, which a JSON file or a known architecture gives.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/network.hpp"
#include "models/weights.hpp"

namespace refcnn {

/// The format that is written, and the newest that is read.
constexpr int64_t kDescriptionVersion = 1;
/// Where a safetensors file's metadata holds a description.
constexpr const char* kDescriptionKey = "refcnn";

/// What a layer says about its weights. A size of 0 is not stated.
struct StatedWeights {
  int64_t inputs = 0, outputs = 0;
  /// A convolution's kernel, or the shape that a layer norm normalises.
  Shape window;
  /// Whether there is a bias, and whether a norm has a weight. Empty where the file decides.
  std::optional<bool> bias, affine;
};

struct DescribedLayer {
  std::string name;
  Op op;
  /// Empty for the layer before.
  std::vector<std::string> inputs;
  /// Weights are `prefix`.weight and so on, unless `keys` gives each field's key outright.
  std::string prefix;
  std::map<std::string, std::string> keys;
  StatedWeights stated;
  Shape source_order;
  /// Completes the op, which has its weights by then, from the shape of its first input.
  std::function<void(Op&, const Shape&)> fit;
  /// In place of `op`: ops in a row, of which the last takes the layer's name.
  std::function<std::vector<Op>(const Shape&)> steps;
};

struct DescribedOutput {
  std::string name, layer;
};

struct Description {
  std::vector<NetworkInput> inputs;
  std::vector<DescribedLayer> layers;
  /// Empty for the last layer.
  std::vector<DescribedOutput> outputs;
  std::vector<std::string> labels;
  TaskSettings task;
  /// As Network::features.
  std::vector<std::string> features;
  /// Empty where the description names none.
  std::string weights_file;
  /// For each input, the key of a mean picture among the weights, or nothing.
  std::vector<std::string> mean_keys;
  bool allow_unused_weights = false;
};

/// Files that it names lie beside `file`, which is empty for text from memory.
Description read_description(std::string_view text, const std::filesystem::path& file,
                             const Limits& limits);

/// Gives the layers their weights, checked against what they state.
void bind_weights(Description& description, WeightSet& weights);

/// The names that bind_weights() looks for under the layers' prefixes.
std::vector<std::string> weight_names(const Description& description);

/// Cuts bare numbers into the layers' weights, in order. Needs the inputs' usual shapes.
Checkpoint cut_weights(const Description& description, const Tensor& numbers, const Limits& limits);

/// The graph of a description that has its weights.
Graph assemble(const Description& description, const std::vector<Shape>& input_shapes,
               const Limits& limits);

/// Adds one layer, which reads `previous` unless it names its inputs.
NodeId add_layer(GraphBuilder& builder, const DescribedLayer& layer, NodeId previous);
std::vector<NodeId> layer_inputs(const GraphBuilder& builder, const DescribedLayer& layer,
                                 NodeId previous);

/// Calls `action(field name, Weight&)` for each weight that the op can have.
void for_each_weight(Op& op, const std::function<void(const std::string&, Weight&)>& action);

}  // namespace refcnn

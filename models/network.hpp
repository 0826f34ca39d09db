// A model as its file gives it: not yet a graph, because its input sizes may be open.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "graph/graph.hpp"
#include "refcnn/model.hpp"

namespace refcnn {

struct NetworkInput {
  std::string name;
  /// The usual shape; -1 on a free axis that has no usual size. A free batch axis is 1.
  Shape shape;
  /// For each axis, whether Network::build takes other sizes on it.
  std::vector<bool> free;
  ImageSettings image;
  ElementType element;
  /// What the sizes on the free axes must meet, as size_conditions.hpp reads it.
  std::vector<std::string> conditions;
};

struct Network {
  /// The file that errors name; empty for a model from memory.
  std::string file;
  /// Where the graph came from: "description", "pt2", "onnx", or an architecture's name.
  std::string source;
  std::vector<NetworkInput> inputs;
  std::vector<std::string> labels;
  TaskSettings task;
  /// The outputs that are no scores of classes, however much they look like some.
  std::vector<std::string> features;
  /// What was recognised and assumed, one sentence each.
  std::vector<std::string> notes;
  /// Everything in the file, under the keys that it was saved with. Weight::key points here.
  Checkpoint checkpoint;
  Limits limits;
  /// Whether the sizes of the inputs can choose between layers.
  bool branches_on_sizes = false;
  /// Use build_graph(), which checks the shapes first. May be called from any thread.
  std::function<Graph(const std::vector<Shape>&)> build;
};

/// Opens any kind of model, with `options.input_shapes` and `options.image` applied to its inputs.
/// What can be refused without knowing the input sizes is refused here. `tensors` is set
/// once a checkpoint has been read, even if it then proves to be no model.
Network open_network(const std::filesystem::path& path, const ModelOptions& options = {},
                     std::optional<Checkpoint>* tensors = nullptr);
Network open_network(const Bytes& content, const ModelOptions& options = {});

/// The graph for inputs of these shapes, or of the usual ones where the list is empty. A model with
/// a fixed batch size takes another where its samples are independent.
Graph build_graph(const Network& network, const std::vector<Shape>& input_shapes = {});

/// The graph at the usual input sizes, with some size that it takes on each axis that has none.
Graph sample_graph(const Network& network);

/// A network in the form in which it is stored.
struct DescribedNetwork {
  std::string description;
  /// The tensors that the description names, with no metadata.
  Checkpoint weights;
  /// What the description cannot keep of the network, one sentence each.
  std::vector<std::string> notes;
};

/// `weights_file` is what the description calls the file of its weights; empty where it is stored
/// in that file's metadata.
DescribedNetwork describe_network(const Network& network, const std::string& weights_file);

}  // namespace refcnn

// What stands behind refcnn::Model. The front ends use it directly, for more than is public.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "fast/plan.hpp"
#include "models/network.hpp"

namespace refcnn {

/// A network at one input size. Safe to share between threads.
class SizedModel {
 public:
  SizedModel(Graph graph, const ModelOptions& options);

  const Graph& graph() const { return graph_; }
  Backend backend() const { return backend_; }
  int threads() const { return threads_; }
  /// Made at the first call.
  const Plan& plan();

  std::vector<Tensor> run(const std::vector<Tensor>& inputs, Backend backend);
  /// Runs, and adds the inputs and each layer's output to `layers`.
  std::vector<Tensor> trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const;

 private:
  Graph graph_;
  Backend backend_;
  int threads_;
  std::string isa_;
  std::mutex mutex_;
  std::optional<Plan> plan_;
  std::vector<std::unique_ptr<Executor>> idle_executors_;
};

/// A network with a cache of the input sizes that it has met. Safe to share between threads.
class LoadedModel {
 public:
  LoadedModel(Network network, ModelOptions options);

  const Network& network() const { return network_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }

  /// Builds the graph where the usual input sizes are known, so that a wrong weight shows now.
  void check();
  /// For inputs of these shapes, or of the usual ones where the list is empty.
  std::shared_ptr<SizedModel> sized(std::vector<Shape> shapes = {});
  std::shared_ptr<SizedModel> sized_for(const std::vector<Tensor>& inputs);

  Tensor prepare(const ImageView& image) const;
  std::vector<Tensor> run(const std::vector<Tensor>& inputs);

 private:
  Network network_;
  ModelOptions options_;
  std::vector<TensorInfo> inputs_;
  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<std::pair<std::vector<Shape>, std::shared_ptr<SizedModel>>> sizes_;
};

/// Whether a picture's channels are the last axis of an input or output of this shape, as in
/// TensorFlow's models, and not the second.
bool is_channels_last(const Shape& shape);

struct Model::State : LoadedModel {
  using LoadedModel::LoadedModel;
};

}  // namespace refcnn

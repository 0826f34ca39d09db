// What stands behind refcnn::Model. The tasks use it; the front ends do not.
#pragma once

#include <list>

#include "api/sized_model.hpp"
#include "models/network.hpp"

namespace refcnn {

// A nested class would be exported with the class around it.
#ifdef __ELF__
#define REFCNN_HIDDEN __attribute__((visibility("hidden")))
#else
#define REFCNN_HIDDEN
#endif

/// A network with a cache of the input sizes that it has met. Safe to share between threads.
struct REFCNN_HIDDEN Model::State {
 public:
  State(Network opened, ModelOptions chosen);

  /// For inputs of these shapes, or of the usual ones where the list is empty.
  std::shared_ptr<SizedModel> sized(std::vector<Shape> shapes = {});
  std::shared_ptr<SizedModel> sized_for(const std::vector<Tensor>& tensors);
  /// At some size that the model takes, for what does not depend on the size.
  std::shared_ptr<SizedModel> any_size();
  /// The axis that holds the channels of an input with three axes or more.
  int64_t channel_axis(size_t input);

  const Network network;
  ModelOptions options;
  std::vector<TensorInfo> inputs;
  std::vector<std::string> notes, picture_notes;
  std::vector<std::filesystem::path> files;

 private:
  const std::shared_ptr<PackedWeights> packed_weights_ = make_packed_weights();
  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<std::pair<std::vector<Shape>, std::shared_ptr<SizedModel>>> sizes_;
};

Model::State& state_of(const Model& model);

/// Whether every axis has a size.
bool is_sized(const Shape& shape);

}  // namespace refcnn

#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "refcnn/checkpoint.hpp"
#include "refcnn/image.hpp"

namespace refcnn {

enum class Backend {
  /// Float32, on tuned SIMD kernels.
  kFast,
  /// Float64, each layer as its definition reads.
  kReference,
};

struct ModelOptions {
  /// A description to run the checkpoint with.
  std::filesystem::path graph;
  /// The architecture of a bare state dict, where it is not to be recognised from its keys.
  std::string architecture;
  /// Which set of weights to take from a file that holds several, such as "state_dict_ema".
  std::string weights_key;
  /// The usual shape of each input, in place of the model's own.
  std::vector<Shape> input_shapes;
  /// Overrides the model's own picture settings.
  ImageSettings image;
  LoadOptions load;

  Backend backend = Backend::kFast;
  /// Threads for one run, the caller's included. The result has the same bits for any number.
  int threads = 1;
  /// An instruction set, such as "avx2", in place of the best one that the machine has.
  std::string isa;
};

struct TensorInfo {
  std::string name;
  /// The usual shape; -1 on an axis whose size only an input can give.
  Shape shape;
};

/// A loaded network. It is immutable: copies share it, and any number of threads may run it.
class REFCNN_API Model {
 public:
  /// Opens a .pt2, an ONNX file, a description, a checkpoint or a timm folder.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {});
  /// The same for a file's content in memory.
  explicit Model(const Bytes& content, const ModelOptions& options = {});

  const std::vector<TensorInfo>& inputs() const;
  /// For inputs of the given shapes, or else of the usual ones.
  std::vector<TensorInfo> outputs(const std::vector<Shape>& input_shapes = {}) const;
  /// Class names, where the model has them.
  const std::vector<std::string>& labels() const;
  /// What was recognised and assumed in loading. Show these to the user.
  const std::vector<std::string>& notes() const;

  /// The input that a picture becomes, prepared as training prepared it.
  Tensor prepare(const ImageView& image) const;

  /// The outputs in the graph's order: float32 from the fast back end, float64 from the reference.
  /// Inputs have any numeric type, and any size on the axes that the model leaves free.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;

  /// Shorthands for a model with one input; they give its first output.
  Tensor operator()(const Tensor& input) const { return run({input}).front(); }
  Tensor operator()(const ImageView& image) const { return (*this)(prepare(image)); }

  struct State;

 private:
  friend class Runner;
  std::shared_ptr<State> state_;
};

/// Runs a model on the caller's buffers at one input size. It owns the scratch memory and the
/// worker threads, so a run on the fast back end allocates nothing. Use one on each thread.
class REFCNN_API Runner {
 public:
  /// For inputs of the given shapes, or else of the usual ones.
  explicit Runner(const Model& model, const std::vector<Shape>& input_shapes = {});
  Runner(Runner&&) noexcept;
  Runner& operator=(Runner&&) noexcept;
  ~Runner();

  /// One row-major buffer for each input and output, in the model's own layout.
  void run(std::span<const float* const> inputs, std::span<float* const> outputs);
  void run(const float* input, float* output) { run({&input, 1}, {&output, 1}); }

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace refcnn

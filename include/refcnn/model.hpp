#pragma once

#include <filesystem>
#include <memory>
#include <optional>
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

/// How a quantized layer multiplies its integer sums by a real factor.
enum class RoundingMode {
  /// As TFLite Micro and CMSIS-NN.
  kDouble,
  /// As LiteRT's optimized kernels on x86.
  kDoubleUp,
  /// As builds with TFLITE_SINGLE_ROUNDING.
  kSingle,
  /// As XNNPACK and ONNX Runtime.
  kFloat32,
  /// As the dense layers of LiteRT's reference from 1.3 on.
  kFloat64,
};

/// What a model's outputs stand for, where they are not classes.
enum class Task {
  kNone,
  /// 1 x (4 + classes) x boxes: centre x, centre y, width and height in input pixels, then scores.
  kYoloV8,
  /// 1 x boxes x (5 + classes): the same box, then an objectness that multiplies the scores.
  kYoloV5,
  /// Scores, 1 x boxes x classes with the background first; and corners from 0 to 1, 1 x boxes x 4.
  kSsd,
  /// A score for each class at each pixel, one score for the foreground, or the classes themselves.
  kSegment,
};

/// A field that is empty takes the model's own setting, or else the default.
struct TaskSettings {
  std::optional<Task> kind;
  /// A box must score over this, 0.25 by default; and a pixel of the foreground over 0.5.
  std::optional<double> confidence;
  /// A box is dropped where it overlaps a better one of its class by more; 0.45 by default.
  std::optional<double> iou;

  bool detects() const { return kind && kind != Task::kNone && kind != Task::kSegment; }
  bool segments() const { return kind == Task::kSegment; }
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

  /// Class names, in place of the model's own.
  std::vector<std::string> labels;
  /// How the picture files that are given to this model are read.
  ImageLoadOptions image_load;
  /// The files that these options were read from, such as the labels'. No output replaces them.
  std::vector<std::filesystem::path> source_files;
  /// For every quantized layer, in place of the model's own. An error for a model that has none.
  std::optional<RoundingMode> rounding;
  /// Overrides the model's own task.
  TaskSettings task;
  /// Outputs or layers that become the model's outputs. What they do not need is not run.
  std::vector<std::string> layers;
};

struct TensorInfo {
  std::string name;
  /// The usual shape; -1 on an axis whose size only an input can give.
  Shape shape;
  /// Float32 for real numbers; otherwise an integer type or bool.
  DType dtype = DType::kFloat32;
  /// Set where the tensor is quantized: a stored q stands for (q - zero_point) * scale.
  std::optional<float> scale;
  std::int32_t zero_point = 0;
};

/// The real numbers that a quantized tensor's integers stand for. Any other tensor is returned as
/// it is.
REFCNN_API Tensor dequantized(const Tensor& stored, const TensorInfo& info);

struct LayerInfo {
  /// Its name is the layer's, which a trace uses too.
  TensorInfo output;
  std::string op;
  /// The names of the layers that it reads.
  std::vector<std::string> inputs;
  std::int64_t parameters = 0;
  /// The multiplications and additions of a convolution or a matrix product.
  std::int64_t flops = 0;
};

/// The caller's row-major elements. Made from a pointer, it takes the pointer's type.
struct InputBuffer {
  template <Element T>
  InputBuffer(const T* first) : dtype(dtype_of<T>()), values(first) {}
  InputBuffer(DType type, const void* first) : dtype(type), values(first) {}

  DType dtype;
  const void* values;
};

struct OutputBuffer {
  template <Element T>
  OutputBuffer(T* first) : dtype(dtype_of<T>()), values(first) {}
  OutputBuffer(DType type, void* first) : dtype(type), values(first) {}

  DType dtype;
  void* values;
};

/// A loaded network. It is immutable: copies share it, and any number of threads may run it.
class REFCNN_API Model {
 public:
  /// Opens a .pt2, an ONNX file, a description, a checkpoint or a folder from a model hub.
  explicit Model(const std::filesystem::path& path, const ModelOptions& options = {});
  /// The same for a file's content in memory.
  explicit Model(const Bytes& content, const ModelOptions& options = {});

  const std::vector<TensorInfo>& inputs() const;
  /// For inputs of the given shapes, or else of the usual ones.
  std::vector<TensorInfo> outputs(const std::vector<Shape>& input_shapes = {}) const;
  /// Every layer in the order in which it runs, the inputs included.
  std::vector<LayerInfo> layers(const std::vector<Shape>& input_shapes = {}) const;
  /// Class names, where the model has them.
  const std::vector<std::string>& labels() const;
  /// Its own task, with the options applied.
  const TaskSettings& task() const;
  /// What was recognised and assumed in loading. Show these to the user.
  const std::vector<std::string>& notes() const;
  /// Those of the notes that matter only once a picture is prepared.
  const std::vector<std::string>& picture_notes() const;
  /// The files that it was read from.
  const std::vector<std::filesystem::path>& files() const;
  const ModelOptions& options() const;
  /// How many threads one run takes.
  int threads() const;
  /// The same model with one thread for each run, for a caller that has threads of its own.
  Model on_one_thread() const;

  /// What a picture becomes for the model's input of that index, prepared as training prepared it.
  /// Real numbers are float64; other inputs get their own type.
  Tensor prepare(const ImageView& image, std::size_t input = 0) const;
  /// The same in another type. A quantized input's floats are the real numbers that it stands for.
  Tensor prepare(const ImageView& image, DType dtype, std::size_t input = 0) const;
  /// The same, straight into a buffer that holds one sample of the input's usual shape.
  void prepare(const ImageView& image, OutputBuffer buffer, std::size_t input = 0) const;

  /// The outputs in the graph's order. Real numbers are float32 from the fast back end and float64
  /// from the reference; other outputs have their own type.
  ///
  /// Inputs have any size on the axes that the model leaves free, and any numeric type. An integer
  /// input refuses values that it cannot hold exactly. For a quantized input, an integer tensor
  /// holds the stored values and a floating-point tensor holds real ones.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const;
  /// Runs, and adds the inputs and each layer's output to `layers`. The fast back end gives one
  /// tensor for the layers that it fuses, under the name of the last.
  std::vector<Tensor> trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const;

  /// Shorthands for a model with one input; they give its first output.
  Tensor operator()(const Tensor& input) const { return run({input}).front(); }
  Tensor operator()(const ImageView& image) const;

  struct State;

 private:
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}
  friend State& state_of(const Model& model);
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

  /// One row-major buffer for each input and output, in the model's own layout. A buffer of another
  /// type than its TensorInfo's is converted as in Model::run(), which allocates.
  void run(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs);
  void run(InputBuffer input, OutputBuffer output) { run({&input, 1}, {&output, 1}); }
  void run(std::span<const float* const> inputs, std::span<float* const> outputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace refcnn

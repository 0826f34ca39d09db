#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "refcnn/limits.hpp"
#include "refcnn/tensor.hpp"

namespace refcnn {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Tensors by name, in the order in which they were saved, and whatever else their file held.
class REFCNN_API Checkpoint {
 public:
  /// Throws if the name is taken.
  void add(std::string name, Tensor tensor);
  /// Null where there is no such tensor.
  const Tensor* find(std::string_view name) const;
  /// Throws, with the nearest name, where there is no such tensor.
  const Tensor& at(std::string_view name) const;

  std::size_t size() const { return tensors_.size(); }
  bool empty() const { return tensors_.empty(); }
  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

  /// The kind of file that it was read from, such as "pytorch" or "safetensors".
  std::string format;
  /// The leaves that are not tensors, as text.
  std::map<std::string, std::string> metadata;

 private:
  std::vector<NamedTensor> tensors_;
  std::map<std::string, std::size_t, std::less<>> index_;
};

struct TensorLayout {
  std::string name;
  Shape shape;
};

struct LoadOptions {
  /// Reads the file as bare numbers of this type: one flat tensor, unless `layout` cuts it up.
  std::optional<DType> raw;
  std::vector<TensorLayout> layout;
  /// A format that content cannot reveal: "tensor-map".
  std::string format;
  Limits limits;
};

/// Reads a file of any supported format, which is recognised by its content, or a folder that
/// holds model.safetensors, pytorch_model.bin or the index of their shards.
REFCNN_API Checkpoint load_checkpoint(const std::filesystem::path& path,
                                      const LoadOptions& options = {});
/// The same for a file's content in memory.
REFCNN_API Checkpoint load_checkpoint(const Bytes& content, const LoadOptions& options = {});

struct SaveOptions {
  /// "npy", "npz", "safetensors", "pytorch", "raw", "tensor-map", "text" or "c-header". By default
  /// the extension decides.
  std::string format;
};

/// An earlier file is replaced only by a complete one. Only safetensors keeps the metadata.
REFCNN_API void save_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint,
                                const SaveOptions& options = {});

/// Tensors by layer and then by key: `layers["conv1"]["weight"]`.
using Layers = std::map<std::string, std::map<std::string, Tensor>>;

/// Splits each name at its last dot. A name with no dot is in the layer "".
REFCNN_API Layers to_layers(const Checkpoint& checkpoint);
REFCNN_API Layers load_layers(const std::filesystem::path& path, const LoadOptions& options = {});
/// load_layers gives the same map back, whatever dots its keys hold.
REFCNN_API void save_layers(const std::filesystem::path& path, const Layers& layers,
                            const SaveOptions& options = {});

/// Orders of a convolution's weight: output channel, input channel, height and width.
enum class KernelOrder { kHwio, kOhwi };

/// Permutes every tensor of rank 4 from PyTorch's OIHW.
REFCNN_API Checkpoint with_kernel_order(const Checkpoint& checkpoint, KernelOrder order);

}  // namespace refcnn

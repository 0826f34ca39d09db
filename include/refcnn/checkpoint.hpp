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

/// Reads a file of any supported format, which is recognised by its content.
REFCNN_API Checkpoint load_checkpoint(const std::filesystem::path& path,
                                      const LoadOptions& options = {});
/// The same for a file's content in memory.
REFCNN_API Checkpoint load_checkpoint(const Bytes& content, const LoadOptions& options = {});

/// Writes the format that the extension names. An earlier file is replaced only by a complete one.
REFCNN_API void save_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint);

}  // namespace refcnn

// What the readers of all formats share: the limits, and the checkpoint that they fill.
#pragma once

#include <filesystem>

#include "core/shape.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

/// A torch.nn.Module that was pickled whole.
struct SavedModule {
  /// Such as "torch.nn.modules.conv.Conv2d".
  std::string type;
  /// Its attributes that are numbers, booleans or lists of them.
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, std::string> texts;
  /// The types of its forward hooks, and of a forward() that was set on the object itself.
  std::vector<std::string> hooks;
};

/// What a file holds of a network besides its tensors.
struct SavedNetwork {
  /// By the key that their tensors lie under.
  std::map<std::string, SavedModule> modules;
  /// Whether it has TorchScript methods.
  bool has_code = false;
};

/// The reading of one file.
class Reading {
 public:
  /// `path` is empty for content in memory.
  Reading(size_t file_size, const Limits& limits, std::filesystem::path path = {});

  const Limits& limits() const { return limits_; }
  const std::filesystem::path& path() const { return path_; }

  /// Adds a tensor or a metadata entry to `result`, within the limits.
  void add(std::string name, Tensor tensor);
  void note(std::string name, std::string text);

  /// Counts memory or work that the file's own size does not bound.
  void spend(std::uint64_t bytes);
  /// Counts bytes that come out of a compressed stream or an archive.
  void unpack(std::uint64_t bytes);
  /// Makes room for a further file that belongs to this one.
  void include(size_t file_size);

  void check_rank(std::uint64_t rank) const;
  void check_nesting(int64_t depth) const;
  void check_keys(std::uint64_t count) const;

  Checkpoint result;
  SavedNetwork network;

 private:
  void count(double& total, std::uint64_t bytes) const;

  Limits limits_;
  std::filesystem::path path_;
  // Doubles, so that no claim of a file and no limit can overflow.
  double file_size_;
  double spent_ = 0;
  double unpacked_ = 0;
};

/// "a.b", or "b" where there is no parent.
std::string joined(std::string_view parent, std::string_view child);

/// The name of a file's only tensor.
inline constexpr std::string_view kBareName = "tensor";

}  // namespace refcnn

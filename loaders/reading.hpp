// What the readers of all formats share: the limits, and the checkpoint that they fill.
#pragma once

#include <filesystem>

#include "core/shape.hpp"
#include "refcnn/checkpoint.hpp"

namespace refcnn {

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

// Learning which files some work reads, so that none of them is then overwritten.
#pragma once

#include <filesystem>
#include <vector>

namespace refcnn {

/// While it lives, it lists the files that its thread reads. Logs may be nested.
class FileLog {
 public:
  explicit FileLog(std::vector<std::filesystem::path> read_earlier = {});
  ~FileLog();
  FileLog(const FileLog&) = delete;
  FileLog& operator=(const FileLog&) = delete;

  /// Adds a file to every log of this thread.
  static void record(const std::filesystem::path& path);

  /// Absolute, so that they stay right when the working folder changes.
  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  FileLog* outer_;
  std::vector<std::filesystem::path> files_;
};

}  // namespace refcnn

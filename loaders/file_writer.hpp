// Writing files so that a failure leaves the earlier file whole.
#pragma once

#include <cstdint>
#include <cstdio>

#include "loaders/file.hpp"

namespace refcnn {

/// Writes to a temporary file beside `path`, which commit() renames and the destructor otherwise
/// removes. A device or a pipe is written directly. Errors name the file.
class FileWriter {
 public:
  explicit FileWriter(const std::filesystem::path& path);
  ~FileWriter();
  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  template <class T>
  void write_value(T value) {
    write(std::as_bytes(std::span(&value, 1)));
  }

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t position() const { return position_; }
  void seek(std::uint64_t position);

  void commit();

 private:
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  std::FILE* stream_ = nullptr;
  std::uint64_t position_ = 0;
};

/// Replaces `path` with `content` through a FileWriter.
void write_file(const std::filesystem::path& path, std::string_view content);

}  // namespace refcnn

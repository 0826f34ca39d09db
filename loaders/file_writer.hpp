// Writing files so that a failure leaves the earlier files whole.
#pragma once

#include <cstdint>
#include <cstdio>
#include <list>
#include <vector>

#include "loaders/file.hpp"

namespace refcnn {

/// Writes to a temporary file beside `path`, which commit() renames and the destructor otherwise
/// removes. A device, a pipe or an open descriptor such as /dev/stdout is not replaced: commit()
/// adds the content to it. Errors name the file.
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
  friend class FileSet;

  void check(bool succeeded) const;
  /// All that can fail for want of space.
  void close();
  void replace_target();

  std::filesystem::path path_;
  std::filesystem::path target_;
  /// Empty where the content is gathered in `held_`, because a pipe cannot seek.
  std::filesystem::path temporary_;
  std::FILE* stream_ = nullptr;
  std::string held_;
  std::uint64_t position_ = 0;
};

/// Files that belong together: none is replaced until all are complete.
class FileSet {
 public:
  FileWriter& add(const std::filesystem::path& path) { return files_.emplace_back(path); }
  void commit();

 private:
  std::list<FileWriter> files_;
};

/// Replaces `path` with `content` through a FileWriter.
void write_file(const std::filesystem::path& path, std::string_view content);

/// For use before long work. Throws unless each output can be written, and is neither another
/// output nor one of `kept`, under any name.
void require_writable(const std::vector<std::filesystem::path>& outputs,
                      const std::vector<std::filesystem::path>& kept);

/// Whether `path` is /dev/stdout or a link to it.
bool names_standard_output(const std::filesystem::path& path);

/// Removes the temporary files of all writers. It is for a signal handler that ends the process.
void remove_unfinished_files() noexcept;

}  // namespace refcnn

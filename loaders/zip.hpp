// ZIP archives and gzip streams.
#pragma once

#include <map>

#include "loaders/file_writer.hpp"
#include "loaders/reading.hpp"
#include "loaders/storage.hpp"

namespace refcnn {

bool is_zip(const Bytes& content);

/// Opening reads only the directory. What it hands out may outlive it, on any thread.
class Zip {
 public:
  /// Counts the members' sizes against the limits of `reading`, whose file later errors name.
  Zip(const Bytes& content, Reading& reading);

  /// The files in the directory's order, without folders and what macOS adds to an archive.
  const std::vector<std::string>& names() const { return names_; }
  bool contains(std::string_view name) const { return members_.contains(name); }
  /// The outermost folder that holds `name`: "archive/" or "", or nothing where none does.
  std::optional<std::string> folder_of(std::string_view name) const;

  /// A member, which is inflated and has its CRC checked at its first use. Throws
  /// where there is no such member.
  Storage storage(std::string_view name) const;
  Bytes read(std::string_view name) const { return storage(name).read(); }
  /// Up to `size` bytes from the start of a member.
  Bytes head(std::string_view name, size_t size) const;

 private:
  struct Member;
  const std::shared_ptr<const Member>& member(std::string_view name) const;

  std::vector<std::string> names_;
  std::map<std::string, std::shared_ptr<const Member>, std::less<>> members_;
};

/// Writes uncompressed members whose data is aligned to 64 bytes.
class ZipWriter {
 public:
  explicit ZipWriter(FileWriter& file) : file_(file) {}

  /// The member holds `head` and then `body`.
  void add(const std::string& name, std::string_view head, std::span<const std::byte> body = {});
  void finish();

 private:
  FileWriter& file_;
  std::string directory_;
  std::uint64_t count_ = 0;
};

bool is_gzip(const Bytes& content);
Bytes gunzip(const Bytes& content, Reading& reading);

}  // namespace refcnn

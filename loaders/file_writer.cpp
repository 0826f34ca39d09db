#include "loaders/file_writer.hpp"

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#ifdef _WIN32
#include <io.h>
#else
#include <unistd.h>
#endif

#include "core/fail.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32

std::FILE* create_stream(const fs::path& path) { return _wfopen(path.c_str(), L"wb"); }

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return _fseeki64(stream, static_cast<std::int64_t>(position), SEEK_SET) == 0;
}

bool sync_stream(std::FILE* stream) { return _commit(_fileno(stream)) == 0; }

#else

std::FILE* create_stream(const fs::path& path) { return std::fopen(path.c_str(), "wb"); }

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return fseeko(stream, static_cast<off_t>(position), SEEK_SET) == 0;
}

// EINVAL comes from file systems that have nothing to synchronise.
bool sync_stream(std::FILE* stream) { return fsync(fileno(stream)) == 0 || errno == EINVAL; }

#endif

}  // namespace

FileWriter::FileWriter(const fs::path& path) : path_(path), target_(path) {
  std::error_code error;
  const fs::file_status earlier = fs::status(path, error);
  if (fs::is_regular_file(earlier)) {
    // A link stays a link: the file behind it is the one to replace.
    if (fs::path real = fs::canonical(path, error); !error) target_ = std::move(real);
  }
  if (fs::is_regular_file(earlier) || !fs::exists(earlier)) {
    std::random_device random;
    temporary_ = target_.parent_path() / fmt::format(".refcnn-{:08x}{:08x}", random(), random());
  }
  stream_ = create_stream(temporary_.empty() ? target_ : temporary_);
  check(stream_ != nullptr);
  if (fs::is_regular_file(earlier)) fs::permissions(temporary_, earlier.permissions(), error);
}

FileWriter::~FileWriter() {
  if (stream_ != nullptr) std::fclose(stream_);
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void FileWriter::check(bool succeeded) const {
  if (!succeeded)
    throw Error("cannot be written: " + std::generic_category().message(errno), path_text(path_));
}

void FileWriter::write(std::span<const std::byte> bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size());
  position_ += bytes.size();
}

void FileWriter::seek(std::uint64_t position) {
  check(seek_stream(stream_, position));
  position_ = position;
}

void FileWriter::commit() {
  check(std::fflush(stream_) == 0 && (temporary_.empty() || sync_stream(stream_)));
  check(std::fclose(std::exchange(stream_, nullptr)) == 0);
  if (temporary_.empty()) return;
  std::error_code error;
  fs::rename(temporary_, target_, error);
  if (error) throw Error("cannot be replaced: " + error.message(), path_text(path_));
  temporary_.clear();
}

void write_file(const fs::path& path, std::string_view content) {
  FileWriter file(path);
  file.write(content);
  file.commit();
}

}  // namespace refcnn

#include "loaders/file.hpp"

#include <cerrno>
#include <random>
#include <system_error>

#ifdef _WIN32
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <io.h>
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "core/fail.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

/// The reason why the last call to the C library failed.
std::string last_error() { return std::generic_category().message(errno); }

#ifdef _WIN32

std::FILE* open_stream(const fs::path& path, bool writing) {
  return _wfopen(path.c_str(), writing ? L"wb" : L"rb");
}

std::shared_ptr<const void> map_stream(std::FILE* stream, std::size_t size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  void* address = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  if (address == nullptr) return nullptr;
  return {address, [](void* view) { UnmapViewOfFile(view); }};
}

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return _fseeki64(stream, static_cast<std::int64_t>(position), SEEK_SET) == 0;
}

bool sync_stream(std::FILE* stream) { return _commit(_fileno(stream)) == 0; }

#else

std::FILE* open_stream(const fs::path& path, bool writing) {
  return std::fopen(path.c_str(), writing ? "wb" : "rb");
}

std::shared_ptr<const void> map_stream(std::FILE* stream, std::size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  if (address == MAP_FAILED) return nullptr;
  return {address, [size](void* view) { munmap(view, size); }};
}

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return fseeko(stream, static_cast<off_t>(position), SEEK_SET) == 0;
}

// EINVAL comes from file systems that have nothing to synchronise.
bool sync_stream(std::FILE* stream) { return fsync(fileno(stream)) == 0 || errno == EINVAL; }

#endif

struct CloseStream {
  void operator()(std::FILE* stream) const { std::fclose(stream); }
};

Bytes read_to_end(std::FILE* stream) {
  constexpr std::size_t kChunk = 1 << 16;
  std::vector<std::byte> content;
  for (std::size_t got = kChunk; got == kChunk;) {
    const std::size_t had = content.size();
    content.resize(had + kChunk);
    got = std::fread(content.data() + had, 1, kChunk, stream);
    content.resize(had + got);
  }
  if (std::ferror(stream) != 0) fail("cannot be read: {}", last_error());
  return own_bytes(std::move(content));
}

}  // namespace

std::string path_text(const fs::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

fs::path path_from_text(std::string_view utf8) { return std::u8string(utf8.begin(), utf8.end()); }

std::string extension_of(const fs::path& path) {
  std::string extension = path_text(path.extension());
  for (char& letter : extension) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return extension;
}

Bytes read_file(const fs::path& path) {
  return in_file(path_text(path), [&]() -> Bytes {
    std::error_code error;
    if (fs::is_directory(path, error)) fail("is a folder, not a file");
    const std::unique_ptr<std::FILE, CloseStream> stream(open_stream(path, false));
    if (!stream) fail("cannot be opened: {}", last_error());
    const std::size_t size = fs::file_size(path, error);
    const auto mapping = error || size == 0 ? nullptr : map_stream(stream.get(), size);
    if (!mapping) return read_to_end(stream.get());
    return {{static_cast<const std::byte*>(mapping.get()), size}, mapping};
  });
}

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
  stream_ = open_stream(temporary_.empty() ? target_ : temporary_, true);
  check(stream_ != nullptr);
  if (fs::is_regular_file(earlier)) fs::permissions(temporary_, earlier.permissions(), error);
}

FileWriter::~FileWriter() {
  if (stream_ != nullptr) std::fclose(stream_);
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void FileWriter::check(bool succeeded) const {
  if (!succeeded) throw Error("cannot be written: " + last_error(), path_text(path_));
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

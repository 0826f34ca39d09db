#include "loaders/file.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <tuple>
#include <vector>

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
#include "loaders/file_log.hpp"

namespace refcnn {
namespace {

namespace fs = std::filesystem;

/// The reason why the last call to the C library failed.
std::string last_error() { return std::generic_category().message(errno); }

/// Smaller files are read at once, so that a folder of them does not use up the open files that a
/// process may have.
constexpr std::size_t kSmallestMapped = 4 << 20;

/// A file's size, and the seconds and nanoseconds of its last write.
using FileStamp = std::tuple<std::int64_t, std::int64_t, std::int64_t>;

/// The deleter of a mapping, which is how snapshot() gets from bytes to their file.
struct Mapping {
  std::shared_ptr<std::FILE> stream;
  std::string file;
  std::size_t size;
  FileStamp stamp;

  void operator()(void* address) const;
};

#ifdef _WIN32

std::FILE* open_stream(const fs::path& path) { return _wfopen(path.c_str(), L"rb"); }

FileStamp stamp_of(std::FILE* stream) {
  struct _stat64 status {};
  _fstat64(_fileno(stream), &status);
  return {status.st_size, status.st_mtime, 0};
}

void* map_stream(std::FILE* stream, std::size_t size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  void* address = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  return address;
}

void Mapping::operator()(void* address) const { UnmapViewOfFile(address); }

/// Windows does not let a mapped file shrink, so its view is safe to read.
Bytes copy_part(std::FILE*, std::span<const std::byte> part, std::size_t) {
  return own_bytes(std::vector(part.begin(), part.end()));
}

#else

/// "e" keeps the file from the programs that the application starts.
std::FILE* open_stream(const fs::path& path) { return std::fopen(path.c_str(), "rbe"); }

FileStamp stamp_of(std::FILE* stream) {
  struct stat status {};
  fstat(fileno(stream), &status);
#ifdef __APPLE__
  return {status.st_size, status.st_mtime, status.st_mtimespec.tv_nsec};
#else
  return {status.st_size, status.st_mtime, status.st_mtim.tv_nsec};
#endif
}

void* map_stream(std::FILE* stream, std::size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  return address == MAP_FAILED ? nullptr : address;
}

void Mapping::operator()(void* address) const { munmap(address, size); }

/// Not set to zero. Large blocks ask for huge pages, without which page faults take longer than
/// the read that fills the block.
std::shared_ptr<std::byte> new_block(std::size_t size) {
  constexpr std::size_t kHugePage = 2 << 20;
  const std::align_val_t alignment{size >= kHugePage ? kHugePage : alignof(std::max_align_t)};
  auto* block = static_cast<std::byte*>(operator new(size, alignment));
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) madvise(block, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {block, [alignment](std::byte* start) { operator delete(start, alignment); }};
}

/// Fewer bytes where the file ends early. Touching the mapping there would raise SIGBUS.
Bytes copy_part(std::FILE* stream, std::span<const std::byte> part, std::size_t offset) {
  const std::shared_ptr<std::byte> copy = new_block(part.size());
  std::size_t done = 0;
  while (done < part.size()) {
    const ssize_t got = pread(fileno(stream), copy.get() + done, part.size() - done,
                              static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail("cannot be read: {}", last_error());
    if (got > 0) done += got;
  }
  return {{copy.get(), done}, copy};
}

#endif

/// `expected` is only a hint: a pipe has no size.
Bytes read_to_end(std::FILE* stream, std::size_t expected) {
  constexpr std::size_t kChunk = 1 << 16;
  std::vector<std::byte> content;
  for (std::size_t wanted = expected + 1;; wanted = kChunk) {
    const std::size_t had = content.size();
    content.resize(had + wanted);
    const std::size_t got = std::fread(content.data() + had, 1, wanted, stream);
    content.resize(had + got);
    if (got < wanted) break;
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
  FileLog::record(path);
  return in_file(path_text(path), [&]() -> Bytes {
    std::error_code error;
    if (fs::is_directory(path, error)) fail("is a folder, not a file");
    std::FILE* const opened = open_stream(path);
    if (opened == nullptr) fail("cannot be opened: {}", last_error());
    const std::shared_ptr<std::FILE> stream(opened, [](std::FILE* file) { std::fclose(file); });
    const FileStamp stamp = stamp_of(opened);
    const auto size = static_cast<std::size_t>(std::get<0>(stamp));
    void* const address = size < kSmallestMapped ? nullptr : map_stream(opened, size);
    if (address == nullptr) return read_to_end(opened, size);
    return {{static_cast<const std::byte*>(address), size},
            std::shared_ptr<void>(address, Mapping{stream, path_text(path), size, stamp})};
  });
}

Bytes snapshot(const Bytes& bytes) {
  const Mapping* mapping = std::get_deleter<Mapping>(bytes.owner);
  if (mapping == nullptr || bytes.view.empty()) return bytes;
  return in_file(mapping->file, [&] {
    const std::size_t offset = bytes.view.data() - static_cast<const std::byte*>(bytes.owner.get());
    Bytes copy = copy_part(mapping->stream.get(), bytes.view, offset);
    if (copy.view.size() != bytes.view.size() ||
        stamp_of(mapping->stream.get()) != mapping->stamp) {
      fail("the file was overwritten or truncated after it was opened: open it again");
    }
    return copy;
  });
}

}  // namespace refcnn

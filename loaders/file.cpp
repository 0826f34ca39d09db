#include "loaders/file.hpp"

#include <cerrno>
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

std::FILE* open_stream(const fs::path& path) { return _wfopen(path.c_str(), L"rb"); }

std::shared_ptr<const void> map_stream(std::FILE* stream, std::size_t size) {
  const auto file = reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream)));
  const HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return nullptr;
  void* address = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size);
  CloseHandle(mapping);
  if (address == nullptr) return nullptr;
  return {address, [](void* view) { UnmapViewOfFile(view); }};
}

#else

std::FILE* open_stream(const fs::path& path) { return std::fopen(path.c_str(), "rb"); }

std::shared_ptr<const void> map_stream(std::FILE* stream, std::size_t size) {
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  if (address == MAP_FAILED) return nullptr;
  return {address, [size](void* view) { munmap(view, size); }};
}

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
    const std::unique_ptr<std::FILE, CloseStream> stream(open_stream(path));
    if (!stream) fail("cannot be opened: {}", last_error());
    const std::size_t size = fs::file_size(path, error);
    const auto mapping = error || size == 0 ? nullptr : map_stream(stream.get(), size);
    if (!mapping) return read_to_end(stream.get());
    return {{static_cast<const std::byte*>(mapping.get()), size}, mapping};
  });
}

}  // namespace refcnn

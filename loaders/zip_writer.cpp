#include <minizip/zip.h>

#include <algorithm>
#include <exception>

#include "core/fail.hpp"
#include "loaders/zip.hpp"

namespace refcnn {

struct ZipWriter::State {
  FileWriter& file;
  zipFile handle = nullptr;
  /// An exception must not pass through minizip's C code, so it waits here.
  std::exception_ptr error;

  template <class Action>
  static bool attempt(voidpf opaque, Action action) {
    auto& state = *static_cast<State*>(opaque);
    try {
      if (!state.error) action(state.file);
    } catch (...) {
      state.error = std::current_exception();
    }
    return !state.error;
  }

  void check(int status) const {
    if (error) std::rethrow_exception(error);
    if (status != ZIP_OK) fail("the zip archive cannot be written (minizip error {})", status);
  }

  void write(std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const auto size = static_cast<unsigned>(std::min<size_t>(bytes.size(), 1 << 30));
      check(zipWriteInFileInZip(handle, bytes.data(), size));
      bytes = bytes.subspan(size);
    }
  }
};

ZipWriter::ZipWriter(FileWriter& file) : state_(new State{file}) {
  zlib_filefunc64_def callbacks{};
  callbacks.opaque = state_.get();
  callbacks.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  callbacks.zwrite_file = [](voidpf opaque, voidpf, const void* data, uLong size) -> uLong {
    const std::span bytes(static_cast<const std::byte*>(data), size);
    return State::attempt(opaque, [&](FileWriter& out) { out.write(bytes); }) ? size : 0;
  };
  callbacks.ztell64_file = [](voidpf opaque, voidpf) -> ZPOS64_T {
    return static_cast<State*>(opaque)->file.position();
  };
  // minizip seeks from the end only when it appends to an archive.
  callbacks.zseek64_file = [](voidpf opaque, voidpf, ZPOS64_T offset, int) -> long {
    return State::attempt(opaque, [&](FileWriter& out) { out.seek(offset); }) ? 0 : -1;
  };
  callbacks.zclose_file = [](voidpf, voidpf) { return 0; };
  callbacks.zerror_file = [](voidpf, voidpf) { return 1; };
  state_->handle = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks);
  if (state_->handle == nullptr) throw std::bad_alloc();
}

ZipWriter::~ZipWriter() { zipClose(state_->handle, nullptr); }

void ZipWriter::add(const std::string& name, std::string_view head,
                    std::span<const std::byte> body) {
  constexpr size_t kLocalHeader = 30;
  constexpr size_t kZip64Field = 20;
  constexpr size_t kAlignment = 64;
  constexpr uLong kUtf8Names = 1 << 11;
  if (name.size() > 0xFFFF || name.find('\0') != std::string::npos) {
    fail("a zip archive cannot hold the name '{}'", name.substr(0, 80));
  }
  const bool zip64 = head.size() + body.size() >= 0xFFFFFFFF;
  // Readers skip an extra field that they do not know, so one serves as padding.
  std::string extra("FB\0\0", 4);
  const size_t start = state_->file.position() + kLocalHeader + name.size() + extra.size() +
                       (zip64 ? kZip64Field : 0);
  extra[2] = static_cast<char>((kAlignment - start % kAlignment) % kAlignment);
  extra.append(extra[2], '\0');

  zip_fileinfo info{};
  info.tmz_date.tm_year = 1980;  // A fixed date makes the output reproducible.
  info.tmz_date.tm_mday = 1;
  state_->check(zipOpenNewFileInZip4_64(state_->handle, name.c_str(), &info, extra.data(),
                                        extra.size(), nullptr, 0, nullptr, /*method=*/0, 0, 0, 0, 0,
                                        0, nullptr, 0, 0, kUtf8Names, zip64 ? 1 : 0));
  state_->write(std::as_bytes(std::span(head)));
  state_->write(body);
  state_->check(zipCloseFileInZip(state_->handle));
}

void ZipWriter::finish() {
  state_->check(zipClose(std::exchange(state_->handle, nullptr), nullptr));
}

}  // namespace refcnn

#include "loaders/file_writer.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <optional>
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

using NativeName = const fs::path::value_type*;

#ifdef _WIN32

std::FILE* create_stream(const fs::path& path) { return _wfopen(path.c_str(), L"wb"); }

std::FILE* descriptor_stream(int descriptor) { return _fdopen(_dup(descriptor), "wb"); }

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return _fseeki64(stream, static_cast<std::int64_t>(position), SEEK_SET) == 0;
}

bool sync_stream(std::FILE* stream) { return _commit(_fileno(stream)) == 0; }

bool may_write(const fs::path& path) { return _waccess(path.c_str(), 2) == 0; }

void remove_in_handler(NativeName name) { _wunlink(name); }

/// Windows runs a signal's handler on a thread of its own.
struct BlockedSignals {};

#else

std::FILE* create_stream(const fs::path& path) { return std::fopen(path.c_str(), "wb"); }

std::FILE* descriptor_stream(int descriptor) { return fdopen(dup(descriptor), "wb"); }

bool seek_stream(std::FILE* stream, std::uint64_t position) {
  return fseeko(stream, static_cast<off_t>(position), SEEK_SET) == 0;
}

// EINVAL comes from file systems that have nothing to synchronise.
bool sync_stream(std::FILE* stream) { return fsync(fileno(stream)) == 0 || errno == EINVAL; }

bool may_write(const fs::path& path) { return access(path.c_str(), W_OK) == 0; }

void remove_in_handler(NativeName name) { unlink(name); }

struct BlockedSignals {
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &earlier);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &earlier, nullptr); }

  sigset_t earlier{};
};

#endif

/// A signal handler can take no lock, so the temporary files' names are in a table of atomics. It
/// is larger than any set of files that a command writes.
std::array<std::atomic<NativeName>, 32> unfinished_files;
std::atomic<int> sets_being_replaced = 0;

void swap_unfinished(NativeName from, NativeName to) {
  for (std::atomic<NativeName>& slot : unfinished_files) {
    if (NativeName expected = from; slot.compare_exchange_strong(expected, to)) return;
  }
}

/// While it lives, an interrupt waits.
struct Uninterrupted : BlockedSignals {
  Uninterrupted() { ++sets_being_replaced; }
  ~Uninterrupted() { --sets_being_replaced; }
};

[[noreturn]] void refuse_output(const fs::path& path, const std::string& reason) {
  throw Error("cannot be written: " + reason, path_text(path));
}

struct Destination {
  /// Behind all links, so that a link stays a link.
  fs::path file;
  /// Set where the path leads through /dev/fd, as /dev/stdout does.
  std::optional<int> descriptor;
  bool is_replaced = false;
};

Destination destination_of(const fs::path& path) {
  constexpr int kMostLinks = 40;  // Linux's own limit.
  std::error_code error;
  fs::path file = fs::absolute(path, error);
  for (int links = 0; links <= kMostLinks; ++links) {
    if (fs::equivalent(file.parent_path(), "/dev/fd", error) && fs::exists(file, error)) {
      return {file, std::stoi(path_text(file.filename()))};
    }
    if (!fs::is_symlink(file, error)) {
      return {file, std::nullopt, !fs::is_other(file, error)};
    }
    file = file.parent_path() / fs::read_symlink(file, error);
  }
  refuse_output(path, "its links form a loop");
}

Destination checked_destination(const fs::path& path) {
  Destination destination = destination_of(path);
  if (!destination.is_replaced) return destination;
  std::error_code error;
  const fs::file_status earlier = fs::status(destination.file, error);
  if (fs::is_directory(earlier)) refuse_output(path, "it is a folder");
  if (earlier.type() == fs::file_type::none) refuse_output(path, error.message());
  // Renaming would get past the file's mode, and so would a superuser.
  constexpr fs::perms kWriting =
      fs::perms::owner_write | fs::perms::group_write | fs::perms::others_write;
  if (fs::exists(earlier) &&
      ((earlier.permissions() & kWriting) == fs::perms::none || !may_write(destination.file))) {
    refuse_output(path, "it is write-protected");
  }
  const fs::path folder = destination.file.parent_path();
  if (!fs::is_directory(folder, error)) refuse_output(path, "its folder does not exist");
  if (!may_write(folder)) refuse_output(path, "its folder is write-protected");
  return destination;
}

}  // namespace

FileWriter::FileWriter(const fs::path& path) : path_(path) {
  const auto [file, descriptor, is_replaced] = checked_destination(path);
  target_ = file;
  if (!is_replaced) {
    stream_ = descriptor ? descriptor_stream(*descriptor) : create_stream(target_);
    check(stream_ != nullptr);
    return;
  }
  std::random_device random;
  temporary_ = target_.parent_path() / fmt::format(".refcnn-{:08x}{:08x}", random(), random());
  const Uninterrupted until_listed;
  stream_ = create_stream(temporary_);
  check(stream_ != nullptr);
  swap_unfinished(nullptr, temporary_.c_str());
  std::error_code error;
  const fs::file_status earlier = fs::status(target_, error);
  if (fs::exists(earlier)) fs::permissions(temporary_, earlier.permissions(), error);
}

FileWriter::~FileWriter() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (temporary_.empty()) return;
  std::error_code ignored;
  fs::remove(temporary_, ignored);
  swap_unfinished(temporary_.c_str(), nullptr);
}

void FileWriter::check(bool succeeded) const {
  if (!succeeded) refuse_output(path_, std::generic_category().message(errno));
}

void FileWriter::write(std::span<const std::byte> bytes) {
  if (temporary_.empty()) {
    held_.replace(position_, bytes.size(), as_text(bytes));
  } else {
    check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size());
  }
  position_ += bytes.size();
}

void FileWriter::seek(std::uint64_t position) {
  check(temporary_.empty() || seek_stream(stream_, position));
  position_ = position;
}

void FileWriter::close() {
  check(std::fwrite(held_.data(), 1, held_.size(), stream_) == held_.size());
  check(std::fflush(stream_) == 0 && (temporary_.empty() || sync_stream(stream_)));
  check(std::fclose(std::exchange(stream_, nullptr)) == 0);
}

void FileWriter::replace_target() {
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, target_, error);
  if (error) throw Error("cannot be replaced: " + error.message(), path_text(path_));
}

void FileWriter::commit() {
  close();
  replace_target();
}

void FileSet::commit() {
  for (FileWriter& file : files_) file.close();
  const Uninterrupted together;
  for (FileWriter& file : files_) file.replace_target();
}

void write_file(const fs::path& path, std::string_view content) {
  FileWriter file(path);
  file.write(content);
  file.commit();
}

void require_writable(const std::vector<fs::path>& outputs, const std::vector<fs::path>& kept) {
  std::error_code error;
  std::vector<fs::path> replaced;
  for (const fs::path& output : outputs) {
    const Destination destination = checked_destination(output);
    if (!destination.is_replaced) continue;
    const fs::path file = fs::weakly_canonical(destination.file, error);
    for (const fs::path& other : replaced) {
      if (file == other || fs::equivalent(file, other, error)) {
        refuse_output(output, "two outputs would go to this one file");
      }
    }
    replaced.push_back(file);
    if (!fs::exists(file, error)) continue;
    for (const fs::path& other : kept) {
      if (fs::equivalent(file, other, error)) {
        refuse_output(output,
                      fmt::format("it would replace {}, which is in use; choose another name",
                                  path_text(other)));
      }
    }
  }
}

bool names_standard_output(const fs::path& path) { return destination_of(path).descriptor == 1; }

void remove_unfinished_files() noexcept {
  while (sets_being_replaced.load() > 0) {
  }
  for (const std::atomic<NativeName>& slot : unfinished_files) {
    if (const NativeName name = slot.load()) remove_in_handler(name);
  }
}

}  // namespace refcnn

#include "loaders/zip.hpp"

#include <minizip/unzip.h>
#include <zlib.h>

#include <algorithm>
#include <mutex>

#include "loaders/cursor.hpp"

namespace refcnn {
namespace {

/// What minizip's callbacks read from.
struct MemoryFile {
  std::span<const std::byte> bytes;
  std::uint64_t position = 0;
};

zlib_filefunc64_def callbacks_for(MemoryFile& memory) {
  zlib_filefunc64_def callbacks{};
  callbacks.opaque = &memory;
  callbacks.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  callbacks.zread_file = [](voidpf opaque, voidpf, void* out, uLong wanted) {
    auto& file = *static_cast<MemoryFile*>(opaque);
    const auto size = std::min<std::uint64_t>(wanted, file.bytes.size() - file.position);
    std::copy_n(file.bytes.data() + file.position, size, static_cast<std::byte*>(out));
    file.position += size;
    return static_cast<uLong>(size);
  };
  callbacks.ztell64_file = [](voidpf opaque, voidpf) -> ZPOS64_T {
    return static_cast<MemoryFile*>(opaque)->position;
  };
  callbacks.zseek64_file = [](voidpf opaque, voidpf, ZPOS64_T offset, int origin) -> long {
    auto& file = *static_cast<MemoryFile*>(opaque);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += file.position;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += file.bytes.size();
    if (offset > file.bytes.size()) return -1;
    file.position = offset;
    return 0;
  };
  callbacks.zclose_file = [](voidpf, voidpf) { return 0; };
  // Only the end of the bytes can cut a read short, and that is an error wherever minizip asks.
  callbacks.zerror_file = [](voidpf, voidpf) { return 1; };
  return callbacks;
}

class Inflater {
 public:
  Inflater(std::span<const std::byte> input, int window_bits) : input_(input) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  /// Fills `out`, or less of it where the stream ends.
  size_t read(std::span<std::byte> out) {
    constexpr size_t kMostAtOnce = 1 << 30;  // zlib counts in 32 bits.
    size_t done = 0;
    while (done < out.size() && !ended_) {
      const auto offered = static_cast<uInt>(std::min(input_.size(), kMostAtOnce));
      const auto room = static_cast<uInt>(std::min(out.size() - done, kMostAtOnce));
      stream_.next_in = reinterpret_cast<Bytef*>(const_cast<std::byte*>(input_.data()));
      stream_.avail_in = offered;
      stream_.next_out = reinterpret_cast<Bytef*>(out.data() + done);
      stream_.avail_out = room;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      input_ = input_.subspan(offered - stream_.avail_in);
      done += room - stream_.avail_out;
      ended_ = status == Z_STREAM_END;
      if (status == Z_BUF_ERROR) fail("the compressed data is truncated");
      if (status != Z_OK && !ended_) {
        fail("the compressed data is damaged or fails its CRC check ({})",
             stream_.msg != nullptr ? stream_.msg : zError(status));
      }
    }
    return done;
  }

  std::span<const std::byte> unread() const { return input_; }

 private:
  std::span<const std::byte> input_;
  z_stream stream_{};
  bool ended_ = false;
};

}  // namespace

struct Zip::Member {
  std::string name;
  unz_file_info64 info;
  unz64_file_pos place;
};

class Zip::Archive {
 public:
  Archive(Bytes content, std::string file)
      : content_(std::move(content)), file_(std::move(file)), memory_{content_.view} {
    zlib_filefunc64_def callbacks = callbacks_for(memory_);
    handle_ = unzOpen2_64("", &callbacks);
  }
  ~Archive() { unzClose(handle_); }
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  std::vector<Member> list(Reading& reading) {
    constexpr std::string_view kEmptyArchive = "PK\5\6";
    if (as_text(content_.view).starts_with(kEmptyArchive)) return {};
    unz_global_info64 whole;
    if (handle_ == nullptr || unzGetGlobalInfo64(handle_, &whole) != UNZ_OK) {
      fail("the zip archive is truncated: the directory at its end is missing");
    }
    reading.check_keys(whole.number_entry);
    std::vector<Member> members;
    std::vector<char> name(1 << 16);
    while (members.size() < whole.number_entry) {
      Member member;
      if ((members.empty() ? unzGoToFirstFile(handle_) : unzGoToNextFile(handle_)) != UNZ_OK ||
          unzGetCurrentFileInfo64(handle_, &member.info, name.data(), name.size(), nullptr, 0,
                                  nullptr, 0) != UNZ_OK ||
          unzGetFilePos64(handle_, &member.place) != UNZ_OK) {
        fail("the directory of the zip archive is damaged");
      }
      member.name.assign(name.data(), member.info.size_filename);
      reading.unpack(member.info.uncompressed_size);
      members.push_back(std::move(member));
    }
    return members;
  }

  /// The first `size` bytes of a member.
  Bytes unpack(const Member& member, size_t size, bool check) {
    return in_file(file_, [&] {
      return within(fmt::format("zip member '{}'", member.name), [&] {
        Bytes bytes = member.info.compression_method == 0 ? Cursor(stored(member)).bytes(size)
                                                          : inflated(member, size);
        const auto* first = reinterpret_cast<const Bytef*>(bytes.view.data());
        // PyTorch writes 0 when it is told not to compute CRCs.
        if (check && member.info.crc != 0 && crc32_z(0, first, size) != member.info.crc) {
          fail("CRC mismatch: the data is damaged");
        }
        return bytes;
      });
    });
  }

 private:
  /// Looked up only now, because reading every local header would page in much of the file.
  Bytes stored(const Member& member) {
    if ((member.info.flag & 1) != 0) fail("it is encrypted");
    const std::lock_guard lock(mutex_);
    if (unzGoToFilePos64(handle_, &member.place) != UNZ_OK ||
        unzOpenCurrentFile2(handle_, nullptr, nullptr, /*raw=*/1) != UNZ_OK) {
      fail("its header is damaged, or disagrees with the directory on its size or CRC");
    }
    const std::uint64_t start = unzGetCurrentFileZStreamPos64(handle_);
    unzCloseCurrentFile(handle_);
    Cursor cursor(content_);
    cursor.text(start);
    return cursor.bytes(member.info.compressed_size);
  }

  Bytes inflated(const Member& member, size_t size) {
    if (member.info.compression_method != Z_DEFLATED) {
      fail("compression method {} is not supported: unzip it and zip it again with deflate",
           member.info.compression_method);
    }
    Inflater inflater(stored(member).view, -MAX_WBITS);
    std::vector<std::byte> out(size);
    if (inflater.read(out) != size) fail("it is truncated: it should hold {} bytes", size);
    return own_bytes(std::move(out));
  }

  Bytes content_;
  std::string file_;
  MemoryFile memory_;
  unzFile handle_;
  std::mutex mutex_;
};

bool is_zip(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  return text.starts_with("PK\3\4") || text.starts_with("PK\5\6");
}

Zip::Zip(const Bytes& content, Reading& reading)
    : archive_(std::make_shared<Archive>(content, path_text(reading.path()))) {
  for (Member& member : archive_->list(reading)) {
    const std::string name = member.name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store")) {
      continue;
    }
    if (!members_.emplace(name, std::make_shared<const Member>(std::move(member))).second) {
      fail("the zip archive has two members named '{}'", name);
    }
    names_.push_back(name);
  }
}

std::optional<std::string> Zip::folder_of(std::string_view name) const {
  std::optional<std::string> outermost;
  for (const std::string& path : names_) {
    if (!path.ends_with(name)) continue;
    const std::string folder = path.substr(0, path.size() - name.size());
    if (!folder.empty() && !folder.ends_with('/')) continue;
    if (!outermost || folder.size() < outermost->size()) outermost = folder;
  }
  return outermost;
}

const std::shared_ptr<const Zip::Member>& Zip::member(std::string_view name) const {
  const auto found = members_.find(name);
  if (found == members_.end()) fail("the zip archive has no member '{}'", name);
  return found->second;
}

Storage Zip::storage(std::string_view name) const {
  const auto& found = member(name);
  const size_t size = found->info.uncompressed_size;
  return {size, [archive = archive_, found, size] { return archive->unpack(*found, size, true); }};
}

Bytes Zip::head(std::string_view name, size_t size) const {
  const Member& found = *member(name);
  return archive_->unpack(found, std::min<size_t>(size, found.info.uncompressed_size), false);
}

bool is_gzip(const Bytes& content) { return as_text(content.view).starts_with("\x1f\x8b\x08"); }

Bytes gunzip(const Bytes& content, Reading& reading) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  // The first pass only measures, so that a file past the limit is refused with nothing allocated.
  const auto inflate_all = [&](const std::function<void(std::span<const std::byte>)>& take) {
    std::vector<std::byte> chunk(1 << 16);
    for (Bytes rest = content; is_gzip(rest);) {
      Inflater inflater(rest.view, kGzipWindow);
      while (const size_t got = inflater.read(chunk)) take(std::span(chunk).first(got));
      rest.view = inflater.unread();
    }
  };
  size_t size = 0;
  inflate_all([&](auto chunk) {
    reading.unpack(chunk.size());
    size += chunk.size();
  });
  std::vector<std::byte> out;
  out.reserve(size);
  inflate_all([&](auto chunk) { out.insert(out.end(), chunk.begin(), chunk.end()); });
  return own_bytes(std::move(out));
}

}  // namespace refcnn

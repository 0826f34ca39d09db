#include "loaders/zip.hpp"

#include <zlib.h>

#include <algorithm>

#include "loaders/cursor.hpp"
#include "loaders/zip_records.hpp"

namespace refcnn {
namespace {

/// The entries of the directory, which the records at the archive's end point to.
Bytes directory_of(const Bytes& content) {
  using namespace zip_records;
  constexpr size_t kEndSize = 22, kLocatorSize = 20, kLongestComment = 0xFFFF;
  const std::string_view text = as_text(content.view);
  const auto from = [&](std::uint64_t offset) {
    Cursor in(content);
    in.text(offset);
    return in;
  };
  const size_t earliest = text.size() - std::min(text.size(), kEndSize + kLongestComment);
  // The signature can also occur in a comment, or in an archive that this one holds.
  for (std::string_view tail = text.substr(earliest); tail.rfind(kEnd) != tail.npos;) {
    tail = tail.substr(0, tail.rfind(kEnd));
    std::uint64_t end = earliest + tail.size();
    if (text.size() - end < kEndSize) continue;
    Cursor in = from(end + 12);  // Past the numbers of disks and entries.
    std::uint64_t size = in.read<std::uint32_t>();
    std::uint64_t offset = in.read<std::uint32_t>();
    if (end >= kLocatorSize && text.substr(end - kLocatorSize).starts_with(kEnd64Locator)) {
      end = from(end - kLocatorSize + 8).read<std::uint64_t>();
      if (end > text.size() || !text.substr(end).starts_with(kEnd64)) continue;
      in = from(end + 40);  // Past its own size, the versions, and the same numbers.
      size = in.read<std::uint64_t>();
      offset = in.read<std::uint64_t>();
    }
    if (offset <= end && size == end - offset) return slice(content, offset, size);
  }
  fail("the zip archive is truncated: the directory at its end is missing");
}

/// The content of the ZIP64 field among an entry's extra fields, or no bytes.
Bytes zip64_field(const Bytes& extra) {
  for (Cursor in(extra); in.remaining() >= 4;) {
    const auto id = in.read<std::uint16_t>();
    const size_t size = in.read<std::uint16_t>();
    Bytes field = in.bytes(std::min(size, in.remaining()));
    if (id == zip_records::kZip64Field) return field;
  }
  return {};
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
  /// Reads one entry of the directory. Later errors name the file of `reading`.
  Member(Cursor& directory, Bytes whole, const Reading& reading);

  /// The first `wanted` bytes.
  Bytes unpack(size_t wanted) const;

  Bytes archive;
  std::string file;
  std::string name;
  std::uint16_t flags, method;
  std::uint32_t crc;
  std::uint64_t packed_size, size, header_offset;

 private:
  Bytes packed() const;
  Bytes inflated(size_t wanted) const;
};

Zip::Member::Member(Cursor& directory, Bytes whole, const Reading& reading)
    : archive(std::move(whole)), file(path_text(reading.path())) {
  if (directory.text(4) != zip_records::kDirectoryEntry) fail("an entry has no signature");
  directory.text(4);  // Versions.
  flags = directory.read<std::uint16_t>();
  method = directory.read<std::uint16_t>();
  directory.text(4);  // Time and date.
  crc = directory.read<std::uint32_t>();
  packed_size = directory.read<std::uint32_t>();
  size = directory.read<std::uint32_t>();
  const auto name_size = directory.read<std::uint16_t>();
  const auto extra_size = directory.read<std::uint16_t>();
  const auto comment_size = directory.read<std::uint16_t>();
  directory.text(8);  // Disk and attributes.
  header_offset = directory.read<std::uint32_t>();
  name = directory.text(name_size);
  Cursor wide(zip64_field(directory.bytes(extra_size)));
  for (std::uint64_t* field : {&size, &packed_size, &header_offset}) {
    if (*field == zip_records::kInZip64Field) *field = wide.read<std::uint64_t>();
  }
  directory.text(comment_size);
}

/// Looked up only when it is needed, because every local header lies in another page of the file.
Bytes Zip::Member::packed() const {
  if ((flags & 1) != 0) fail("it is encrypted");
  Cursor in(archive);
  in.text(header_offset);
  Cursor header(snapshot(in.bytes(zip_records::kLocalHeaderSize)));
  if (header.text(4) != zip_records::kLocalHeader) fail("its header is damaged");
  header.text(22);                        // What the directory repeats.
  in.text(header.read<std::uint16_t>());  // The name.
  in.text(header.read<std::uint16_t>());  // Extra fields.
  return in.bytes(packed_size);
}

Bytes Zip::Member::inflated(size_t wanted) const {
  if (method != Z_DEFLATED) {
    fail("compression method {} is not supported: unzip it and zip it again with deflate", method);
  }
  Bytes input = packed();
  // A code takes at most two bytes for each byte that it gives, and the rest is room for tables.
  constexpr size_t kRoomForTables = 1 << 16;
  if (wanted < size)
    input = slice(input, 0, std::min(input.view.size(), 2 * wanted + kRoomForTables));
  input = snapshot(input);
  Inflater inflater(input.view, -MAX_WBITS);
  std::vector<std::byte> out(wanted);
  if (inflater.read(out) != wanted) fail("it is truncated: it should hold {} bytes", wanted);
  return own_bytes(std::move(out));
}

Bytes Zip::Member::unpack(size_t wanted) const {
  return in_file(file, [&] {
    return within(fmt::format("zip member '{}'", name), [&] {
      Bytes bytes = method == 0 ? snapshot(Cursor(packed()).bytes(wanted)) : inflated(wanted);
      const auto* first = reinterpret_cast<const Bytef*>(bytes.view.data());
      // PyTorch writes 0 when it is told not to compute CRCs.
      if (wanted == size && crc != 0 && crc32_z(0, first, wanted) != crc) {
        fail("CRC mismatch: the data is damaged");
      }
      return bytes;
    });
  });
}

bool is_zip(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  return text.starts_with(zip_records::kLocalHeader) || text.starts_with(zip_records::kEnd);
}

Zip::Zip(const Bytes& content, Reading& reading) {
  // The stated number of entries goes unused: some writers let it stop or wrap at 65,535.
  Cursor directory(directory_of(content));
  for (std::uint64_t count = 1; directory.remaining() > 0; ++count) {
    reading.check_keys(count);
    const auto entry = within("the directory of the zip archive is damaged", [&] {
      return std::make_shared<const Member>(directory, content, reading);
    });
    reading.unpack(entry->size);
    const std::string& name = entry->name;
    if (name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store")) {
      continue;
    }
    if (!members_.emplace(name, entry).second) {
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
  return {found->size, [found] { return found->unpack(found->size); }};
}

Bytes Zip::head(std::string_view name, size_t size) const {
  const Member& found = *member(name);
  return found.unpack(std::min<size_t>(size, found.size));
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

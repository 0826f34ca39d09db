#include <zlib.h>

#include <algorithm>

#include "core/fail.hpp"
#include "loaders/zip.hpp"
#include "loaders/zip_records.hpp"

namespace refcnn {
namespace {

/// The versions of the format that a reader needs, without and with ZIP64.
constexpr int kPlainZipVersion = 20, kZip64Version = 45;

/// Little-endian fields in a row. A value that is too large for its field becomes the field's
/// largest, which is how the format says that a ZIP64 record holds it.
class ZipRecord {
 public:
  ZipRecord& u16(std::uint64_t value) { return number(std::min<std::uint64_t>(value, 0xFFFF), 2); }
  ZipRecord& u32(std::uint64_t value) {
    return number(std::min<std::uint64_t>(value, 0xFFFFFFFF), 4);
  }
  ZipRecord& u64(std::uint64_t value) { return number(value, 8); }
  ZipRecord& text(std::string_view more) {
    bytes += more;
    return *this;
  }

  std::string bytes;

 private:
  ZipRecord& number(std::uint64_t value, int size) {
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(value >> (8 * i));
    return *this;
  }
};

/// The extra field for those of the values that 32 bits cannot hold, or nothing.
std::string zip64_field_for(std::initializer_list<std::uint64_t> values) {
  ZipRecord wide;
  for (const std::uint64_t value : values) {
    if (value >= zip_records::kInZip64Field) wide.u64(value);
  }
  if (wide.bytes.empty()) return {};
  return ZipRecord().u16(zip_records::kZip64Field).u16(wide.bytes.size()).text(wide.bytes).bytes;
}

}  // namespace

void ZipWriter::add(const std::string& name, std::string_view head,
                    std::span<const std::byte> body) {
  constexpr size_t kAlignment = 64;
  constexpr int kUtf8Names = 1 << 11;
  constexpr int kFirstDayOf1980 = 0x21;  // A fixed date makes the output reproducible.
  if (name.size() > 0xFFFF || name.find('\0') != std::string::npos) {
    fail("a zip archive cannot hold the name '{}'", name.substr(0, 80));
  }
  uLong crc = 0;
  for (const std::span<const std::byte> part : {std::as_bytes(std::span(head)), body}) {
    // zlib takes a null pointer as a request to start again.
    if (!part.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  const std::uint64_t size = head.size() + body.size(), offset = file_.position();
  const std::string wide = zip64_field_for({size, size, offset});
  const int version = wide.empty() ? kPlainZipVersion : kZip64Version;
  ZipRecord shared;
  shared.u16(version).u16(kUtf8Names).u16(/*method*/ 0).u16(/*time*/ 0).u16(kFirstDayOf1980);
  shared.u32(crc).u32(size).u32(size).u16(name.size());

  // Readers skip an extra field that they do not know, so one serves as padding.
  ZipRecord extra;
  extra.text(zip64_field_for({size, size})).text("FB");
  const size_t start =
      offset + zip_records::kLocalHeaderSize + name.size() + extra.bytes.size() + 2;
  const size_t padding = (kAlignment - start % kAlignment) % kAlignment;
  extra.u16(padding).text(std::string(padding, '\0'));

  ZipRecord header;
  header.text(zip_records::kLocalHeader).text(shared.bytes).u16(extra.bytes.size());
  file_.write(header.text(name).text(extra.bytes).text(head).bytes);
  if (!body.empty()) file_.write(body);

  ZipRecord entry;
  entry.text(zip_records::kDirectoryEntry).u16(version).text(shared.bytes).u16(wide.size());
  entry.u16(/*comment*/ 0).u16(/*disk*/ 0).u16(/*attributes*/ 0).u32(0).u32(offset);
  directory_ += entry.text(name).text(wide).bytes;
  ++count_;
}

void ZipWriter::finish() {
  const std::uint64_t offset = file_.position(), size = directory_.size();
  file_.write(directory_);
  ZipRecord end;
  if (count_ >= 0xFFFF || offset + size >= zip_records::kInZip64Field) {
    constexpr int kRestOfRecord = 44;
    end.text(zip_records::kEnd64).u64(kRestOfRecord).u16(kZip64Version).u16(kZip64Version);
    end.u32(/*disk*/ 0).u32(0).u64(count_).u64(count_).u64(size).u64(offset);
    end.text(zip_records::kEnd64Locator).u32(/*disk*/ 0).u64(offset + size).u32(/*disks*/ 1);
  }
  end.text(zip_records::kEnd).u16(/*disk*/ 0).u16(0).u16(count_).u16(count_).u32(size).u32(offset);
  file_.write(end.u16(/*comment*/ 0).bytes);
}

}  // namespace refcnn

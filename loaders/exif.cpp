#include "loaders/exif.hpp"

#include <algorithm>

#include "core/shape.hpp"
#include "loaders/cursor.hpp"
#include "loaders/webp.hpp"

namespace refcnn {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kExifMark = "Exif\0\0"sv;

size_t read_unsigned(Cursor& in, size_t bytes, bool big_endian = true) {
  if (big_endian) return in.read_big_endian(bytes);
  return bytes == 2 ? in.read<std::uint16_t>() : in.read<std::uint32_t>();
}

Bytes exif_of_jpeg(Cursor in) {
  constexpr size_t kApp1 = 0xE1;
  constexpr size_t kStartOfScan = 0xDA;
  in.text(2);
  while (read_unsigned(in, 1) == 0xFF) {
    if (in.rest().starts_with('\xff')) continue;  // Padding.
    const size_t marker = read_unsigned(in, 1);
    if (marker == kStartOfScan) break;
    Bytes segment = in.bytes(read_unsigned(in, 2) - 2);
    if (marker == kApp1 && as_text(segment.view).starts_with(kExifMark)) return segment;
  }
  return {};
}

Bytes exif_of_png(Cursor in) {
  in.text(8);
  while (in.remaining() > 0) {
    const size_t size = read_unsigned(in, 4);
    if (in.text(4) == "eXIf") return in.bytes(size);
    in.text(size + 4);
  }
  return {};
}

Bytes exif_of_webp(Cursor in) {
  in.text(12);
  while (in.remaining() > 0) {
    const std::string_view name = in.text(4);
    const size_t size = in.read<std::uint32_t>();
    if (name == "EXIF") return in.bytes(size);
    in.text(size + size % 2);
  }
  return {};
}

/// EXIF data is a TIFF file, whose first directory holds the tag.
int orientation_in(const Bytes& exif) {
  constexpr size_t kOrientationTag = 0x0112;
  constexpr size_t kLongType = 4;
  Cursor in(exif);
  if (in.rest().starts_with(kExifMark)) in.text(kExifMark.size());
  Cursor header = in;
  const bool big_endian = header.text(4).starts_with("MM");
  in.text(read_unsigned(header, 4, big_endian));
  for (size_t left = read_unsigned(in, 2, big_endian); left > 0; --left) {
    Cursor entry(in.bytes(12));
    if (read_unsigned(entry, 2, big_endian) != kOrientationTag) continue;
    const size_t type = read_unsigned(entry, 2, big_endian);
    entry.text(4);
    const size_t value = read_unsigned(entry, type == kLongType ? 4 : 2, big_endian);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace

int exif_orientation(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  try {
    Bytes exif;
    if (text.starts_with("\xff\xd8")) exif = exif_of_jpeg(Cursor(content));
    if (text.starts_with("\x89PNG")) exif = exif_of_png(Cursor(content));
    if (is_webp(text)) exif = exif_of_webp(Cursor(content));
    return exif.view.empty() ? 1 : orientation_in(exif);
  } catch (const Error&) {
    return 1;  // Cameras and editors leave damaged EXIF data in sound pictures.
  }
}

}  // namespace refcnn

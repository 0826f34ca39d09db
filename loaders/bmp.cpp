#include "loaders/bmp.hpp"

#include <algorithm>
#include <array>

#include "image/pixel_format.hpp"
#include "loaders/cursor.hpp"
#include "loaders/pictures.hpp"

namespace refcnn {
namespace {

using Rgb = std::array<std::uint8_t, 3>;

struct BmpHeader {
  enum Compression : std::uint32_t { kNone, kRuns8, kRuns4, kMasks };

  int64_t width = 0, height = 0;
  bool top_down = false;
  int bits = 0;
  std::uint32_t compression = kNone;
  /// The bits of red, green and blue in a pixel of over 8 bits.
  std::array<std::uint32_t, 3> masks = {0xFF0000, 0xFF00, 0xFF};
  std::uint32_t alpha_mask = 0;
  /// An index past the stored colours is black.
  std::array<Rgb, 256> palette{};
  size_t pixels_offset = 0;
};

void require_known_coding(const BmpHeader& header) {
  const int bits = header.bits;
  const bool direct = bits == 16 || bits == 24 || bits == 32;
  const std::array fits = {direct || bits == 1 || bits == 4 || bits == 8, bits == 8, bits == 4,
                           direct};
  if (header.compression >= fits.size() || !fits[header.compression]) {
    fail("a BMP picture of {} bits with compression {} cannot be read: convert it to PNG", bits,
         header.compression);
  }
}

BmpHeader read_bmp_header(const Bytes& content) {
  constexpr size_t kCoreSize = 12, kInfoSize = 40, kSizeWithAlpha = 56;
  BmpHeader header;
  Cursor in(content);
  in.text(10);  // The signature and the file's size.
  header.pixels_offset = in.read<std::uint32_t>();
  const size_t size = in.read<std::uint32_t>();
  const bool core = size == kCoreSize;  // OS/2's, with narrow sizes and 3 bytes to a colour.
  if (!core && size < kInfoSize) fail("a BMP header of {} bytes cannot be read", size);
  Cursor fields(in.bytes(size - 4));
  header.width = core ? fields.read<std::uint16_t>() : fields.read<std::int32_t>();
  const int64_t height = core ? fields.read<std::uint16_t>() : fields.read<std::int32_t>();
  header.top_down = height < 0;
  header.height = std::abs(height);
  fields.text(2);  // Planes.
  header.bits = fields.read<std::uint16_t>();
  size_t colours = 0;
  if (!core) {
    header.compression = fields.read<std::uint32_t>();
    fields.text(12);  // The size of the pixels, and the resolution.
    colours = fields.read<std::uint32_t>();
    fields.text(4);  // Important colours.
  }
  require_known_coding(header);
  if (header.bits == 16) header.masks = {0x7C00, 0x3E0, 0x1F};
  if (header.compression == BmpHeader::kMasks) {
    std::array<std::uint32_t, 3> masks{};
    for (std::uint32_t& mask : masks)
      mask = (size == kInfoSize ? in : fields).read<std::uint32_t>();
    if (masks != std::array<std::uint32_t, 3>{}) header.masks = masks;
    if (size >= kSizeWithAlpha && header.bits == 32)
      header.alpha_mask = fields.read<std::uint32_t>();
  }
  if (header.bits <= 8) {
    const size_t colour_size = core ? 3 : 4;
    if (colours == 0) colours = size_t{1} << header.bits;
    // Some writers store fewer colours than they state, and some point at the palette.
    if (header.pixels_offset > in.position()) {
      colours = std::min(colours, (header.pixels_offset - in.position()) / colour_size);
    }
    for (size_t i = 0; i < std::min(colours, header.palette.size()); ++i) {
      std::copy_n(in.text(colour_size).begin(), 3, header.palette[i].rbegin());
    }
  }
  header.pixels_offset = std::max(header.pixels_offset, in.position());
  return header;
}

/// Pixel `x` of a row: an index, or the bits of its channels.
std::uint32_t bmp_pixel(std::string_view row, size_t x, int bits) {
  std::uint32_t pixel = 0;
  std::memcpy(&pixel, &row[x * bits / 8], (bits + 7) / 8);
  return bits >= 8 ? pixel : pixel >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

std::uint8_t bmp_level(std::uint32_t pixel, std::uint64_t mask) {
  return mask == 0 ? 0 : static_cast<std::uint8_t>((pixel & mask) * 255 / mask);
}

Rgb bmp_colour(const BmpHeader& header, std::uint32_t pixel) {
  if (header.bits <= 8) return header.palette[pixel];
  const auto& [red, green, blue] = header.masks;
  return {bmp_level(pixel, red), bmp_level(pixel, green), bmp_level(pixel, blue)};
}

/// One index for each pixel, in the stored order of rows. Pixels that are skipped have index 0.
std::vector<std::uint8_t> expand_runs(const BmpHeader& header, Cursor in) {
  enum Escape { kEndOfRow, kEndOfPicture, kSkip };
  std::vector<std::uint8_t> indices(header.width * header.height);
  int64_t x = 0, y = 0;
  const auto put = [&](std::uint32_t index) {
    if (x < header.width) indices[y * header.width + x] = static_cast<std::uint8_t>(index);
    ++x;
  };
  while (y < header.height) {
    const int count = in.read<std::uint8_t>();
    const std::string_view value = in.text(1);
    const int escape = static_cast<std::uint8_t>(value[0]);
    if (count > 0) {
      for (int i = 0; i < count; ++i) put(bmp_pixel(value, i % (8 / header.bits), header.bits));
    } else if (escape == kEndOfRow) {
      x = 0;
      ++y;
    } else if (escape == kEndOfPicture) {
      break;
    } else if (escape == kSkip) {
      x += in.read<std::uint8_t>();
      y += in.read<std::uint8_t>();
    } else {  // That many pixels as they are, padded to 16 bits.
      const std::string_view literal = in.text((escape * header.bits + 15) / 16 * size_t{2});
      for (int i = 0; i < escape; ++i) put(bmp_pixel(literal, i, header.bits));
    }
  }
  return indices;
}

}  // namespace

Image decode_bmp(const Bytes& content, const ImageLoadOptions& options) {
  const BmpHeader header = read_bmp_header(content);
  require_picture_size(header.width, header.height, options.limits);
  Cursor in(content);
  in.text(header.pixels_offset);
  const bool runs =
      header.compression == BmpHeader::kRuns8 || header.compression == BmpHeader::kRuns4;
  if (runs) in = Cursor(own_bytes(expand_runs(header, in)));
  const int bits = runs ? 8 : header.bits;
  const size_t row_size = (header.width * bits + 7) / 8;
  const size_t stride = runs ? row_size : (row_size + 3) / 4 * 4;
  const std::string_view rows = in.text(stride * (header.height - 1) + row_size);

  const bool alpha = options.alpha && header.alpha_mask != 0;
  Image image = blank_image(header.height, header.width, format_with(alpha ? 4 : 3));
  auto out = image.pixels.begin();
  for (int64_t y = 0; y < header.height; ++y) {
    const std::string_view row =
        rows.substr(stride * (header.top_down ? y : header.height - 1 - y));
    for (int64_t x = 0; x < header.width; ++x) {
      const std::uint32_t pixel = bmp_pixel(row, x, bits);
      out = std::copy_n(bmp_colour(header, pixel).begin(), 3, out);
      if (alpha) *out++ = bmp_level(pixel, header.alpha_mask);
    }
  }
  return image;
}

}  // namespace refcnn

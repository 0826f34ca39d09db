#include "loaders/pictures.hpp"

#include <zlib.h>

#include <algorithm>
#include <climits>

#include "core/fail.hpp"
#include "core/shape.hpp"
#include "image/orientation.hpp"
#include "image/pixel_format.hpp"
#include "loaders/bmp.hpp"
#include "loaders/cursor.hpp"
#include "loaders/exif.hpp"
#include "loaders/file_writer.hpp"
#include "loaders/jpeg.hpp"
#include "loaders/tiff.hpp"
#include "loaders/webp.hpp"
#include "loaders/wrong_files.hpp"

// Static, so that an application's own copy of stb does not collide with this one.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ONLY_PNG
#define STBI_ONLY_GIF
#define STBI_ONLY_PNM
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) static_cast<void>(0)
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STBI_WRITE_NO_STDIO
#pragma GCC diagnostic ignored "-Wunused-function"
#include <stb_image.h>
#include <stb_image_write.h>

namespace refcnn {
namespace {

using namespace std::string_view_literals;

bool is_pnm(std::string_view text) {
  return text.size() > 2 && text[0] == 'P' && (text[1] == '5' || text[1] == '6') &&
         " \t\r\n"sv.find(text[2]) != std::string_view::npos;
}

bool is_heic_or_avif(std::string_view text) {
  // Videos come in the same container, under other brands.
  constexpr std::string_view kBrands[] = {"ftyphei", "ftyphev", "ftypmif1", "ftypmsf1", "ftypavi"};
  return text.size() >= 12 && std::ranges::any_of(kBrands, [&](std::string_view brand) {
           return text.substr(4).starts_with(brand);
         });
}

/// stb_image fills in what is missing from some formats with zeros, so a read past the end has to
/// be noticed here.
struct Source {
  std::string_view rest;
  bool overrun = false;

  static int read(void* user, char* out, int wanted) {
    auto& source = *static_cast<Source*>(user);
    const size_t size = source.rest.copy(out, wanted);
    source.rest.remove_prefix(size);
    // A request of another size than stb's own buffer is for pixels, which must all be there.
    const bool buffering = wanted == sizeof(stbi__context::buffer_start);
    source.overrun |= buffering ? size == 0 : size < static_cast<size_t>(wanted);
    return static_cast<int>(size);
  }
  static void skip(void* user, int count) {
    auto& rest = static_cast<Source*>(user)->rest;
    rest.remove_prefix(std::min<size_t>(count, rest.size()));
  }
  static int at_end(void* user) { return static_cast<Source*>(user)->rest.empty() ? 1 : 0; }
};

/// stb_image takes every PNM file's samples as bytes of up to 255.
void require_full_range_pnm(std::string_view text) {
  text.remove_prefix(2);
  std::string_view field;
  for (int fields = 0; fields < 3 && !text.empty();) {
    const size_t end =
        std::min(text.find_first_of(text[0] == '#' ? "\r\n" : " \t\r\n"), text.size());
    field = text.substr(0, end);
    fields += !field.empty() && field[0] != '#' ? 1 : 0;
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (field != "255")
    fail("a PNM picture's largest value must be 255, not '{}'", field.substr(0, 20));
}

Image decode_with_stb(std::string_view text, const Limits& limits, bool alpha = false) {
  if (text.size() > INT_MAX) fail("a picture file of over 2 GB cannot be read");
  const auto* bytes = reinterpret_cast<const stbi_uc*>(text.data());
  const int size = static_cast<int>(text.size());
  int width = 0;
  int height = 0;
  int stored = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, &stored) == 0) {
    fail("the picture's header is damaged or truncated, or the picture is too large");
  }
  require_picture_size(width, height, limits);
  // Pillow keeps the high byte of 16-bit colour, as stb_image does, but clips 16-bit gray to 255.
  if (stored == 1 && stbi_is_16_bit_from_memory(bytes, size) != 0) {
    fail("a 16-bit gray picture has no agreed 8-bit form: save it with 8 bits, or as a tensor");
  }
  const int channels = alpha ? 4 : stored <= 2 ? 1 : 3;
  Source source{text};
  const stbi_io_callbacks callbacks{Source::read, Source::skip, Source::at_end};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_callbacks(&callbacks, &source, &width, &height, &stored, channels),
      stbi_image_free);
  if (source.overrun) fail("the picture is truncated");
  if (!pixels || width <= 0 || height <= 0) {
    const char* reason = pixels ? nullptr : stbi_failure_reason();
    fail("the picture is damaged or truncated ({})", reason != nullptr ? reason : "no pixels");
  }
  return {{pixels.get(), pixels.get() + int64_t{width} * height * channels},
          width,
          height,
          format_with(channels)};
}

Image decode_pnm(const Bytes& content, const ImageLoadOptions& options) {
  require_full_range_pnm(as_text(content.view));
  return decode_with_stb(as_text(content.view), options.limits);
}

/// stb_image checks no checksum, so a damaged byte would pass as other pixels. It also reads memory
/// that it never set for an index past the palette, so the palette is filled up with black.
Image decode_png(const Bytes& content, const ImageLoadOptions& options) {
  constexpr size_t kFullPalette = size_t{256} * 3;
  constexpr std::string_view kFullPaletteLength = "\0\0\3\0"sv;
  Cursor in(content);
  constexpr size_t kColourType = 13;  // In IHDR, after the chunk's name.
  constexpr int kHasAlpha = 4;
  bool transparent = false;
  std::string mended(in.text(8));
  for (std::string_view chunk; !chunk.starts_with("IEND");) {
    const size_t start = in.position();
    const size_t length = in.read_big_endian(4);
    chunk = in.text(4 + length);
    if (crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size()) !=
        in.read_big_endian(4)) {
      fail("CRC mismatch: the picture is damaged");
    }
    transparent |=
        chunk.starts_with("tRNS") || (chunk.starts_with("IHDR") && chunk.size() > kColourType &&
                                      (chunk[kColourType] & kHasAlpha) != 0);
    if (chunk.starts_with("PLTE") && length < kFullPalette) {
      mended.append(kFullPaletteLength)
          .append(chunk)
          .append(kFullPalette - length + /*CRC*/ 4, '\0');
    } else {
      mended += as_text(content.view).substr(start, in.position() - start);
    }
  }
  return decode_with_stb(mended, options.limits, options.alpha && transparent);
}

/// The first frame. Pillow gives a transparent pixel its palette's colour, where stb_image would
/// leave it out, so the frame is made opaque.
Image decode_gif(const Bytes& content, const ImageLoadOptions& options) {
  constexpr int kExtension = 0x21, kGraphicControl = 0xF9, kHasPalette = 0x80, kTransparent = 1;
  std::string opaque(as_text(content.view));
  Cursor in(content);
  in.text(6);
  const std::string_view size = in.text(4);
  const int flags = in.read<std::uint8_t>();
  in.text(2 + ((flags & kHasPalette) != 0 ? 6 << (flags & 7) : 0));
  while (in.read<std::uint8_t>() == kExtension) {
    const bool control = in.read<std::uint8_t>() == kGraphicControl;
    if (control && in.remaining() > 1) opaque[in.position() + 1] &= ~kTransparent;
    while (!in.text(in.read<std::uint8_t>()).empty()) {
    }
  }
  if (in.read<std::uint32_t>() != 0 || in.text(4) != size) {
    fail(
        "the first frame does not fill the GIF picture, and decoders differ on the rest: convert "
        "it to PNG");
  }
  Image colours = decode_with_stb(opaque, options.limits);
  if (!options.alpha || opaque == as_text(content.view)) return colours;
  Image rgba = decode_with_stb(as_text(content.view), options.limits, true);
  for (int64_t i = 0; i < rgba.height * rgba.width; ++i)
    std::copy_n(&colours.pixels[3 * i], 3, &rgba.pixels[4 * i]);
  return rgba;
}

using PictureDecoder = Image (*)(const Bytes&, const ImageLoadOptions&);

/// Null where the content is no picture that can be read.
PictureDecoder decoder_for(std::string_view text) {
  if (text.starts_with("\x89PNG")) return decode_png;
  if (text.starts_with("\xff\xd8\xff")) return decode_jpeg;
  if (text.starts_with("GIF8")) return decode_gif;
  if (text.starts_with("BM") && text.size() > 17 && text.substr(15, 3) == "\0\0\0"sv)
    return decode_bmp;
  if (is_webp(text)) return decode_webp;
  if (is_tiff(text)) return decode_tiff;
  return is_pnm(text) ? decode_pnm : nullptr;
}

}  // namespace

void require_picture_size(int64_t width, int64_t height, const Limits& limits) {
  if (width < 1 || height < 1) fail("the picture is damaged: its size is {}x{}", width, height);
  if (width > limits.max_pixels / height) {
    fail("a picture of {}x{} is over the limit of {} pixels (max_pixels)", width, height,
         limits.max_pixels);
  }
}

bool is_picture(const Bytes& content) {
  const std::string_view text = as_text(content.view);
  return decoder_for(text) != nullptr || is_heic_or_avif(text);
}

Image load_image(const Bytes& content, const ImageLoadOptions& options) {
  refuse_failed_download(content);
  const std::string_view text = as_text(content.view);
  if (is_heic_or_avif(text)) fail("HEIC or AVIF pictures cannot be read: convert it to PNG");
  const PictureDecoder decode = decoder_for(text);
  if (decode == nullptr)
    fail("this is not a PNG, JPEG, BMP, GIF, WebP, TIFF or binary PNM picture");
  return upright(decode(content, options), options.exif ? exif_orientation(content) : 1);
}

Image load_image(const std::filesystem::path& path, const ImageLoadOptions& options) {
  return in_file(path_text(path), [&] { return load_image(read_file(path), options); });
}

std::string encode_png(const Image& image) {
  const int channels = image.format == PixelFormat::kGray ? 1 : 3;
  const int64_t size = element_count(Shape{image.height, image.width, channels});
  if (size == 0 || size > INT_MAX / 2 || static_cast<size_t>(size) != image.pixels.size() ||
      (channels == 3 && image.format != PixelFormat::kRgb)) {
    fail("a PNG file takes a gray or RGB picture of 1 byte to 1 GB");
  }
  int length = 0;
  const std::unique_ptr<unsigned char, void (*)(void*)> png(
      stbi_write_png_to_mem(image.pixels.data(), 0, static_cast<int>(image.width),
                            static_cast<int>(image.height), channels, &length),
      stbi_image_free);
  if (!png) throw std::bad_alloc();
  return {png.get(), png.get() + length};
}

void save_png(const std::filesystem::path& path, const Image& image) {
  write_file(path, encode_png(image));
}

}  // namespace refcnn

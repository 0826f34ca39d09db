#include "loaders/tiff.hpp"

#include "core/fail.hpp"

#ifdef REFCNN_TIFF

#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include "core/bytes.hpp"
#include "image/orientation.hpp"
#include "image/pixel_format.hpp"
#include "loaders/pictures.hpp"

namespace refcnn {
namespace {

/// A file in memory that is open in libtiff, whose complaints are kept and never printed.
class TiffFile {
 public:
  explicit TiffFile(std::string_view content) : content_(content) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
        TIFFOpenOptionsAlloc(), TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
    TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
    tiff_.reset(TIFFClientOpenExt(
        "TIFF", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return of(self).content_.size(); }, nullptr, nullptr,
        options.get()));
    if (!tiff_) refuse();
    complaint_ = {};  // Of tags that it could do without.
  }
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  TIFF* get() const { return tiff_.get(); }

  template <class T>
  T tag(std::uint32_t name, T otherwise = 0) const {
    TIFFGetField(get(), name, &otherwise);
    return otherwise;
  }

  /// The strip or tile that starts at this pixel.
  void read_block(int64_t x, int64_t y, int plane, std::span<std::uint8_t> out) {
    const tmsize_t size = std::ssize(out);
    const tmsize_t got =
        TIFFIsTiled(get()) != 0
            ? TIFFReadEncodedTile(get(), TIFFComputeTile(get(), x, y, 0, plane), out.data(), size)
            : TIFFReadEncodedStrip(get(), TIFFComputeStrip(get(), y, plane), out.data(), size);
    if (got != size || complaint_[0] != '\0') refuse();
  }

  [[noreturn]] void refuse() const {
    fail("the picture is damaged, truncated or of a rare kind ({})",
         complaint_[0] != '\0' ? complaint_.data() : "pixels are missing");
  }

 private:
  static TiffFile& of(void* self) { return *static_cast<TiffFile*>(self); }

  static tmsize_t read(thandle_t self, void* out, tmsize_t size) {
    TiffFile& file = of(self);
    if (file.position_ >= file.content_.size()) return 0;
    const size_t got = file.content_.copy(static_cast<char*>(out), size, file.position_);
    file.position_ += got;
    return static_cast<tmsize_t>(got);
  }

  static toff_t seek(thandle_t self, toff_t offset, int from) {
    TiffFile& file = of(self);
    if (from == SEEK_CUR) offset += file.position_;
    if (from == SEEK_END) offset += file.content_.size();
    return file.position_ = offset;
  }

  static int on_error(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    auto& complaint = of(self).complaint_;
    if (complaint[0] == '\0') std::vsnprintf(complaint.data(), complaint.size(), format, arguments);
    return 1;
  }

  /// After these warnings the JPEG and fax decoders make pixels up. Others do no harm.
  static int on_warning(TIFF*, void* self, const char*, const char* format, va_list arguments) {
    Message text{};
    std::vsnprintf(text.data(), text.size(), format, arguments);
    for (const char* sign : {"remature", "length mismatch", "bad Huffman", "instead of RST"}) {
      if (std::strstr(text.data(), sign) != nullptr) of(self).complaint_ = text;
    }
    return 1;
  }

  using Message = std::array<char, 200>;

  std::string_view content_;
  toff_t position_ = 0;
  Message complaint_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

/// What the samples of a pixel mean.
struct TiffCoding {
  int photometric, bits, samples;
  /// How many of the samples give the colour. Any alpha follows them.
  int colours;
  bool has_alpha = false, is_premultiplied = false;
  std::array<const std::uint16_t*, 3> palette{};
};

TiffCoding tiff_coding(const TiffFile& file) {
  constexpr int kMostSamples = 6;  // As in Pillow.
  TiffCoding coding{file.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE),
                    file.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1),
                    file.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)};
  if (coding.photometric == PHOTOMETRIC_YCBCR &&
      file.tag<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
      file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) != PLANARCONFIG_SEPARATE) {
    TIFFSetField(file.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    coding.photometric = PHOTOMETRIC_RGB;
  }
  switch (coding.photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE: coding.colours = 1; break;
    case PHOTOMETRIC_RGB: coding.colours = 3; break;
    case PHOTOMETRIC_SEPARATED: coding.colours = 4; break;
    default: fail("a TIFF picture that is not gray, RGB or CMYK cannot be read: convert it to PNG");
  }
  const int bits = coding.bits;
  const bool is_known = coding.colours == 1 ? bits == 1 || bits == 2 || bits == 4 || bits == 8
                                            : bits == 8 || bits == 16;
  if (!is_known ||
      file.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT) != SAMPLEFORMAT_UINT) {
    fail(
        "this TIFF picture's {}-bit numbers have no agreed 8-bit form: save it with 8 unsigned "
        "bits, or as a tensor",
        bits);
  }
  if (coding.samples < coding.colours || coding.samples > kMostSamples) {
    fail("a TIFF picture of {} channels cannot be read: save it as a tensor", coding.samples);
  }
  auto& [red, green, blue] = coding.palette;
  if (coding.photometric == PHOTOMETRIC_PALETTE &&
      TIFFGetField(file.get(), TIFFTAG_COLORMAP, &red, &green, &blue) == 0) {
    fail("the picture is damaged: it has no palette");
  }
  std::uint16_t count = 0;
  const std::uint16_t* extras = nullptr;
  TIFFGetField(file.get(), TIFFTAG_EXTRASAMPLES, &count, &extras);
  if (coding.samples > coding.colours && count > 0) {
    coding.has_alpha = extras[0] != EXTRASAMPLE_UNSPECIFIED;
    coding.is_premultiplied = extras[0] == EXTRASAMPLE_ASSOCALPHA;
  } else {
    coding.has_alpha = coding.photometric == PHOTOMETRIC_RGB && coding.samples == 4;
  }
  // Bands that are no alpha would be dropped without a word.
  if (coding.colours == 1 && coding.samples > (coding.has_alpha ? 2 : 1)) {
    fail("a TIFF picture of {} bands is not gray or RGB: save it as a tensor", coding.samples);
  }
  return coding;
}

/// Of 16 bits, the high byte.
std::uint8_t tiff_sample(const std::uint8_t* row, int64_t index, int bits) {
  if (bits == 8) return row[index];
  if (bits == 16)
    return load_unaligned<std::uint16_t>(reinterpret_cast<const std::byte*>(row + 2 * index)) >> 8;
  return row[index * bits / 8] >> (8 - bits - index * bits % 8) & ((1 << bits) - 1);
}

/// A byte for each sample, as height by width by samples.
std::vector<std::uint8_t> tiff_samples(TiffFile& file, const TiffCoding& coding, int64_t height,
                                       int64_t width, const Limits& limits) {
  const bool tiled = TIFFIsTiled(file.get()) != 0;
  const int64_t block_width = tiled ? file.tag<std::uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const int64_t block_height =
      tiled ? file.tag<std::uint32_t>(TIFFTAG_TILELENGTH)
            : std::min<int64_t>(file.tag<std::uint32_t>(TIFFTAG_ROWSPERSTRIP, height), height);
  within("its tiles", [&] { require_picture_size(block_width, block_height, limits); });
  const bool planar = file.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int planes = planar ? coding.samples : 1, together = coding.samples / planes;
  const int64_t row_size = (block_width * together * coding.bits + 7) / 8;
  std::vector<std::uint8_t> block(row_size * block_height),
      samples(height * width * coding.samples);
  for (int plane = 0; plane < planes; ++plane) {
    for (int64_t top = 0; top < height; top += block_height) {
      const int64_t rows = std::min(block_height, height - top);
      for (int64_t left = 0; left < width; left += block_width) {
        file.read_block(left, top, plane,
                        std::span(block).first(row_size * (tiled ? block_height : rows)));
        const int64_t length = std::min(block_width, width - left) * together;
        for (int64_t y = 0; y < rows; ++y) {
          std::uint8_t* out = &samples[((top + y) * width + left) * coding.samples + plane];
          for (int64_t i = 0; i < length; ++i)
            out[i * planes] = tiff_sample(&block[y * row_size], i, coding.bits);
        }
      }
    }
  }
  return samples;
}

int tiff_level(const TiffCoding& coding, const std::uint8_t* pixel, int channel) {
  const auto gray = [&] { return pixel[0] * 255 / ((1 << coding.bits) - 1); };
  switch (coding.photometric) {
    case PHOTOMETRIC_MINISWHITE: return 255 - gray();
    case PHOTOMETRIC_MINISBLACK: return gray();
    case PHOTOMETRIC_PALETTE: return coding.palette[channel][pixel[0]] >> 8;
    case PHOTOMETRIC_SEPARATED: {
      const int white = 255 - pixel[3];
      return white - (pixel[channel] * white + 127) / 255;
    }
    default: return pixel[channel];
  }
}

}  // namespace

Image decode_tiff(const Bytes& content, const ImageLoadOptions& options) {
  TiffFile file(as_text(content.view));
  const int64_t width = file.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  const int64_t height = file.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  require_picture_size(width, height, options.limits);
  const TiffCoding coding = tiff_coding(file);
  const std::vector<std::uint8_t> samples =
      tiff_samples(file, coding, height, width, options.limits);
  const bool keeps_alpha = options.alpha && coding.has_alpha;
  const bool is_gray = coding.colours == 1 && coding.photometric != PHOTOMETRIC_PALETTE;
  const int colours = is_gray && !keeps_alpha ? 1 : 3;
  Image image = blank_image(height, width, format_with(keeps_alpha ? 4 : colours));
  std::uint8_t* out = image.pixels.data();
  for (size_t i = 0; i < samples.size(); i += coding.samples) {
    const int alpha = coding.has_alpha ? samples[i + coding.colours] : 255;
    for (int channel = 0; channel < colours; ++channel) {
      int level = tiff_level(coding, &samples[i], channel);
      if (coding.is_premultiplied) level = alpha == 0 ? 0 : std::min(level * 255 / alpha, 255);
      *out++ = static_cast<std::uint8_t>(level);
    }
    if (keeps_alpha) *out++ = static_cast<std::uint8_t>(alpha);
  }
  const int orientation = options.exif ? file.tag<std::uint16_t>(TIFFTAG_ORIENTATION, 1) : 1;
  return upright(std::move(image), orientation);
}

}  // namespace refcnn

#else

refcnn::Image refcnn::decode_tiff(const Bytes&, const ImageLoadOptions&) {
  fail("this build of refcnn reads no TIFF (REFCNN_TIFF is off): convert the picture to PNG");
}

#endif

#include "loaders/jpeg.hpp"

#include "core/fail.hpp"
#include "loaders/pictures.hpp"

#ifdef REFCNN_JPEG

#include <csetjmp>
#include <cstdio>

// The first needs <cstdio>, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#ifndef LIBJPEG_TURBO_VERSION
#error "Other JPEG libraries give other pixels: install libjpeg-turbo, or set REFCNN_JPEG=OFF."
#endif

namespace refcnn {
namespace {

/// Each scan of a progressive file costs a pass over the picture. Encoders write about ten.
constexpr int kMostScans = 500;

class JpegDecoder {
 public:
  JpegDecoder() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = stop_if_pixels_are_lost;
  }
  ~JpegDecoder() { jpeg_destroy_decompress(&info); }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  /// Runs calls to libjpeg, whose errors jump out of them: `calls` must hold nothing that has a
  /// destructor.
  template <class Calls>
  void attempt(const Calls& calls) {
    if (setjmp(on_error_) != 0) throw_error();
    calls();
  }

  void limit_scans() {
    progress_.progress_monitor = [](j_common_ptr common) {
      if (of(common).info.input_scan_number > kMostScans) stop(common);
    };
    info.progress = &progress_;
  }

  jpeg_decompress_struct info{};

 private:
  static JpegDecoder& of(j_common_ptr common) {
    return *static_cast<JpegDecoder*>(common->client_data);
  }

  [[noreturn]] static void stop(j_common_ptr common) { std::longjmp(of(common).on_error_, 1); }

  /// After these warnings libjpeg would make pixels up. Others, such as stray bytes, do no harm.
  static void stop_if_pixels_are_lost(j_common_ptr common, int) {
    const int code = common->err->msg_code;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
        code == JWRN_MUST_RESYNC) {
      stop(common);
    }
  }

  [[noreturn]] void throw_error() {
    if (info.input_scan_number > kMostScans) fail("the picture has over {} scans", kMostScans);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (errors_.msg_code == JWRN_JPEG_EOF) fail("the picture is truncated");
    char reason[JMSG_LENGTH_MAX];
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), reason);
    fail("the picture is damaged, truncated or of a rare kind ({})", &reason[0]);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf on_error_{};
};

/// As Pillow, which takes every file to store its inks inverted, as Adobe's do.
void inks_to_rgb(std::vector<std::uint8_t>& pixels) {
  const size_t count = pixels.size() / 4;
  for (size_t i = 0; i < count; ++i) {
    const int white = pixels[4 * i + 3];
    for (size_t channel = 0; channel < 3; ++channel) {
      const int ink = 255 - pixels[4 * i + channel];
      pixels[3 * i + channel] = static_cast<std::uint8_t>(white - (ink * white + 127) / 255);
    }
  }
  pixels.resize(3 * count);
}

}  // namespace

Image decode_jpeg(const Bytes& content, const ImageLoadOptions& options) {
  JpegDecoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  decoder.attempt([&] {
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(content.view.data()),
                 content.view.size());
    jpeg_read_header(&info, TRUE);
  });
  require_picture_size(info.image_width, info.image_height, options.limits);
  if (info.out_color_space == JCS_UNKNOWN) {
    fail("a JPEG picture of {} channels is neither gray, RGB nor CMYK", info.num_components);
  }
  decoder.limit_scans();
  decoder.attempt([&] { jpeg_start_decompress(&info); });
  const size_t row_size = size_t{info.output_width} * info.output_components;
  std::vector<std::uint8_t> pixels(row_size * info.output_height);
  decoder.attempt([&] {
    while (info.output_scanline < info.output_height) {
      JSAMPROW row = &pixels[row_size * info.output_scanline];
      jpeg_read_scanlines(&info, &row, 1);
    }
  });
  if (info.out_color_space == JCS_CMYK) inks_to_rgb(pixels);
  return {std::move(pixels), info.output_width, info.output_height,
          info.output_components == 1 ? PixelFormat::kGray : PixelFormat::kRgb};
}

}  // namespace refcnn

#else

refcnn::Image refcnn::decode_jpeg(const Bytes&, const ImageLoadOptions&) {
  fail("this build of refcnn reads no JPEG (REFCNN_JPEG is off): convert the picture to PNG");
}

#endif

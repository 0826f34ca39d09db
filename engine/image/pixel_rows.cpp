#include "image/pixel_rows.hpp"

#include "core/fail.hpp"
#include "core/shape.hpp"

namespace refcnn {

PixelRows::PixelRows(const ImageView& view, PixelFormat format) : view_(view), format_(format) {
  if (view.height < 1 || view.width < 1)
    fail("a picture of {} by {} has no pixels", view.height, view.width);
  if (view.pixels == nullptr) fail("the picture's pixels are null");
  const int64_t length = element_count(Shape{view.width, channels_of(view.format)});
  if (view.row_stride == 0) view_.row_stride = length;
  if (view_.row_stride < length) {
    fail("a row stride of {} bytes is less than a row of {}", view_.row_stride, length);
  }
  if (view.format == PixelFormat::kYuyv && view.width % 2 != 0) {
    fail("a YUYV frame has an even width, not {}", view.width);
  }
  if (view.format != PixelFormat::kNv12) return;
  if (view.width % 2 != 0 || view.height % 2 != 0) {
    fail("an NV12 frame has an even height and width, not {} by {}", view.height, view.width);
  }
  if (view.chroma == nullptr) view_.chroma = view.pixels + view.height * view_.row_stride;
}

ByteRows PixelRows::get(int64_t first, int64_t count) {
  if (format_ == view_.format) return {view_.pixels + first * view_.row_stride, view_.row_stride};
  const int64_t length = width() * channels_of(format_);
  if (std::ssize(converted_) < count * length) converted_.resize(count * length);
  for (int64_t y = 0; y < count; ++y) copy(first + y, &converted_[y * length]);
  return {converted_.data(), length};
}

void PixelRows::copy(int64_t row, std::uint8_t* out) {
  const PictureKernels& kernels = picture_kernels();
  const std::uint8_t* in = view_.pixels + row * view_.row_stride;
  const PixelFormat from = view_.format;
  const int channels = channels_of(format_);
  if (from == format_) {
    std::copy_n(in, width() * channels, out);
  } else if (from == PixelFormat::kNv12 || from == PixelFormat::kYuyv) {
    if (channels != 4) rgba_.resize(width() * 4);
    std::uint8_t* rgba = channels == 4 ? out : rgba_.data();
    if (from == PixelFormat::kYuyv) {
      kernels.from_yuyv(in, width(), rgba);
    } else {
      kernels.from_nv12(in, view_.chroma + row / 2 * view_.row_stride, width(), rgba);
    }
    if (channels != 4) kernels.recolour(rgba, 4, false, width(), out, channels);
  } else {
    kernels.recolour(in, channels_of(from), is_blue_first(from), width(), out, channels);
  }
}

Image copy_image(const ImageView& image, PixelFormat format) {
  if (format != PixelFormat::kGray && format != PixelFormat::kRgb && format != PixelFormat::kRgba) {
    fail("a picture is copied as gray, RGB or RGBA");
  }
  PixelRows rows(image, format);
  Image copy = blank_image(image.height, image.width, format);
  for (int64_t y = 0; y < image.height; ++y)
    rows.copy(y, &copy.pixels[y * image.width * channels_of(format)]);
  return copy;
}

}  // namespace refcnn

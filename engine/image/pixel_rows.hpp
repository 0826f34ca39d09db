// A caller's pixels, a few rows at a time, in the format that the next step needs.
#pragma once

#include "image/kernels.hpp"
#include "image/pixel_format.hpp"

namespace refcnn {

/// Converts only the rows that are asked for, so a resize that skips rows does not pay for them.
class PixelRows {
 public:
  /// `format` is gray, RGB or RGBA, or the view's own. Throws for a view that cannot be right.
  PixelRows(const ImageView& view, PixelFormat format);

  std::int64_t width() const { return view_.width; }
  std::int64_t height() const { return view_.height; }
  PixelFormat format() const { return format_; }

  /// Valid until the next call.
  ByteRows get(std::int64_t first, std::int64_t count = 1);
  /// Writes a row of the format, which must not be YUV.
  void copy(std::int64_t row, std::uint8_t* out);

 private:
  ImageView view_;
  PixelFormat format_;
  std::vector<std::uint8_t> converted_, rgba_;
};

}  // namespace refcnn

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "refcnn/limits.hpp"
#include "refcnn/tensor.hpp"

namespace refcnn {

/// The order of a pixel's bytes. Alpha matters only to an input with four channels.
enum class PixelFormat {
  kGray,
  kRgb,
  kBgr,
  kRgba,
  kBgra,
  /// A plane of Y, then one of U and V by turns, with a pair for each 2x2 pixels. Both YUV formats
  /// are taken as BT.601 with Y from 16 to 235, as by OpenCV's cvtColor.
  kNv12,
  /// Y, U, Y and V for each two pixels of a row. It is also called YUY2.
  kYuyv,
};

/// 8-bit pixels in the caller's own buffer.
struct ImageView {
  const std::uint8_t* pixels = nullptr;
  std::int64_t width = 0;
  std::int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;
  /// Bytes from one row to the next; 0 where rows follow each other with no gap.
  std::int64_t row_stride = 0;
  /// NV12's second plane, which has the same stride; null where it follows the last row of Y.
  const std::uint8_t* chroma = nullptr;
};

/// A decoded picture: gray or RGB, or RGBA where alpha was asked for.
struct Image {
  std::vector<std::uint8_t> pixels;
  std::int64_t width = 0;
  std::int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;

  ImageView view() const { return {pixels.data(), width, height, format}; }
};

/// The pixels with no gaps between rows, as gray, RGB or RGBA.
REFCNN_API Image copy_image(const ImageView& image, PixelFormat format = PixelFormat::kRgb);

enum class Interpolation { kNearest, kBilinear, kBicubic, kArea };

/// The library whose filters a resize follows.
enum class Resizer { kPillow, kOpenCv };

/// How a picture becomes an input, as torchvision does it and in this order. A field that is empty
/// takes the model's own setting, or else the default.
struct ImageSettings {
  /// The shorter side, or height and width. By default the picture keeps its size.
  std::vector<std::int64_t> resize;
  /// Bilinear by default.
  std::optional<Interpolation> interpolation;
  /// The side, or height and width, of a centre crop.
  std::vector<std::int64_t> crop;
  /// Whether the model takes blue first.
  std::optional<bool> bgr;
  /// 1/255 by default.
  std::optional<double> scale;
  /// One value, or one for each of the model's channels, in scaled units.
  std::vector<double> mean;
  /// Takes the place of `mean`: channels by height by width, centre-cropped to the input.
  std::optional<Tensor> mean_image;
  std::vector<double> std;
  /// Pillow by default.
  std::optional<Resizer> resizer;
  /// Fits the whole picture into the input and centres it, in place of the resize and the crop.
  std::optional<bool> letterbox;
  /// The byte that surrounds a letterboxed picture; 114 by default.
  std::optional<std::int64_t> fill;
  /// Rounds half the crop's margin down, as transformers does, and not to even, as torchvision.
  std::optional<bool> crop_rounds_down;
};

struct ImageLoadOptions {
  /// Turns the picture upright as its EXIF orientation says.
  bool exif = true;
  Limits limits;
  /// Gives RGBA where the file has transparency. A model with four channels sets this itself.
  bool alpha = false;
};

/// Decodes a PNG, JPEG, BMP, GIF, PNM, WebP or TIFF file.
REFCNN_API Image load_image(const std::filesystem::path& path,
                            const ImageLoadOptions& options = {});
REFCNN_API Image load_image(const Bytes& content, const ImageLoadOptions& options = {});

}  // namespace refcnn

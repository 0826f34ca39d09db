#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "refcnn/limits.hpp"
#include "refcnn/tensor.hpp"

namespace refcnn {

/// The order of a pixel's bytes. Alpha is ignored.
enum class PixelFormat { kGray, kRgb, kBgr, kRgba, kBgra };

/// 8-bit pixels in the caller's own buffer.
struct ImageView {
  const std::uint8_t* pixels = nullptr;
  std::int64_t width = 0;
  std::int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;
  /// Bytes from one row to the next; 0 where rows follow each other with no gap.
  std::int64_t row_stride = 0;
};

/// A decoded picture, gray or RGB.
struct Image {
  std::vector<std::uint8_t> pixels;
  std::int64_t width = 0;
  std::int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;

  ImageView view() const { return {pixels.data(), width, height, format}; }
};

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
};

struct ImageLoadOptions {
  /// Turns the picture upright as its EXIF orientation says.
  bool exif = true;
  Limits limits;
};

/// Decodes a PNG, JPEG, BMP, GIF or PNM file.
REFCNN_API Image load_image(const std::filesystem::path& path,
                            const ImageLoadOptions& options = {});
REFCNN_API Image load_image(const Bytes& content, const ImageLoadOptions& options = {});

}  // namespace refcnn

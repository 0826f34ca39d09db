// Drawing boxes and masks on a picture.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/fail.hpp"
#include "core/shape.hpp"
#include "refcnn/detect.hpp"

namespace refcnn {
namespace {

using Colour = std::array<std::uint8_t, 3>;

constexpr int64_t kGlyphSide = 5, kGlyphsInStrip = 14;
constexpr std::string_view kGlyphNames = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%-./+ ";
constexpr std::string_view kGlyphStrips[] = {
    ".###. ####. .#### ####. ##### ##### .#### #...# .###. ....# #...# #.... #...# #...#",
    "#...# #...# #.... #...# #.... #.... #.... #...# ..#.. ....# #..#. #.... ##.## ##..#",
    "##### ####. #.... #...# ####. ####. #..## ##### ..#.. ....# ###.. #.... #.#.# #.#.#",
    "#...# #...# #.... #...# #.... #.... #...# #...# ..#.. #...# #..#. #.... #...# #..##",
    "#...# ####. .#### ####. ##### #.... .#### #...# .###. .###. #...# ##### #...# #...#",

    ".###. ####. .###. ####. .#### ##### #...# #...# #...# #...# #...# ##### .###. ..#..",
    "#...# #...# #...# #...# #.... ..#.. #...# #...# #...# .#.#. .#.#. ...#. #..## .##..",
    "#...# ####. #.#.# ####. .###. ..#.. #...# #...# #.#.# ..#.. ..#.. ..#.. #.#.# ..#..",
    "#...# #.... #..#. #..#. ....# ..#.. #...# .#.#. ##.## .#.#. ..#.. .#... ##..# ..#..",
    ".###. #.... .##.# #...# ####. ..#.. .###. ..#.. #...# #...# ..#.. ##### .###. .###.",

    "####. ####. #..#. ##### .###. ##### .###. .###. ##..# ..... ..... ....# ..#.. .....",
    "....# ....# #..#. #.... #.... ....# #...# #...# ##.#. ..... ..... ...#. ..#.. .....",
    ".###. .###. ##### ####. ####. ...#. .###. .#### ..#.. .###. ..... ..#.. ##### .....",
    "#.... ....# ...#. ....# #...# ..#.. #...# ....# .#.## ..... ..... .#... ..#.. .....",
    "##### ####. ...#. ####. .###. ..#.. .###. .###. #..## ..... ..#.. #.... ..#.. .....",
};

/// Neighbouring classes are far apart on the colour wheel, and all are light enough for black text.
Colour class_colour(int64_t index) {
  constexpr double kGoldenTurn = 2.399963, kThirdOfTurn = 2.094395;
  const auto level = [&](int channel) {
    return std::uint8_t(std::clamp(
        170 + 120 * std::cos(double(index) * kGoldenTurn - channel * kThirdOfTurn), 0.0, 255.0));
  };
  return {level(0), level(1), level(2)};
}

/// A name that has letters beyond the font gives way to the class's number.
std::string caption_of(int64_t index, std::string label, double share) {
  constexpr size_t kLongestName = 24;
  label = label.substr(0, std::min(label.find(','), kLongestName));
  const auto is_ascii = [](unsigned char letter) { return letter < 0x80; };
  if (label.empty() || !std::ranges::all_of(label, is_ascii))
    label = fmt::format("class {}", index);
  return fmt::format("{} {:.0f}%", label, 100 * share);
}

class Canvas {
 public:
  explicit Canvas(const ImageView& picture)
      : image(copy_image(picture)),
        dot(std::max<int64_t>((image.width + image.height + 400) / 700, 1)) {}

  int64_t caption_height() const { return (kGlyphSide + 2) * dot; }

  void fill(int64_t left, int64_t top, int64_t right, int64_t bottom, Colour colour) {
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(bottom, image.height); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(right, image.width); ++x) {
        std::ranges::copy(colour, &image.pixels[(y * image.width + x) * 3]);
      }
    }
  }

  /// It moves left where it would leave the picture.
  void caption(int64_t left, int64_t top, const std::string& text, Colour colour) {
    const int64_t advance = (kGlyphSide + 1) * dot, width = std::ssize(text) * advance + dot;
    left = std::max<int64_t>(std::min(left, image.width - width), 0);
    fill(left, top, left + width, top + caption_height(), colour);
    for (int64_t i = 0; i < std::ssize(text); ++i)
      glyph(left + dot + i * advance, top + dot, text[i]);
  }

  Image image;
  /// The width of a line.
  const int64_t dot;

 private:
  void glyph(int64_t left, int64_t top, char letter) {
    const size_t index =
        kGlyphNames.find(letter >= 'a' && letter <= 'z' ? char(letter - 'a' + 'A') : letter);
    for (int64_t y = 0; index != kGlyphNames.npos && y < kGlyphSide; ++y) {
      const std::string_view row = kGlyphStrips[index / kGlyphsInStrip * kGlyphSide + y];
      for (int64_t x = 0; x < kGlyphSide; ++x) {
        if (row[index % kGlyphsInStrip * (kGlyphSide + 1) + x] != '#') continue;
        fill(left + x * dot, top + y * dot, left + (x + 1) * dot, top + (y + 1) * dot, {});
      }
    }
  }
};

int64_t pixel_within(double at, int64_t side) {
  return at > 0 ? std::llround(std::min(at, double(side))) : 0;
}

}  // namespace

Image drawn(const ImageView& picture, const std::vector<Detection>& detections) {
  Canvas canvas(picture);
  const int64_t dot = canvas.dot;
  // The best is drawn last, and so lies on top.
  for (auto found = detections.rbegin(); found != detections.rend(); ++found) {
    const int64_t left = pixel_within(found->box.left, picture.width),
                  right = pixel_within(found->box.right, picture.width);
    const int64_t top = pixel_within(found->box.top, picture.height),
                  bottom = pixel_within(found->box.bottom, picture.height);
    const Colour colour = class_colour(found->index);
    canvas.fill(left, top, right, top + dot, colour);
    canvas.fill(left, bottom - dot, right, bottom, colour);
    canvas.fill(left, top, left + dot, bottom, colour);
    canvas.fill(right - dot, top, right, bottom, colour);
    canvas.caption(left, top >= canvas.caption_height() ? top - canvas.caption_height() : top,
                   caption_of(found->index, found->label, found->score), colour);
  }
  return std::move(canvas.image);
}

Image drawn(const ImageView& picture, const Segmentation& segmentation) {
  if (segmentation.mask.shape() != Shape{picture.height, picture.width}) {
    fail("the mask is {}, but the picture is {}x{}", shape_text(segmentation.mask.shape()),
         picture.height, picture.width);
  }
  Canvas canvas(picture);
  const std::span<const std::int32_t> mask = segmentation.mask.values<std::int32_t>();
  Colour tint{};
  for (size_t pixel = 0; pixel < mask.size(); ++pixel) {
    if (mask[pixel] <= 0) continue;
    if (pixel == 0 || mask[pixel] != mask[pixel - 1]) tint = class_colour(mask[pixel]);
    for (size_t channel = 0; channel < 3; ++channel) {
      std::uint8_t& level = canvas.image.pixels[3 * pixel + channel];
      level = std::uint8_t((level + tint[channel]) / 2);
    }
  }
  int64_t top = 0;
  for (const Region& region : segmentation.regions) {
    // The key may take a third of the height.
    if (region.index == 0 || 3 * (top + canvas.caption_height()) > picture.height) continue;
    canvas.caption(0, top, caption_of(region.index, region.label, region.share),
                   class_colour(region.index));
    top += canvas.caption_height();
  }
  return std::move(canvas.image);
}

}  // namespace refcnn

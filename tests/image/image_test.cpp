#include <algorithm>

#include "core/bytes.hpp"
#include "core/shape.hpp"
#include "image/prepare.hpp"
#include "loaders/pictures.hpp"
#include "refcnn/checkpoint.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

Image picture(const std::string& name) { return load_image(test::fixture("images/" + name)); }

void check_like_pillow(const Image& image, const std::string& name) {
  INFO(name);
  const Tensor expected = load_checkpoint(test::fixture("images/expected.npz")).at(name);
  CHECK(image.height == expected.shape()[0]);
  CHECK(image.width == expected.shape()[1]);
  CHECK(as_text(std::as_bytes(std::span(image.pixels))) == as_text(expected.bytes()));
}

TEST_CASE("lossless files decode to Pillow's pixels, upright") {
  for (const char* name : {"noise.png", "noise.bmp", "noise.ppm"})
    check_like_pillow(picture(name), "noise");
  for (int orientation = 2; orientation <= 8; ++orientation) {
    const std::string name = "turned" + std::to_string(orientation);
    check_like_pillow(picture(name + ".png"), name);
  }
  CHECK(picture("turned8.jpg").width == 13);
  CHECK(load_image(test::fixture("images/turned8.jpg"), {.exif = false}).width == 18);
  check_like_pillow(load_image(own_bytes(encode_png(picture("noise.png")))), "noise");
}

TEST_CASE("resizing, cropping and gray equal Pillow's and torchvision's to the bit") {
  const Image noise = picture("noise.png");
  const std::pair<std::string, Interpolation> filters[] = {{"nearest", Interpolation::kNearest},
                                                           {"bilinear", Interpolation::kBilinear},
                                                           {"bicubic", Interpolation::kBicubic}};
  for (const auto& [name, filter] : filters) {
    for (const char* size : {"7", "29x11"}) {
      check_like_pillow(frame_image(noise.view(), {parse_shape(size), filter}, 3),
                        name + "." + size);
    }
  }
  for (const std::string size : {"10x13", "12x11", "16x5", "14x23"}) {
    check_like_pillow(frame_image(noise.view(), {.crop = parse_shape(size)}, 3), "crop." + size);
  }
  check_like_pillow(frame_image(noise.view(), {}, 1), "gray");
  check_like_pillow(frame_image(picture("tall.png").view(), {.resize = {9, 5}}, 1), "tall.9x5");
}

TEST_CASE("OpenCV's filters are followed within a level, and Pillow's box exactly") {
  const Checkpoint expected = load_checkpoint(test::fixture("images/expected.npz"));
  const Image noise = picture("noise.png");
  for (const std::string size : {"5x7", "29x11"}) {
    check_like_pillow(frame_image(noise.view(), {parse_shape(size), Interpolation::kArea}, 3),
                      "box." + size);
    int filter = 0;
    for (const std::string name :
         {"opencv.nearest.", "opencv.bilinear.", "opencv.bicubic.", "opencv.area."}) {
      const ImageSettings settings{.resize = parse_shape(size),
                                   .interpolation = Interpolation(filter++),
                                   .resizer = Resizer::kOpenCv};
      CHECK_MESSAGE(std::ranges::equal(frame_image(noise.view(), settings, 3).pixels,
                                       expected.at(name + size).to_vector<double>(),
                                       [](double a, double b) { return std::abs(a - b) <= 1; }),
                    name, size);
    }
  }
}

TEST_CASE("a letterbox has its odd pixel at the far end") {
  const Image wide{{9, 9, 9, 9}, 4, 1, PixelFormat::kGray};
  const ImageSettings settings{.resize = {4, 2}, .letterbox = true, .fill = 7};
  CHECK(frame_image(wide.view(), settings, 1).pixels ==
        std::vector<std::uint8_t>{7, 7, 9, 9, 7, 7, 7, 7});
  CHECK_ERROR(frame_image(wide.view(), overridden(settings, {.fill = 256}), 1), "0 to 255");
  CHECK_ERROR(frame_image(wide.view(), {.letterbox = true}, 1), "any size");
}

TEST_CASE("a caller's buffer may be in any order, with gaps between rows") {
  const std::uint8_t pixels[] = {1, 2, 3, 4, 0, 5, 6, 7, 8, 0};
  const std::pair<PixelFormat, std::vector<std::uint8_t>> cases[] = {
      {PixelFormat::kGray, {1, 1, 1, 5, 5, 5}},
      {PixelFormat::kRgb, {1, 2, 3, 5, 6, 7}},
      {PixelFormat::kRgba, {1, 2, 3, 5, 6, 7}},
      {PixelFormat::kBgr, {3, 2, 1, 7, 6, 5}},
      {PixelFormat::kBgra, {3, 2, 1, 7, 6, 5}}};
  for (const auto& [format, rgb] : cases)
    CHECK(frame_image({pixels, 1, 2, format, 5}, {}, 3).pixels == rgb);
  CHECK_ERROR(frame_image({pixels, 2, 1, PixelFormat::kRgb, 5}, {}, 3), "row stride");
}

TEST_CASE("NV12 and YUYV frames get OpenCV's colours") {
  const Checkpoint expected = load_checkpoint(test::fixture("images/expected.npz"));
  const ImageView nv12{expected.at("nv12").values<std::uint8_t>().data(), 38, 4,
                       PixelFormat::kNv12};
  const ImageView yuyv{expected.at("yuyv").values<std::uint8_t>().data(), 38, 4,
                       PixelFormat::kYuyv};
  check_like_pillow(copy_image(nv12), "nv12.rgb");
  check_like_pillow(copy_image(yuyv), "yuyv.rgb");
  // The top left of the frame, whose planes then have gaps.
  const ImageView corner{nv12.pixels, 2, 2, nv12.format, 38, nv12.pixels + 4 * 38};
  const Image whole = copy_image(nv12);
  CHECK(copy_image(corner).pixels ==
        copy_image({whole.pixels.data(), 2, 2, whole.format, 38 * 3}).pixels);
  CHECK_ERROR(copy_image({nv12.pixels, 38, 3, nv12.format}), "even height and width");
  CHECK_ERROR(copy_image({yuyv.pixels, 37, 3, yuyv.format}), "even width");
}

TEST_CASE("four channels keep alpha last, and are resized as in Pillow") {
  CHECK(picture("alpha.png").format == PixelFormat::kRgb);
  const Image rgba = load_image(test::fixture("images/alpha.png"), {.alpha = true});
  check_like_pillow(rgba, "alpha.png");
  check_like_pillow(frame_image(rgba.view(), {.resize = {7, 9}}, 4), "alpha.7x9");
  const Image gray{{9}, 1, 1, PixelFormat::kGray};
  CHECK(frame_image(gray.view(), {.resize = {1, 2}, .letterbox = true, .fill = 7}, 4).pixels ==
        std::vector<std::uint8_t>{9, 9, 9, 255, 7, 7, 7, 255});
  CHECK(normalize_image({{1, 2, 3, 4}, 1, 1, PixelFormat::kRgba}, {.bgr = true, .scale = 1})
            .to_vector<int>() == std::vector{3, 2, 1, 4});
}

TEST_CASE("means and deviations are in the model's channel order") {
  const Image pixel{{10, 20, 30}, 1, 1};
  ImageSettings settings{.bgr = true, .scale = 2, .mean = {4, 2, 0}, .std = {2}};
  CHECK(normalize_image(pixel, settings).to_vector<double>() == std::vector<double>{28, 19, 10});
  settings = overridden(settings,
                        {.mean_image = Tensor({3, 1, 2}, std::vector<double>{2, 9, 4, 9, 6, 9})});
  CHECK(normalize_image(pixel, settings).to_vector<double>() == std::vector<double>{29, 18, 7});
  CHECK_ERROR(normalize_image(pixel, {.mean = {1, 2}}), "2 values");
  CHECK_ERROR(normalize_image(pixel, {.std = {0}}), "must not be 0");
}

TEST_CASE("pictures that would be misread are refused") {
  CHECK_ERROR(picture("gray16.png"), "16-bit");
  std::string flipped = test::read_file(test::fixture("images/noise.png"));
  flipped[200] ^= 1;
  CHECK_ERROR(load_image(own_bytes(flipped)), "CRC mismatch");
  CHECK_ERROR(load_image(own_bytes(std::string("P5 1 1 15 x"))), "must be 255");
  CHECK_ERROR(load_image(test::fixture("images/noise.png"), {.limits = {.max_pixels = 9}}),
              "max_pixels");
  CHECK_ERROR(frame_image(picture("tall.png").view(), {.resize = {9000}}, 1), "max_pixels");
  for (const std::string name : {"noise.png", "noise.bmp", "noise.ppm", "noise.jpg"}) {
    const std::string whole = test::read_file(test::fixture("images/" + name));
    CHECK_ERROR(load_image(own_bytes(whole.substr(0, whole.size() - 40))), "truncated");
  }
}

}  // namespace
}  // namespace refcnn

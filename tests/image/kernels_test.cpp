// Buffers here end where their elements do, so that the sanitizers see any access past them.
#include <array>
#include <cstring>
#include <random>

#include "image/kernels.hpp"
#include "image/prepare.hpp"
#include "support/support.hpp"

namespace refcnn {
namespace {

using Levels = std::vector<std::uint8_t>;

Levels random_levels(std::int64_t count, std::mt19937& random) {
  Levels levels(count);
  for (std::uint8_t& level : levels) level = static_cast<std::uint8_t>(random());
  return levels;
}

/// Taps for 7 outputs, which reach both ends of the source and overshoot.
template <class Weight>
ResizeTaps<Weight> overshooting_taps(std::int64_t length, int count, Weight one) {
  ResizeTaps<Weight> taps(length, count);
  for (std::int64_t i = 0; i < 7; ++i) {
    const std::int64_t centre = i * (length - 1) / 6;
    taps.start(centre - 1);
    for (int offset = -1; offset < count - 1; ++offset)
      taps.add(centre + offset, offset == 0 ? one / 3 * 4 : -one / 6);
  }
  return taps;
}

/// What each kernel makes of the same random rows.
std::vector<Levels> all_results(const PictureKernels& kernels, std::int64_t width) {
  std::mt19937 random(width);
  std::vector<Levels> results;
  const auto out = [&](std::int64_t size) { return results.emplace_back(size).data(); };
  for (const int from : {1, 3, 4}) {
    const Levels row = random_levels(width * from, random);
    for (const int to : {1, 3, 4}) {
      for (const bool blue_first : {false, true})
        kernels.recolour(row.data(), from, blue_first, width, out(width * to), to);
    }
    std::vector<float> blended(std::int64_t{7} * from);
    kernels.blend_pixels(row.data(), from, overshooting_taps(width, 3, 1.0F), blended.data());
    std::memcpy(out(4 * std::ssize(blended)), blended.data(), 4 * blended.size());
    kernels.blend_pairs(row.data(), from, overshooting_taps<std::int16_t>(width, 2, 2048),
                        blended.data());
    std::memcpy(out(4 * std::ssize(blended)), blended.data(), 4 * blended.size());
  }
  const Levels luma = random_levels(2 * width, random), chroma = random_levels(2 * width, random);
  kernels.from_nv12(luma.data(), chroma.data(), 2 * width, out(8 * width));
  kernels.from_yuyv(random_levels(4 * width, random).data(), 2 * width, out(8 * width));

  const Levels rows = random_levels(21 * width, random);
  kernels.transpose({rows.data(), width}, 21, width, out(21 * width));
  kernels.resample_rows({rows.data(), width}, width,
                        overshooting_taps(21, 3, 1 << kPillowFractionBits), out(7 * width));
  const std::vector<float> floats(rows.begin(), rows.end());
  const float *pair[] = {floats.data(), &floats[20 * width]}, weights[] = {1.3F, -0.3F};
  kernels.blend_rows(pair, weights, 2, width, out(width));
  return results;
}

TEST_CASE("every instruction set gives the same bytes, at each length") {
  const std::vector<PictureKernels>& supported = supported_picture_kernels();
  for (std::int64_t width = 1; width < 70; ++width) {
    INFO(width);
    const std::vector<Levels> plain = all_results(supported.back(), width);
    for (const PictureKernels& kernels : supported) CHECK((all_results(kernels, width) == plain));
  }
}

TEST_CASE("converting late and resizing only the crop change no byte") {
  std::mt19937 random(1);
  for (unsigned seed = 0; seed < test::seeds(240); ++seed) {
    const auto side = [&] { return static_cast<std::int64_t>(1 + random() % 40); };
    const auto format = static_cast<PixelFormat>(random() % 7);
    const std::int64_t width = 2 * side(), height = 2 * side(),
                       channels = std::array{1, 3, 4}[seed % 3];
    const Levels pixels = random_levels(
        width * height * channels_of(format) * (format == PixelFormat::kNv12 ? 3 : 2) / 2, random);
    const ImageView view{pixels.data(), width, height, format};
    ImageSettings settings{.resize = {side(), side()},
                           .interpolation = static_cast<Interpolation>(random() % 4),
                           .resizer = static_cast<Resizer>(random() % 2)};
    const Image whole =
        frame_image(copy_image(view, format_with(channels)).view(), settings, channels);
    settings.crop = {side(), side()};
    INFO(seed);
    CHECK((frame_image(view, settings, channels).pixels ==
           frame_image(whole.view(), {.crop = settings.crop}, channels).pixels));
  }
}

}  // namespace
}  // namespace refcnn

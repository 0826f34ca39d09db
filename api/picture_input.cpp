#include "api/picture_input.hpp"

#include <utility>

#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/strided.hpp"
#include "image/prepare.hpp"

namespace refcnn {
namespace {

bool says_how_to_scale(const ImageSettings& settings) {
  return settings.scale || !settings.mean.empty() || !settings.std.empty() || settings.mean_image;
}

}  // namespace

bool is_gray_or_colour(int64_t channels) { return channels == 1 || channels == 3; }

bool takes_bytes(const NetworkInput& input) {
  return !input.element.is_real() && input.element.dtype != DType::kBool &&
         !says_how_to_scale(input.image);
}

ImageSettings picture_settings(const NetworkInput& input, int64_t channel_axis) {
  ImageSettings settings = input.image;
  if (settings.letterbox == true && input.shape.size() == 4) {
    const size_t rows = channel_axis == 3 ? 1 : 2;
    if (!settings.crop.empty()) settings.resize = std::exchange(settings.crop, {});
    const bool is_fixed = !input.free[rows] && !input.free[rows + 1];
    if (is_fixed ||
        (settings.resize.empty() && input.shape[rows] > 0 && input.shape[rows + 1] > 0)) {
      settings.resize = {input.shape[rows], input.shape[rows + 1]};
    }
  }
  if (takes_bytes(input)) {
    settings.scale = 1;
    if (input.element.dtype == DType::kInt8) settings.mean = {128};
  }
  return settings;
}

bool lacks_picture_settings(const NetworkInput& input) {
  return input.element.is_real() && !says_how_to_scale(input.image);
}

std::string picture_settings_note(const std::string& input_name) {
  return fmt::format(
      "the model does not say how training prepared its pictures{}: they are scaled to 0-1 with "
      "no mean or deviation (see {}, {} and {})",
      input_name.empty() ? "" : " for '" + input_name + "'", option::kScale, option::kMean,
      option::kStd);
}

Tensor picture_tensor(const ImageView& image, const NetworkInput& input, int64_t channel_axis,
                      const Limits& limits) {
  const bool last = channel_axis == 3;
  const int64_t channels = input.shape[channel_axis];
  if (!is_gray_or_colour(channels) || !(last || channel_axis == 1)) {
    fail("the model's input is {}, which is not a gray or colour picture", shape_text(input.shape));
  }
  const ImageSettings settings = picture_settings(input, channel_axis);
  const Image framed = frame_image(image, settings, channels, limits);
  const size_t rows = last ? 1 : 2;
  const auto fits = [&](size_t axis, int64_t size) {
    return input.free[axis] || input.shape[axis] == size;
  };
  if (!fits(rows, framed.height) || !fits(rows + 1, framed.width)) {
    fail(
        "the picture comes to {0}x{1}, but the model takes {2}x{3}; say how training fitted its "
        "pictures, with {4} and {5} (a resize to {2}x{3} stretches it) or with {6}",
        framed.height, framed.width, input.shape[rows], input.shape[rows + 1], option::kResize,
        option::kCrop, option::kLetterbox);
  }
  const Tensor planes = normalize_image(framed, settings);
  const Tensor values = last ? permuted(planes, {0, 2, 3, 1}) : planes;
  if (takes_bytes(input)) return values.cast(input.element.dtype);
  return within("the picture, scaled as its settings say",
                [&] { return stored_as(values, input.element); });
}

}  // namespace refcnn

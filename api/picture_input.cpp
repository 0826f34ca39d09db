#include "api/picture_input.hpp"

#include <algorithm>
#include <utility>

#include "api/values.hpp"
#include "core/dtype.hpp"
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

bool is_gray_or_colour(int64_t channels) { return channels == 1 || channels == 3 || channels == 4; }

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

FramedPicture::FramedPicture(const ImageView& image, const NetworkInput& input,
                             int64_t channel_axis, const Limits& limits)
    : input_(input), channels_last_(channel_axis == 3) {
  if (input.shape.size() != 4 || !(channels_last_ || channel_axis == 1) ||
      !is_gray_or_colour(input.shape[channel_axis])) {
    fail("the model's input is {}, which is not a gray or colour picture", shape_text(input.shape));
  }
  settings_ = picture_settings(input, channel_axis);
  framed_ = frame_image(image, settings_, input.shape[channel_axis], limits);
  const size_t rows = channels_last_ ? 1 : 2;
  const auto fits = [&](size_t axis, int64_t size) {
    return input.free[axis] || input.shape[axis] == size;
  };
  if (!fits(rows, framed_.height) || !fits(rows + 1, framed_.width)) {
    fail(
        "the picture comes to {0}x{1}, but the model takes {2}x{3}; say how training fitted its "
        "pictures, with {4} and {5} (a resize to {2}x{3} stretches it) or with {6}",
        framed_.height, framed_.width, input.shape[rows], input.shape[rows + 1], option::kResize,
        option::kCrop, option::kLetterbox);
  }
}

Shape FramedPicture::shape() const {
  const int64_t channels = channels_of(framed_);
  if (channels_last_) return {1, framed_.height, framed_.width, channels};
  return {1, channels, framed_.height, framed_.width};
}

Tensor FramedPicture::planes_of(const Image& image, DType dtype) const {
  const Tensor real = normalize_image(image, settings_);
  return within("the picture, scaled as its settings say", [&] {
    const ElementType& element = input_.element;
    const Tensor stored = takes_bytes(input_) ? real.cast(element.dtype) : stored_as(real, element);
    if (!is_floating(dtype) || element.is_real()) return stored.cast(dtype);
    return dequantized(stored, tensor_info({}, {}, element)).cast(dtype);
  });
}

void FramedPicture::write(OutputBuffer buffer) const {
  // Plain integers may hold this picture's values, and yet not those of every level.
  const ElementType& element = input_.element;
  const bool holds_every_level = (is_floating(buffer.dtype) || buffer.dtype == element.dtype) &&
                                 (element.is_real() || element.quantization || takes_bytes(input_));
  if (holds_every_level && !settings_.mean_image) {
    return look_up(framed_, planes_of(every_level(framed_.format), buffer.dtype),
                   settings_.bgr == true, channels_last_, buffer.values);
  }
  const Tensor planes = planes_of(framed_, buffer.dtype);
  const Tensor values = channels_last_ ? permuted(planes, {0, 2, 3, 1}) : planes;
  std::ranges::copy(values.bytes(), static_cast<std::byte*>(buffer.values));
}

Tensor FramedPicture::tensor(DType dtype) const {
  const size_t size = framed_.pixels.size() * dtype_size(dtype);
  const std::shared_ptr<std::byte[]> values(new std::byte[size]);
  write({dtype, values.get()});
  return {dtype, shape(), Bytes{{values.get(), size}, values}};
}

DType exact_type(const NetworkInput& input) {
  return input.element.is_real() ? DType::kFloat64 : input.element.dtype;
}

}  // namespace refcnn

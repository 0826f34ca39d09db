// Where frame_image() puts a picture, worked out from the sizes alone.
#include <cmath>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "core/fail.hpp"
#include "refcnn/detect.hpp"

namespace refcnn {
namespace {

/// One axis of the picture, in the input's pixels.
struct FramedAxis {
  int64_t start, length, input;
};

using FramedAxes = std::array<FramedAxis, 2>;

int64_t side_for(const Shape& sides, size_t axis) {
  return axis == 0 ? sides.front() : sides.back();
}

FramedAxes letterboxed_axes(const Shape& picture, const Shape& box) {
  const double factor =
      std::min(double(box.front()) / double(picture[0]), double(box.back()) / double(picture[1]));
  FramedAxes axes{};
  for (const size_t axis : {0, 1}) {
    const int64_t length = std::max<int64_t>(std::llrint(double(picture[axis]) * factor), 1);
    axes[axis] = {(side_for(box, axis) - length) / 2, length, side_for(box, axis)};
  }
  return axes;
}

FramedAxes cropped_axes(const Shape& picture, const ImageSettings& settings) {
  FramedAxes axes{};
  for (const size_t axis : {0, 1}) {
    int64_t length = settings.resize.empty() ? picture[axis] : side_for(settings.resize, axis);
    if (settings.resize.size() == 1) {
      length = element_count(Shape{length, picture[axis]}) / std::ranges::min(picture);
    }
    const int64_t input = settings.crop.empty() ? length : side_for(settings.crop, axis);
    const int64_t margin = length - input;
    const bool rounds_up = margin % 4 == 3 && settings.crop_rounds_down != true;
    axes[axis] = {-(margin / 2 + (rounds_up ? 1 : 0)), length, input};
  }
  return axes;
}

int64_t picture_channel_axis(const Model& model) {
  const Shape& shape = model.inputs()[0].shape;
  if (shape.size() != 4) fail("the model's input is {}, which is no picture", shape_text(shape));
  return state_of(model).channel_axis(0);
}

}  // namespace

Framing framing_of(const Model& model, const ImageView& picture) {
  const ImageSettings settings =
      picture_settings(state_of(model).network.inputs[0], picture_channel_axis(model));
  const Shape size = {picture.height, picture.width};
  if (std::ranges::min(size) < 1) fail("a picture of {} has no pixels", shape_text(size));
  const auto [down, across] = settings.letterbox == true && !settings.resize.empty()
                                  ? letterboxed_axes(size, settings.resize)
                                  : cropped_axes(size, settings);
  return {picture.width, picture.height, across.input, down.input,
          Box{double(across.start), double(down.start), double(across.start + across.length),
              double(down.start + down.length)}};
}

Framing framing_of(const Model& model, const InputData& input) {
  if (const Image* picture = std::get_if<Image>(&input)) return framing_of(model, picture->view());
  const size_t rows = picture_channel_axis(model) == 3 ? 1 : 2;
  Shape shape = std::get<Tensor>(input).shape();
  if (shape.size() == 3) shape.insert(shape.begin(), 1);
  if (shape.size() != 4) shape = model.inputs()[0].shape;  // It is flat.
  const int64_t height = shape[rows], width = shape[rows + 1];
  return {width, height, width, height, Box{0, 0, double(width), double(height)}};
}

}  // namespace refcnn

#include "verify/preparation.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/strided.hpp"
#include "graph/shapes.hpp"
#include "image/prepare.hpp"
#include "reference/reference.hpp"

namespace refcnn::verify {
namespace {

constexpr double kUsualScale = 1.0 / 255;

Array applied(Op op, const Array& x) {
  const Shape shape = resolve(op, {x.shape});
  return evaluate(op, {&x}, shape);
}

Array channels_reversed(const Array& x) { return applied(IndexSelect{1, {2, 1, 0}}, x); }

double of_channel(const std::vector<double>& values, int64_t channel, double otherwise) {
  return values.empty() ? otherwise : values[channel % values.size()];
}

/// The picture in scaled units, resized by `resize` in floating point, and cropped.
Array resized_otherwise(const GivenInput& input, Resize resize, bool bytes, const Shape& wanted) {
  const ImageSettings& settings = input.settings;
  const ImageView view = input.picture->view();
  const Image usual = frame_image(view, {.resize = settings.resize}, input.colours());
  resize.size = {usual.height, usual.width};
  Array x = applied(resize, Array(normalize_image(frame_image(view, {}, input.colours()),
                                                  {.bgr = settings.bgr, .scale = 1})));
  for (double& value : x.values) {
    if (bytes) value = std::clamp(std::floor(value + 0.5), 0.0, 255.0);
    value *= settings.scale.value_or(kUsualScale);
  }
  Pad crop;
  for (const size_t axis : {2, 3}) {
    const int64_t margin = x.shape[axis] - wanted[axis];
    const auto start = static_cast<int64_t>(std::rint(double(margin) / 2));
    crop.before.push_back(-start);
    crop.after.push_back(start - margin);
  }
  return applied(crop, x);
}

}  // namespace

int64_t GivenInput::colours() const {
  const int64_t channels = tensor.rank() == 4 ? tensor.shape()[channels_last ? 3 : 1] : 0;
  return channels == 1 || channels == 3 ? channels : 0;
}

Shape GivenInput::size() const {
  const auto rows = tensor.shape().begin() + (channels_last ? 1 : 2);
  return {rows, rows + 2};
}

bool GivenInput::is_approximate() const {
  return picture && settings.resizer == Resizer::kOpenCv && !settings.resize.empty() &&
         settings.interpolation != Interpolation::kNearest;
}

bool Preparation::is_right() const {
  return !is_approximate() && !swaps_before && factor == 1 && mean.empty() && std.empty() &&
         !swaps_after && !other_layout;
}

Array prepared(const GivenInput& input, const Preparation& preparation) {
  if (preparation.is_right()) return unaltered(input.tensor, input.element);
  Array x(input.channels_last ? permuted(input.tensor, {0, 3, 1, 2}) : input.tensor);
  const AxisView view(x.shape, 1);
  const auto channel = [&](int64_t i) { return i / view.inner % view.size; };
  // A black picture shows the mean of each element, even where that comes from a file.
  const Array black(normalize_image({std::vector<std::uint8_t>(view.size * view.inner), x.shape[3],
                                     x.shape[2], format_with(view.size)},
                                    input.settings));
  const auto own_std = [&](int64_t i) { return of_channel(input.settings.std, channel(i), 1); };
  const auto own_mean = [&](int64_t i) { return -black[i % black.size()] * own_std(i); };

  const auto [step, zero] = input.element.quantization.value_or(Quantization{});
  for (int64_t i = 0; i < x.size(); ++i) x[i] = (x[i] - zero) * step * own_std(i) + own_mean(i);
  if (preparation.frame) {
    const Array framed(normalize_image(preparation.frame(input),
                                       {.bgr = input.settings.bgr, .scale = input.settings.scale}));
    if (framed.shape != x.shape) fail("the picture does not come to the input's size");
    x = framed;
  } else if (preparation.resize) {
    x = resized_otherwise(input, *preparation.resize, preparation.resizes_bytes, x.shape);
  }
  if (preparation.swaps_before) x = channels_reversed(x);
  for (int64_t i = 0; i < x.size(); ++i) {
    x[i] = (x[i] * preparation.factor - of_channel(preparation.mean, channel(i), own_mean(i))) /
           of_channel(preparation.std, channel(i), own_std(i));
  }
  if (!input.element.is_real()) {
    for (double& value : x.values) value = std::round(value / step) + zero;
  }
  if (preparation.swaps_after) x = channels_reversed(x);
  if (input.channels_last != preparation.other_layout) x = applied(Permute{{0, 2, 3, 1}}, x);
  x.shape = input.tensor.shape();
  return x;
}

double pixel_step(const GivenInput& input, const Preparation& preparation) {
  const std::vector<double>& std = preparation.std.empty() ? input.settings.std : preparation.std;
  const double least = std.empty() ? 1 : *std::min_element(std.begin(), std.end());
  const double step = input.element.quantization.value_or(Quantization{}).scale;
  return std::abs(input.settings.scale.value_or(kUsualScale) * preparation.factor / least / step);
}

}  // namespace refcnn::verify

#include "tasks/evaluation/thumbnail.hpp"

#include <cmath>

#include "api/loaded_model.hpp"
#include "core/strided.hpp"
#include "image/prepare.hpp"

namespace refcnn::evaluation {
namespace {

Image tensor_as_picture(const Model& model, const Tensor& tensor, size_t sample) {
  if (tensor.rank() != 4 || model.inputs()[0].shape.size() != 4) return {};
  const Tensor pixels =
      state_of(model).channel_axis(0) == 3 ? tensor : permuted(tensor, {0, 2, 3, 1});
  const Shape& shape = pixels.shape();
  if ((shape[3] != 1 && shape[3] != 3) || int64_t(sample) >= shape[0]) return {};
  const std::vector<double> all = pixels.to_vector<double>();
  const size_t size = all.size() / shape[0];
  const std::span<const double> values = std::span(all).subspan(sample * size, size);
  const auto [least, most] = std::ranges::minmax(values);
  Image image{{}, shape[2], shape[1], shape[3] == 1 ? PixelFormat::kGray : PixelFormat::kRgb};
  for (const double value : values) {
    const double share = (value - least) / (most - least);
    image.pixels.push_back(share > 0 && share <= 1 ? std::uint8_t(std::lround(255 * share)) : 0);
  }
  return image;
}

}  // namespace

Image thumbnail_of(const Model& model, const InputData& input, size_t sample) {
  constexpr int64_t kLongestSide = 160;
  const Tensor* tensor = std::get_if<Tensor>(&input);
  const Image whole =
      tensor != nullptr ? tensor_as_picture(model, *tensor, sample) : std::get<Image>(input);
  if (whole.pixels.empty()) return whole;
  const int64_t longest = std::max({whole.height, whole.width, kLongestSide});
  const auto shrunk = [&](int64_t side) {
    return std::max<int64_t>(side * kLongestSide / longest, 1);
  };
  return frame_image(whole.view(), {.resize = {shrunk(whole.height), shrunk(whole.width)}},
                     whole.format == PixelFormat::kGray ? 1 : 3, model.options().image_load.limits);
}

}  // namespace refcnn::evaluation

// The catalogue's entries for preparing an input.
#include <cmath>

#include "core/fail.hpp"
#include "verify/mistakes.hpp"

namespace refcnn::verify {
namespace {

using Text = std::string;

/// A mistake in an input that is laid out like a picture.
template <class Change>
auto in_picture(Change change) {
  return [change](PortLayer& layer, const Constants& constants) -> Text {
    if (layer.given == nullptr || layer.given->colours() == 0) return {};
    return change(layer.preparation, *layer.given, constants);
  };
}

Text scale_text(double scale) {
  return scale > 0 && scale < 0.1 ? fmt::format("1/{:.5g}", 1 / scale) : number_text(scale);
}

Text rescale(Preparation& port, const GivenInput& input, double factor) {
  const double own = input.settings.scale.value_or(1.0 / 255);
  port.factor = factor;
  return fmt::format("8-bit pixels are scaled by {}; the reference uses {}.",
                     scale_text(own * factor), scale_text(own));
}

Text list_text(const std::vector<double>& values, double otherwise) {
  Text text = values.empty() ? number_text(otherwise) : "";
  for (const double value : values) text += fmt::format("{}{:.4g}", text.empty() ? "" : ",", value);
  return text;
}

/// An empty list keeps the model's own.
Text normalize(Preparation& port, const GivenInput& input, const Constants& mean,
               const Constants& std) {
  const ImageSettings& own = input.settings;
  const Text own_mean = own.mean_image ? "from its file" : list_text(own.mean, 0);
  const Text own_std = list_text(own.std, 1);
  const Text used_mean = mean.empty() ? own_mean : list_text(mean, 0);
  const Text used_std = std.empty() ? own_std : list_text(std, 1);
  if (used_mean == own_mean && used_std == own_std) return {};
  port.mean = mean;
  port.std = std;
  const Text used = used_mean == "0" && used_std == "1"
                        ? "not normalised"
                        : fmt::format("normalised with mean {} and std {}", used_mean, used_std);
  return fmt::format("the input is {}; the reference uses mean {} and std {}.", used, own_mean,
                     own_std);
}

Mistake normalization(const Constants& mean, const Constants& std, bool rare) {
  return {.cause = Cause::kNormalizationMissing,
          .make = in_picture([=](Preparation& port, const GivenInput& input, const Constants&) {
            return normalize(port, input, mean, std);
          }),
          .rare = rare};
}

/// Three means and three deviations, from a straight line through each channel.
Constants solve_normalization(const Array& scaled, const Array& actual) {
  const AxisView view(scaled.shape, 1);
  Constants constants(6);
  for (int64_t c = 0; c < 3; ++c) {
    double x = 0, y = 0, xx = 0, xy = 0;
    const auto count = double(view.inner);
    for (int64_t p = 0; p < view.inner; ++p) {
      const int64_t i = view.at(0, c % view.size, p);
      x += scaled[i] / count;
      y += actual[i] / count;
      xx += scaled[i] * scaled[i] / count;
      xy += scaled[i] * actual[i] / count;
    }
    constants[3 + c] = (xx - x * x) / (xy - x * y);
    constants[c] = x - y * constants[3 + c];
  }
  return constants;
}

Mistake channel_swap(bool before) {
  return {Cause::kChannelsSwapped,
          in_picture([=](Preparation& port, const GivenInput& input, const Constants&) -> Text {
            if (input.colours() != 3) return {};
            (before ? port.swaps_before : port.swaps_after) = true;
            return fmt::format("red and blue are swapped {} normalising; the model takes {}.",
                               before ? "before" : "after",
                               input.settings.bgr == true ? "BGR" : "RGB");
          })};
}

}  // namespace

void add_input_mistakes(std::vector<Mistake>& mistakes) {
  const std::vector<Mistake> entries = {
      {Cause::kInputScale,
       in_picture([](Preparation& port, const GivenInput& input, const Constants&) {
         const double own = input.settings.scale.value_or(1.0 / 255);
         return rescale(port, input, own == 1 ? 1.0 / 255 : 1 / own);
       })},
      {.cause = Cause::kInputScale,
       .make = in_picture([](Preparation& port, const GivenInput& input, const Constants& fitted) {
         return rescale(port, input, fitted[0]);
       }),
       .guess = {2},
       .right_value = [](const PortLayer& /*layer*/) { return 1.0; },
       .rare = true},
      normalization({0}, {1}, false),
      normalization({0}, {}, true),
      normalization({}, {1}, true),
      normalization({0.5}, {0.5}, true),
      {.cause = Cause::kNormalizationMissing,
       .make = in_picture([](Preparation& port, const GivenInput& input, const Constants& fitted) {
         const auto first = fitted.begin();
         return normalize(port, input, {first, first + input.colours()},
                          {first + 3, first + 3 + input.colours()});
       }),
       .guess = {0, 0, 0, 1, 1, 1},
       .solve = solve_normalization,
       .rare = true},
      channel_swap(true),
      channel_swap(false),
      {Cause::kInputLayout,
       in_picture([](Preparation& port, const GivenInput& input, const Constants&) -> Text {
         if (input.colours() != 3) return {};
         port.other_layout = true;
         return input.channels_last
                    ? "planes are fed as interleaved pixels; the model takes them as HWC."
                    : "interleaved pixels are fed as planes; rearrange them from HWC to CHW.";
       })}};
  mistakes.insert(mistakes.end(), entries.begin(), entries.end());
}

}  // namespace refcnn::verify

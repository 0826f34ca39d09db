// The catalogue's entries for turning a picture into the input's pixels.
#include <array>
#include <numeric>

#include "core/fail.hpp"
#include "image/orientation.hpp"
#include "image/prepare.hpp"
#include "verify/mistakes.hpp"

namespace refcnn::verify {
namespace {

using Words = std::string;
using Framing = std::function<Image(const GivenInput&)>;

/// `describe` gives nothing where the mistake would change nothing.
template <class Describe>
Mistake other_framing(Cause cause, Describe describe, const Framing& frame, bool rare = true) {
  const auto make = [=](PortLayer& layer, const Constants&) -> Words {
    if (layer.given == nullptr || layer.given->colours() == 0 || !layer.given->picture) return {};
    Words words = describe(*layer.given);
    if (!words.empty()) layer.preparation.frame = frame;
    return words;
  };
  return {.cause = cause, .make = make, .rare = rare};
}

Image framed(const GivenInput& input, const Image& picture, const ImageSettings& settings) {
  return frame_image(picture.view(), settings, input.colours());
}

Words resizer_text(const ImageSettings& settings) {
  constexpr std::array kPillow = {"NEAREST", "BILINEAR", "BICUBIC", "BOX"};
  constexpr std::array kOpenCv = {"NEAREST", "LINEAR", "CUBIC", "AREA"};
  const auto filter = size_t(settings.interpolation.value_or(Interpolation::kBilinear));
  return settings.resizer == Resizer::kOpenCv ? fmt::format("OpenCV's INTER_{}", kOpenCv[filter])
                                              : fmt::format("Pillow's {}", kPillow[filter]);
}

Words fitting_text(const ImageSettings& settings) {
  if (settings.letterbox == true)
    return fmt::format("centres all of it on {}", settings.fill.value_or(114));
  if (settings.resize.empty())
    return settings.crop.empty() ? "takes it as it is" : "crops its centre";
  const Words resize =
      settings.resize.size() == 1
          ? fmt::format("resizes its shorter side to {}", settings.resize[0])
          : fmt::format("stretches it to {}x{}", settings.resize[0], settings.resize[1]);
  return settings.crop.empty() ? resize : resize + " and crops the centre";
}

Mistake other_resizer(Resizer resizer, Interpolation filter) {
  const ImageSettings change{.interpolation = filter, .resizer = resizer};
  const auto describe = [=](const GivenInput& input) -> Words {
    const Words used = resizer_text(change), own = resizer_text(input.settings);
    if (input.settings.resize.empty() || used == own) return {};
    const bool aliases = resizer == Resizer::kOpenCv && filter != Interpolation::kArea &&
                         input.settings.resizer != Resizer::kOpenCv;
    return fmt::format("the picture is resized as by {}{}; the reference uses {}.", used,
                       aliases ? ", without antialiasing" : "", own);
  };
  const auto frame = [=](const GivenInput& input) {
    return framed(input, *input.picture, overridden(input.settings, change));
  };
  return other_framing(Cause::kResizeConvention, describe, frame,
                       resizer != Resizer::kOpenCv || filter != Interpolation::kBilinear);
}

/// A resize that was written by hand, or is a framework's own.
Mistake other_coordinates(Resize::Coordinates coordinates, bool bytes) {
  const bool is_usual = coordinates == Resize::Coordinates::kHalfPixel;
  const auto make = [=](PortLayer& layer, const Constants&) -> Words {
    if (layer.given == nullptr || layer.given->colours() == 0 || !layer.given->picture) return {};
    const ImageSettings& own = layer.given->settings;
    if (own.resize.empty() || own.letterbox == true ||
        own.interpolation == Interpolation::kNearest ||
        (is_usual && own.resizer == Resizer::kOpenCv)) {
      return {};
    }
    const bool is_cubic = own.interpolation == Interpolation::kBicubic;
    layer.preparation.resize = {.mode = is_cubic ? Resize::Mode::kCubic : Resize::Mode::kLinear,
                                .coordinates = coordinates};
    layer.preparation.resizes_bytes = bytes;
    if (is_usual) {
      return "the picture is resized without antialiasing; the reference widens the filter when "
             "shrinking, as Pillow does.";
    }
    return fmt::format(
        "the picture is resized with {} coordinates; the reference uses {}, which has half_pixel "
        "ones.",
        names_of(coordinates)[size_t(coordinates)], resizer_text(own));
  };
  return {.cause = Cause::kResizeConvention, .make = make, .rare = !is_usual};
}

/// The port may have brought its own resizer along with its own way to fit the picture.
void add_fittings(std::vector<Mistake>& mistakes, const ImageSettings& resizer) {
  using Fit = std::function<Image(const GivenInput&, ImageSettings)>;
  const auto add = [&](const Words& what, bool (*applies)(const GivenInput&), const Fit& fit) {
    const auto describe = [=](const GivenInput& input) -> Words {
      const bool has_resizer = resizer.resizer.has_value();
      if (!applies(input) || (has_resizer && resizer_text(resizer) == resizer_text(input.settings)))
        return {};
      return fmt::format("the picture is {}{}; the reference {}.", what,
                         has_resizer ? ", as by " + resizer_text(resizer) : "",
                         fitting_text(input.settings));
    };
    const auto frame = [=](const GivenInput& input) {
      const ImageSettings plain{.resize = input.size(),
                                .interpolation = input.settings.interpolation,
                                .resizer = input.settings.resizer};
      return fit(input, overridden(plain, resizer));
    };
    mistakes.push_back(other_framing(Cause::kResizeConvention, describe, frame));
  };
  const auto is_oblong = [](const GivenInput& input) { return input.size()[0] != input.size()[1]; };
  const auto has_other_proportions = [](const GivenInput& input) {
    return input.picture->height * input.size()[1] != input.picture->width * input.size()[0];
  };
  add("resized with its width and height swapped", is_oblong,
      [](const GivenInput& input, ImageSettings settings) {
        std::swap(settings.resize[0], settings.resize[1]);
        Image image = framed(input, *input.picture, settings);
        std::swap(image.height, image.width);
        return image;
      });
  add(
      "stretched to the input's size",
      [](const GivenInput& input) {
        return !input.settings.crop.empty() || input.settings.letterbox == true;
      },
      [](const GivenInput& input, const ImageSettings& settings) {
        return framed(input, *input.picture, settings);
      });
  add("resized to just cover the input, and cropped", has_other_proportions,
      [](const GivenInput& input, ImageSettings settings) {
        const Image& picture = *input.picture;
        settings.crop = input.size();
        settings.resize = {
            std::max(settings.crop[0], settings.crop[1] * picture.height / picture.width),
            std::max(settings.crop[1], settings.crop[0] * picture.width / picture.height)};
        return framed(input, picture, settings);
      });
  constexpr std::pair<Placement, const char*> kPlacements[] = {
      {Placement::kOddPixelLast, "centred"},
      {Placement::kOddPixelFirst, "centred, with the odd pixel first,"},
      {Placement::kCorner, "at the top left"}};
  for (const auto& place : kPlacements) {
    for (const int fill : {114, 0, 128, 255}) {
      add(fmt::format("letterboxed: {} on {}", place.second, fill), has_other_proportions,
          [=](const GivenInput& input, ImageSettings settings) {
            settings.fill = fill;
            return letterboxed(input.picture->view(), format_with(input.colours()), settings,
                               place.first);
          });
    }
  }
}

Mistake other_orientation(int orientation, const char* words) {
  const auto describe = [=](const GivenInput&) {
    return fmt::format("the picture is {}; check its EXIF orientation, and the order of its rows.",
                       words);
  };
  return other_framing(Cause::kInputDecoding, describe, [=](const GivenInput& input) {
    return framed(input, upright(*input.picture, orientation), input.settings);
  });
}

Mistake other_gray(Cause cause, const char* words, std::array<double, 3> shares) {
  const auto describe = [=](const GivenInput& input) -> Words {
    if (input.colours() != 1 || input.picture->format == PixelFormat::kGray) return {};
    return fmt::format("gray is made {}; the reference takes 0.299 R + 0.587 G + 0.114 B.", words);
  };
  return other_framing(cause, describe, [=](const GivenInput& input) {
    const Image colour = frame_image(input.picture->view(), {}, 3);
    Image gray{{}, colour.width, colour.height, PixelFormat::kGray};
    for (size_t i = 0; i < colour.pixels.size(); i += 3) {
      const double level = std::inner_product(shares.begin(), shares.end(), &colour.pixels[i], 0.5);
      gray.pixels.push_back(static_cast<std::uint8_t>(level));
    }
    return framed(input, gray, input.settings);
  });
}

}  // namespace

void add_picture_mistakes(std::vector<Mistake>& mistakes) {
  using Coordinates = Resize::Coordinates;
  mistakes.push_back(other_coordinates(Coordinates::kHalfPixel, false));
  for (const Coordinates coordinates : {Coordinates::kAlignCorners, Coordinates::kAsymmetric}) {
    for (const bool bytes : {false, true})
      mistakes.push_back(other_coordinates(coordinates, bytes));
  }
  for (const Resizer resizer : {Resizer::kOpenCv, Resizer::kPillow}) {
    for (const Interpolation filter : {Interpolation::kBilinear, Interpolation::kNearest,
                                       Interpolation::kBicubic, Interpolation::kArea}) {
      mistakes.push_back(other_resizer(resizer, filter));
    }
  }
  add_fittings(mistakes, {});
  add_fittings(mistakes, {.interpolation = Interpolation::kBilinear, .resizer = Resizer::kOpenCv});
  int orientation = 1;
  for (const char* words :
       {"mirrored from left to right", "turned by 180 degrees", "upside down", "transposed",
        "turned clockwise", "turned and mirrored", "turned anticlockwise"}) {
    mistakes.push_back(other_orientation(++orientation, words));
  }
  mistakes.insert(
      mistakes.end(),
      {other_gray(Cause::kChannelsSwapped, "with red and blue swapped", {0.114, 0.587, 0.299}),
       other_gray(Cause::kInputDecoding, "as the mean of the channels",
                  {1.0 / 3, 1.0 / 3, 1.0 / 3}),
       other_gray(Cause::kInputDecoding, "with the weights of BT.709", {0.2126, 0.7152, 0.0722}),
       other_gray(Cause::kInputDecoding, "of the red channel alone", {1, 0, 0}),
       other_gray(Cause::kInputDecoding, "of the green channel alone", {0, 1, 0}),
       other_gray(Cause::kInputDecoding, "of the blue channel alone", {0, 0, 1})});
}

}  // namespace refcnn::verify

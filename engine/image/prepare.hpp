// Turns pixels into a model's input, as torchvision does in training.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// `base`, with every field that `overrides` sets taken from there. A `mean` replaces a
/// `mean_image`, and the other way round.
ImageSettings overridden(ImageSettings base, const ImageSettings& overrides);

/// The geometric half: converts to `channels` (1 for gray, 3 for RGB), resizes and crops.
Image frame_image(const ImageView& image, const ImageSettings& settings, std::int64_t channels,
                  const Limits& limits = {});

/// Where a letterboxed picture lies: in the centre, by either rounding, or at the top left.
enum class Placement { kOddPixelLast, kOddPixelFirst, kCorner };

/// A gray or RGB picture, fitted into the size that `settings.resize` gives.
Image letterboxed(Image image, const ImageSettings& settings, Placement placement,
                  const Limits& limits = {});

/// The arithmetic half: channel order, scale, mean and deviation. Float64, 1 x C x H x W.
Tensor normalize_image(const Image& framed, const ImageSettings& settings);

}  // namespace refcnn

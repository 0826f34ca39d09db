// Turns pixels into a model's input, as torchvision does in training.
#pragma once

#include "image/pixel_format.hpp"

namespace refcnn {

/// `base`, with every field that `overrides` sets taken from there. A `mean` replaces a
/// `mean_image`, and the other way round.
ImageSettings overridden(ImageSettings base, const ImageSettings& overrides);

/// The geometric half: converts to `channels` (gray, RGB or RGBA), resizes and crops.
Image frame_image(const ImageView& image, const ImageSettings& settings, std::int64_t channels,
                  const Limits& limits = {});

/// Where a letterboxed picture lies: in the centre, by either rounding, or at the top left.
enum class Placement { kOddPixelLast, kOddPixelFirst, kCorner };

/// The picture as `format`, fitted into the size that `settings.resize` gives.
Image letterboxed(const ImageView& image, PixelFormat format, const ImageSettings& settings,
                  Placement placement, const Limits& limits = {});

/// The arithmetic half: channel order, scale, mean and deviation. Float64, 1 x C x H x W.
Tensor normalize_image(const Image& framed, const ImageSettings& settings);

/// One row, from level 0 to 255 in every channel. What it is normalised and converted to is a table
/// for look_up(), which then gives any picture the same bits with no arithmetic.
Image every_level(PixelFormat format);

/// Writes C x H x W or H x W x C elements of the table's type. The table is 1 x C x 1 x 256.
void look_up(const Image& framed, const Tensor& table, bool bgr, bool channels_last, void* out);

}  // namespace refcnn

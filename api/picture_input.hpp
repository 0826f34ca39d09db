// What a picture becomes for one input of a network.
#pragma once

#include "models/network.hpp"

namespace refcnn {

bool is_gray_or_colour(int64_t channels);

/// Whether the input takes a picture's bytes as they are: it holds integers, and nothing says how
/// to scale them.
bool takes_bytes(const NetworkInput& input);

/// The input's own settings, or those that give its bytes, with a letterbox's size filled in.
ImageSettings picture_settings(const NetworkInput& input, int64_t channel_axis);

/// Whether the input takes real numbers, and nothing says how to make them of a picture.
bool lacks_picture_settings(const NetworkInput& input);
/// What to tell the user then. The name is empty for a model's only input.
std::string picture_settings_note(const std::string& input_name);

/// Float64 for a real input, and otherwise what the input stores. The input has four axes.
Tensor picture_tensor(const ImageView& image, const NetworkInput& input, int64_t channel_axis,
                      const Limits& limits);

}  // namespace refcnn

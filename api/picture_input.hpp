// What a picture becomes for one input of a network.
#pragma once

#include "models/network.hpp"
#include "refcnn/model.hpp"

namespace refcnn {

/// Whether a picture can give this many channels: gray, RGB or RGBA.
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

/// Float64 for a real input, and otherwise what the input stores.
DType exact_type(const NetworkInput& input);

/// A picture that has been resized and cropped for an input, which must outlive it.
class FramedPicture {
 public:
  FramedPicture(const ImageView& image, const NetworkInput& input, int64_t channel_axis,
                const Limits& limits);

  /// Of one sample, in the input's layout.
  Shape shape() const;
  /// Each value is computed in float64 and rounded once, to the buffer's type.
  void write(OutputBuffer buffer) const;
  Tensor tensor(DType dtype) const;

 private:
  Tensor planes_of(const Image& image, DType dtype) const;

  const NetworkInput& input_;
  bool channels_last_;
  ImageSettings settings_;
  Image framed_;
};

/// What a picture becomes for a run, in the type that the model's back end takes.
Tensor picture_for_run(const Model& model, const ImageView& image, size_t input);

}  // namespace refcnn

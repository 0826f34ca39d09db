// Finding things in a picture: boxes and masks, in the picture's own coordinates.
#pragma once

#include "refcnn/inputs.hpp"

namespace refcnn {

/// In pixels, from the top left corner of the picture.
struct Box {
  double left = 0, top = 0, right = 0, bottom = 0;
};

struct Detection {
  std::int64_t index = 0;
  /// Empty where the model has no names for its classes.
  std::string label;
  double score = 0;
  /// Clipped to the picture.
  Box box;
};

/// The pixels of one class.
struct Region {
  std::int64_t index = 0;
  std::string label;
  std::int64_t pixels = 0;
  /// Of the whole picture, from 0 to 1.
  double share = 0;
  Box box;
};

struct Segmentation {
  /// Each pixel's best class at the output's size: int64, 1 x height x width.
  Tensor classes;
  /// The same at the picture's size: int32, height x width, and -1 where a crop hid the picture.
  Tensor mask;
  /// The largest comes first.
  std::vector<Region> regions;
};

/// Prepares the picture and runs the model, whose task must be a detector's. The best box is first.
REFCNN_API std::vector<Detection> detect(const Model& model, const ImageView& picture);
/// The same for a model whose task is to segment.
REFCNN_API Segmentation segment(const Model& model, const ImageView& picture);

/// How a picture relates to the input that was made of it.
struct Framing {
  std::int64_t picture_width = 0, picture_height = 0;
  std::int64_t input_width = 0, input_height = 0;
  /// Where the whole picture lies, in the input's pixels. A crop leaves it partly outside.
  Box place;
};

/// For a picture that Model::prepare() is given.
REFCNN_API Framing framing_of(const Model& model, const ImageView& picture);
/// For a picture, or for a tensor, which is then its own picture.
REFCNN_API Framing framing_of(const Model& model, const InputData& input);

/// For a caller that runs the model itself. `outputs` are those of one sample.
REFCNN_API std::vector<Detection> detections_in(const Model& model,
                                                const std::vector<Tensor>& outputs,
                                                const Framing& framing);
REFCNN_API Segmentation segmentation_in(const Model& model, const std::vector<Tensor>& outputs,
                                        const Framing& framing);

/// An RGB copy of the picture, with a frame and a caption for each box.
REFCNN_API Image drawn(const ImageView& picture, const std::vector<Detection>& detections);
/// An RGB copy, with each class but 0 tinted in a colour of its own, and a key to the colours.
REFCNN_API Image drawn(const ImageView& picture, const Segmentation& segmentation);

}  // namespace refcnn

// A model's input, and what it becomes in a port that prepares it differently.
#pragma once

#include <functional>

#include "graph/ops.hpp"
#include "refcnn/image.hpp"
#include "reference/array.hpp"
#include "verify/precision.hpp"

namespace refcnn::verify {

struct GivenInput {
  /// Rightly prepared.
  Tensor tensor;
  ImageSettings settings;
  /// What the tensor was made from, where that is known.
  std::optional<Image> picture;
  bool channels_last = false;
  /// How the tensor stores the values that the settings give.
  ElementType element;

  /// 1 or 3 where the input is laid out like a picture, and otherwise 0.
  int64_t colours() const;
  /// The height and the width of such an input.
  Shape size() const;
  /// Whether right ports differ by a level in the picture's bytes, as builds of OpenCV do.
  bool is_approximate() const;
};

/// How a port departs from the model's settings, in the order in which it happens.
struct Preparation {
  /// In place of the model's conversion, resize and crop.
  std::function<Image(const GivenInput&)> frame;
  /// In place of the model's resize; its size is filled in.
  std::optional<Resize> resize;
  bool resizes_bytes = false;
  bool swaps_before = false;
  /// On top of the model's own scale.
  double factor = 1;
  /// In place of the model's: one value, or one for each channel.
  std::vector<double> mean, std;
  bool swaps_after = false;
  /// Interleaved for planes, or the other way round.
  bool other_layout = false;

  bool is_right() const;
  /// Whether the port's own bytes may be a level away from these.
  bool is_approximate() const { return frame || resize; }
};

Array prepared(const GivenInput& input, const Preparation& preparation);

/// What one step of an 8-bit pixel comes to in the input, at most.
double pixel_step(const GivenInput& input, const Preparation& preparation = {});

}  // namespace refcnn::verify

// Showing a sample in a report.
#pragma once

#include "refcnn/inputs.hpp"

namespace refcnn::evaluation {

/// A small copy of a picture; or of one sample of a tensor, with its range stretched to 8 bits.
/// It has no pixels where the tensor is not shaped like a picture.
Image thumbnail_of(const Model& model, const InputData& input, std::size_t sample);

}  // namespace refcnn::evaluation

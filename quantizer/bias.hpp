// Putting each channel's mean error into its bias.
#pragma once

#include "quantizer/recipe.hpp"

namespace refcnn::quantizer {

/// `recipe` with biases that give each channel the mean that it has in the folded graph. Layers are
/// corrected in order, each on what the corrected layers before it really give.
Recipe with_corrected_biases(Recipe recipe, const GraphAt& folded_at,
                             const Calibration& calibration);

}  // namespace refcnn::quantizer

// Measuring what quantizing has cost, and which layers are to blame.
#pragma once

#include "quantizer/recipe.hpp"
#include "refcnn/quantize.hpp"

namespace refcnn::quantizer {

/// Under this ratio a model is reported as poor. Classifiers start to lose whole points near it.
constexpr double kPoorDecibels = 15;

/// `source_at` gives the model as it came, and `folded_at` the graph that the recipe is for. Fills
/// the report's outputs, layers and `poor`.
void measure_noise(const GraphAt& source_at, const GraphAt& folded_at, const Recipe& recipe,
                   const Calibration& calibration, QuantizeReport& report);

/// The few layers of the folded graph that cost the outputs most when each is quantized alone,
/// worst first. The recipe's biases must not be corrected yet, for the errors of other layers.
std::vector<std::string> costliest_layers(const GraphAt& folded_at, const Recipe& recipe,
                                          const Calibration& calibration);

}  // namespace refcnn::quantizer

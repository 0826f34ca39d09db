// All that calibration decides, in a form that holds at any input size.
#pragma once

#include <set>

#include "quantizer/ranges.hpp"

namespace refcnn::quantizer {

struct IntegerWeights {
  /// Int8, and a float32 scale for each output channel.
  Tensor weight, scale;
  /// Real numbers.
  std::vector<double> bias;

  /// At the input's scale times the weight's.
  Tensor stored_bias(const Quantization& input) const;
};

/// Layers go by their names in the folded graph.
struct Recipe {
  std::map<std::string, Range> ranges;
  std::map<std::string, IntegerWeights> weights;
  std::set<std::string> kept_float;
  bool integer_io = false;
  Limits limits;
};

/// For each weighted layer whose input and output have ranges.
std::map<std::string, IntegerWeights> quantize_weights(const Graph& graph,
                                                       const std::map<std::string, Range>& ranges);

}  // namespace refcnn::quantizer

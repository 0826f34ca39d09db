// Choosing each value's scale and zero point.
#pragma once

#include <map>

#include "quantizer/samples.hpp"

namespace refcnn::quantizer {

/// It always holds 0, which padding and ReLU need to be exact.
struct Range {
  double low = 0, high = 0;

  double width() const { return high - low; }
};

Quantization int8_quantization(const Range& range);

/// By layer name, for each real value that stayed finite. `graph` is the folded one, which
/// `graph_at` gives at other sizes.
std::map<std::string, Range> choose_ranges(const Graph& graph, const GraphAt& graph_at,
                                           const Calibration& calibration);

}  // namespace refcnn::quantizer

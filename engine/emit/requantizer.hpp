// The constants that turn a quantized layer's sums into its output.
#pragma once

#include "emit/writer.hpp"
#include "graph/quantized.hpp"

namespace refcnn::emit {

/// One output channel of a convolution or a dense layer.
struct Filter {
  /// Less their zero point, as [tap][input].
  Shape weights;
  int64_t zero_point, bias;
  Multiplier factor;
};

/// The C kernel that rescales one integer.
std::string rescaler_of(Rescaling rounding);

/// Gives the initializer of a `requantizer` of c/rescale.h. It may clear a filter whose output is
/// the same for every input.
std::string define_requantizer(Writer& writer, std::vector<Filter>& filters,
                               const ElementType& input, const Requantization& output);

}  // namespace refcnn::emit

// What the steps for quantized layers share.
#pragma once

#include "fast/builder.hpp"
#include "graph/quantized.hpp"

namespace refcnn::fast {

/// Owns the arrays of a Rescaler.
class Multipliers {
 public:
  /// One for each channel, or one for all.
  Multipliers(const std::vector<Multiplier>& factors, const Requantization& output);

  /// The shortest form for these channels, where the result is clamped to the output's range.
  Rescaler::Form form_of(int64_t first, int64_t count) const;
  /// For the channels from `first` on.
  Rescaler from(int64_t first = 0, Rescaler::Form form = Rescaler::kGeneral) const;

 private:
  Rescaling rounding_;
  bool drops_negatives_;
  int64_t step_;
  std::vector<std::int32_t> fractions_, exponents_;
  std::vector<float> singles_;
  std::vector<double> doubles_;
};

/// A quantized value and where it lies.
struct StoredView {
  View view;
  std::int32_t zero_point;

  ByteInput at(const Context& context, int64_t offset) const {
    return {context.at<std::uint8_t>(view) + offset, view.dtype == DType::kInt8, zero_point};
  }
};

inline ByteOutput byte_output(const Requantization& to) {
  return {to.quantization.zero_point, to.low(), to.high()};
}

inline const Quantization& input_quantization(const ProgramBuilder& builder, NodeId id,
                                              size_t input = 0) {
  return *builder.node(builder.node(id).inputs[input]).element.quantization;
}

/// Convolutions and dense layers.
void add_quantized_product(ProgramBuilder& builder, const FusedLayer& layer);
/// Pools, resizes, sums, means and maxima.
void add_quantized_windows(ProgramBuilder& builder, NodeId id);
void add_quantized_binary(ProgramBuilder& builder, NodeId id);
/// Casts and lookups.
void add_quantized_conversion(ProgramBuilder& builder, NodeId id);
void add_quantized_softmax(ProgramBuilder& builder, NodeId id);

}  // namespace refcnn::fast

// A convolution, dense layer or pool as a port writes it: loops over flat buffers, in which every
// stride, offset and bound is a number that can be wrong.
#pragma once

#include <memory>

#include "verify/fit/site.hpp"

namespace refcnn::verify {

struct LoopAxis {
  int64_t size, outputs;
  /// The taps from `first_tap` up to `taps` are summed.
  int64_t first_tap = 0, taps = 1;
  int64_t stride = 1, dilation = 1, padding = 0;
  /// A position from `low` up to `high` counts as inside.
  int64_t low = 0, high = 1;
  int64_t input_step = 0, weight_step = 0;
};

struct LoopNest {
  enum Kind { kProduct, kLargest, kMean };
  enum Checks { kEachAxis, kFlatIndex, kRowsOnly, kNoCheck };

  Kind kind = kProduct;
  /// A layer with one spatial axis has one row, and a dense layer one pixel.
  LoopAxis rows, columns;
  Checks checks = kEachAxis;
  int64_t channels, filters, filters_in_group;
  int64_t first_channel = 0, last_channel;
  int64_t input_offset = 0, channel_step, group_step;
  int64_t weight_offset = 0, filter_step, weight_channel_step;
  /// Into the parameters, in which the biases follow the weights.
  int64_t bias_offset, bias_step = 1, bias_count = 1;
  /// Only the first so many terms of a sum are taken.
  int64_t terms;
  /// For a mean; 0 for the number of cells inside.
  int64_t divisor = 0;
  double padding_value = 0;
  bool sums_in_integers = false;
  /// Where it is not 0, each product is rounded down to a multiple of this.
  double product_step = 0;
  bool channels_last = false;
  /// Whether each input is spread over the outputs. The weights are still held filter by filter.
  bool is_transposed = false;
  std::shared_ptr<const std::vector<double>> input, parameters;

  int64_t weight_count() const { return filters * filter_step; }
  /// The output with this row-major index. NaN where it reads past a buffer.
  double operator()(int64_t index) const;
  /// The inputs under the window of that output, in the order of a filter's weights.
  std::vector<double> patch(int64_t index) const;
  LoopNest with_parameters(std::vector<double> values) const;
  /// Sets the steps through an input of this size.
  void set_input_size(int64_t height, int64_t width);
};

/// The loops of a right port; nothing for another kind of layer.
std::optional<LoopNest> loops_of(const Site& site);

}  // namespace refcnn::verify

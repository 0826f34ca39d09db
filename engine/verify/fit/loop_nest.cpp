#include "verify/fit/loop_nest.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/dtype.hpp"
#include "core/strided.hpp"

namespace refcnn::verify {
namespace {

double read_from(const std::vector<double>& buffer, int64_t index) {
  return index >= 0 && index < std::ssize(buffer) ? buffer[index] : NAN;
}

/// The input position that a tap of an output reads; nothing where a transposed one reads none.
std::optional<int64_t> position_of(const LoopAxis& axis, int64_t output, int64_t tap,
                                   bool is_transposed) {
  if (!is_transposed) return output * axis.stride + tap * axis.dilation - axis.padding;
  const int64_t spread = output + axis.padding - tap * axis.dilation;
  return axis.stride > 0 && spread % axis.stride == 0 ? std::optional(spread / axis.stride)
                                                      : std::nullopt;
}

/// Calls visit(input or nothing in the padding, index of the weight) for each term of an output.
template <class Visit>
void each_term(const LoopNest& nest, int64_t index, const Visit& visit) {
  const LoopAxis &rows = nest.rows, &columns = nest.columns;
  const int64_t x = index % columns.outputs, y = index / columns.outputs % rows.outputs;
  const int64_t filter = index / columns.outputs / rows.outputs % nest.filters,
                sample = index / columns.outputs / rows.outputs / nest.filters;
  const int64_t start = nest.input_offset + sample * nest.channels * rows.size * columns.size +
                        filter / nest.filters_in_group * nest.group_step * nest.channel_step;
  int64_t left = nest.terms;
  for (int64_t c = nest.first_channel; c < nest.last_channel; ++c) {
    for (int64_t i = rows.first_tap; i < rows.taps; ++i) {
      const std::optional<int64_t> in_row = position_of(rows, y, i, nest.is_transposed);
      for (int64_t j = columns.first_tap; j < columns.taps && left-- > 0; ++j) {
        const std::optional<int64_t> in_column = position_of(columns, x, j, nest.is_transposed);
        const int64_t row = in_row.value_or(0), column = in_column.value_or(0),
                      flat = row * columns.size + column;
        const bool row_inside = row >= rows.low && row < rows.high,
                   column_inside = column >= columns.low && column < columns.high;
        const bool inside = nest.checks == LoopNest::kEachAxis ? row_inside && column_inside
                            : nest.checks == LoopNest::kFlatIndex
                                ? flat >= 0 && flat < rows.size * columns.size
                                : nest.checks == LoopNest::kNoCheck || row_inside;
        visit(inside && in_row && in_column
                  ? std::optional(read_from(*nest.input, start + c * nest.channel_step +
                                                             row * rows.input_step +
                                                             column * columns.input_step))
                  : std::nullopt,
              nest.weight_offset + filter * nest.filter_step + c * nest.weight_channel_step +
                  i * rows.weight_step + j * columns.weight_step);
      }
    }
  }
}

template <class WindowOp>
void set_windows(LoopNest& nest, const WindowOp& op, const Shape& kernel, const Shape& in,
                 const Shape& out) {
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    (axis + 1 == kernel.size() ? nest.columns : nest.rows) = LoopAxis{.size = in[axis + 2],
                                                                      .outputs = out[axis + 2],
                                                                      .taps = kernel[axis],
                                                                      .stride = op.stride[axis],
                                                                      .dilation = op.dilation[axis],
                                                                      .padding = op.padding[axis]};
  }
}

Conv with_filters_first(const ConvTranspose& op) {
  Shape axes(op.weight.tensor.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[1]);
  return {{permuted(op.weight.tensor, axes)}, op.bias, op.stride, op.padding, op.dilation};
}

}  // namespace

double LoopNest::operator()(int64_t index) const {
  double result = kind == kLargest ? -HUGE_VAL : 0, cells = 0;
  each_term(*this, index, [&](std::optional<double> value, int64_t weight) {
    if (kind == kLargest) {
      if (value && !(*value <= result) && !std::isnan(result)) result = *value;
    } else if (kind == kMean) {
      result += value.value_or(0), cells += value ? 1 : 0;
    } else if (value || padding_value != 0) {
      const double product = value.value_or(padding_value) * read_from(*parameters, weight);
      result += product_step == 0 ? product : std::floor(product / product_step) * product_step;
      if (sums_in_integers) result = std::trunc(rounded_to(DType::kFloat32, result));
    }
  });
  if (kind != kProduct)
    return kind == kLargest ? result : result / (divisor != 0 ? double(divisor) : cells);
  const int64_t filter = index / columns.outputs / rows.outputs % filters;
  return result + double(bias_count) * read_from(*parameters, bias_offset + filter * bias_step);
}

std::vector<double> LoopNest::patch(int64_t index) const {
  std::vector<double> values;
  each_term(*this, index,
            [&](std::optional<double> value, int64_t) { values.push_back(value.value_or(0)); });
  return values;
}

LoopNest LoopNest::with_parameters(std::vector<double> values) const {
  LoopNest nest = *this;
  nest.parameters = std::make_shared<const std::vector<double>>(std::move(values));
  return nest;
}

void LoopNest::set_input_size(int64_t height, int64_t width) {
  columns.input_step = channels_last ? channels : 1;
  rows.input_step = width * columns.input_step;
  channel_step = channels_last ? 1 : height * width;
  rows.high = height;
  columns.high = width;
}

std::optional<LoopNest> loops_of(const Site& site) {
  const auto* transposed = std::get_if<ConvTranspose>(&site.node().op);
  if (transposed != nullptr && transposed->groups != 1) return std::nullopt;
  const Op op = transposed != nullptr ? with_filters_first(*transposed) : site.node().op;
  const auto* conv = std::get_if<Conv>(&op);
  const auto* linear = std::get_if<Linear>(&op);
  const auto* pool = std::get_if<Pool>(&op);
  if (conv == nullptr && linear == nullptr && pool == nullptr) return std::nullopt;
  const Shape &in = site.inputs[0]->shape, &out = site.expected.shape;
  if ((linear == nullptr && in.size() > 4) ||
      (conv != nullptr && conv->padding_mode != PadMode::kConstant))
    return std::nullopt;
  LoopNest nest{.rows = {1, 1},
                .columns = {1, 1},
                .channels = linear != nullptr ? in.back() : in[1],
                .filters = linear != nullptr ? out.back() : out[1]};
  nest.channels_last = site.channels_last && linear == nullptr;
  nest.is_transposed = transposed != nullptr;
  int64_t groups = 1;
  if (conv != nullptr) {
    const Shape& weight = conv->weight.tensor.shape();
    set_windows(nest, *conv, {weight.begin() + 2, weight.end()}, in, out);
    groups = conv->groups;
  } else if (pool != nullptr) {
    set_windows(nest, *pool, pool->kernel_size, in, out);
    groups = nest.channels;
    nest.kind = pool->kind == Pool::kMax ? LoopNest::kLargest : LoopNest::kMean;
    nest.divisor = pool->count_include_pad ? element_count(pool->kernel_size) : 0;
  }
  nest.set_input_size(nest.rows.size, nest.columns.size);
  nest.filters_in_group = nest.filters / groups;
  nest.last_channel = nest.group_step = nest.channels / groups;
  nest.columns.weight_step = 1;
  nest.rows.weight_step = nest.columns.taps;
  nest.weight_channel_step = nest.rows.taps * nest.columns.taps;
  nest.filter_step = nest.last_channel * nest.weight_channel_step;
  nest.terms = std::numeric_limits<int64_t>::max();
  nest.bias_offset = nest.weight_count();

  std::vector<double> input, parameters;
  for (const int64_t i : memory_order(in, nest.channels_last))
    input.push_back((*site.inputs[0])[i]);
  for (const auto& weight : weights_of(op)) {
    const std::vector<double> values = weight.second->tensor.to_vector<double>();
    parameters.insert(parameters.end(), values.begin(), values.end());
  }
  parameters.resize(nest.weight_count() + nest.filters);
  nest.input = std::make_shared<const std::vector<double>>(std::move(input));
  nest.parameters = std::make_shared<const std::vector<double>>(std::move(parameters));
  return nest;
}

}  // namespace refcnn::verify

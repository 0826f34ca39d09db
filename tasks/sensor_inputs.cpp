#include "tasks/sensor_inputs.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/strided.hpp"
#include "tasks/bare_numbers.hpp"

namespace refcnn {
namespace {

/// Whether the model takes this shape for one input, beside the others at their usual sizes.
bool takes_shape(const Model& model, size_t index, const Shape& shape) {
  std::vector<Shape> shapes;
  for (const TensorInfo& input : model.inputs()) shapes.push_back(input.shape);
  shapes[index] = shape;
  try {
    model.outputs(shapes);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// The table's sizes on the input's axes: beside a batch of 1, and any other axis of size 1.
Shape spread_over(const Shape& sizes, const Shape& usual) {
  Shape shape(usual.size(), 1);
  auto next = sizes.begin();
  for (size_t axis = 1; axis < usual.size() && next != sizes.end(); ++axis) {
    if (usual[axis] != 1 || std::ssize(usual) - int64_t(axis) == sizes.end() - next)
      shape[axis] = *next++;
  }
  return shape;
}

}  // namespace

Tensor bare_input(const Bytes& content, const TensorInfo& input) {
  Shape shape = input.shape;
  const auto open_axes = std::ranges::count(shape, -1);
  if (open_axes > 1)
    fail("bare numbers do not say their sizes: give them with {}", option::kInputShapes);
  std::ranges::replace(shape, -1, 1);
  const int64_t count = element_count(shape), bytes = std::ssize(content.view);
  const auto own_size = static_cast<int64_t>(dtype_size(input.dtype));
  const bool is_integer = !is_floating(input.dtype);
  const bool holds_own_type = is_integer && (open_axes > 0 || bytes == count * own_size);
  const int64_t unit = count * (holds_own_type ? own_size : 4);
  const bool is_one_sample = holds_own_type || bytes == unit || bytes == 2 * unit;
  if (bytes == 0 || bytes % unit != 0 || (is_integer && !is_one_sample)) {
    fail("it has {} bytes, but the input is {}, which as bare numbers takes {} bytes of {}", bytes,
         shape_text(shape), count * own_size, dtype_name(input.dtype));
  }
  const Tensor stored(DType::kUInt8, {bytes}, content);
  const Tensor numbers = holds_own_type
                             ? bare_numbers(stored, "input", bytes / own_size, input.dtype)
                             : bare_numbers(stored, "input", count, DType::kFloat32);
  if (numbers.size() == count) return numbers.reshaped(shape);
  if (numbers.size() % count != 0 || shape.empty()) {
    fail("it holds {} numbers of {}, but the input is {}", numbers.size(),
         dtype_name(numbers.dtype()), shape_text(shape));
  }
  // More numbers make the open axis longer, or else are more samples.
  shape[open_axes > 0 ? std::ranges::find(input.shape, -1) - input.shape.begin() : 0] *=
      numbers.size() / count;
  return numbers.reshaped(shape);
}

Tensor typed_text(const Tensor& text, const TensorInfo& input, std::string& note) {
  const std::optional<PrintedDigits>& digits = text.printed_digits();
  if (!input.scale || !digits || digits->decimals > 0 ||
      (*input.scale == 1 && input.zero_point == 0))
    return text;
  const double least = input.dtype == DType::kInt8 ? -128 : 0;
  const auto is_stored = [&](double value) {
    return value == std::round(value) && value >= least && value <= least + 255;
  };
  const auto is_real = [&](double value) {
    return is_stored(std::round(value / *input.scale) + input.zero_point);
  };
  const std::vector<double> values = text.to_vector<double>();
  if (!std::ranges::all_of(values, is_stored)) return text;
  if (std::ranges::all_of(values, is_real)) {
    fail(
        "its whole numbers could be the stored values of the quantized input, or real ones. Write "
        "real ones with a "
        "decimal point, or give the stored ones in a .bin or an integer .npy");
  }
  note = fmt::format(
      "whole numbers were taken as the input's stored {} values; write real ones with a decimal "
      "point",
      dtype_name(input.dtype));
  return text.cast(input.dtype);
}

std::optional<FittedTable> fitted_table(const Tensor& table, const Model& model, size_t index) {
  const Shape& usual = model.inputs()[index].shape;
  if (table.rank() != 2 || usual.size() < 3) return std::nullopt;
  // Each row is then a whole sample, as a calibration set has them.
  if (std::ranges::count(usual, -1) == 0 && table.shape()[1] == element_count(usual))
    return std::nullopt;
  for (const bool is_transposed : {false, true}) {
    const Tensor tensor = is_transposed ? permuted(table, {1, 0}) : table;
    const Shape shape = spread_over(tensor.shape(), usual);
    if (takes_shape(model, index, shape)) return FittedTable{tensor.reshaped(shape), is_transposed};
  }
  return std::nullopt;
}

}  // namespace refcnn

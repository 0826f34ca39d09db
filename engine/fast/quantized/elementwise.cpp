// Quantized sums and products of two values, conversions, and softmax.
#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "fast/float_mode.hpp"
#include "fast/quantized/steps.hpp"
#include "fast/steps/copy.hpp"
#include "fast/steps/loops.hpp"

namespace refcnn::fast {
namespace {

/// Allocates the layer's result. Along a row, each operand is contiguous or broadcast.
Loops rows_for(ProgramBuilder& builder, NodeId id, View& out) {
  const Node& node = builder.node(id);
  Views operands;
  for (const NodeId input : node.inputs) operands.push_back(builder.view(input));
  const Shape order = common_order(operands, node.shape);
  const bool pixels =
      order.size() > 1 && order.back() == 1 && node.shape[1] >= builder.kernels().lanes;
  out = pixels ? builder.allocate_pixels_for(id)
               : builder.allocate(node.shape, order, false, node.element.dtype);
  Views views = {out.permuted(order)};
  for (const View& operand : operands) {
    View aligned = operand.broadcast_to(node.shape);
    // Rows shorter than a vector join up where the operands lie as the result does.
    const bool breaks_rows = !order.empty() && node.shape[order.back()] < builder.kernels().lanes &&
                             element_count(operand.shape) > 1 &&
                             !Loops({views[0], aligned.permuted(order)}).is_one_row();
    if (breaks_rows || (!order.empty() && aligned.strides[order.back()] > 1)) {
      const View copy = builder.allocate(node.shape, order, false, operand.dtype);
      add_copy(builder, copy, aligned);
      aligned = copy;
    }
    views.push_back(aligned.permuted(order));
  }
  // With their padding, the rows of most maps join up.
  if (pixels &&
      std::ranges::none_of(views, [&](const View& view) { return builder.is_external(view); })) {
    for (View& view : views)
      view.shape.back() = round_up(view.shape.back(), builder.kernels().lanes);
  }
  return Loops(std::move(views));
}

/// Calls function(context, loops, rows, columns) for the rows of each block.
template <class Function>
struct ByteRows {
  Loops loops;
  Function function;

  Views reads() const { return loops.operands(); }
  Views writes() const { return {loops.result()}; }

  void operator()(const Context& context) const {
    const FloatMode mode(FloatMode::kKept);
    loops.share(context, [&](int64_t first, int64_t rows, Range columns) {
      if (columns.size() > 0) function(context, loops, Range{first, first + rows}, columns);
    });
  }
};

template <class Function>
void add_byte_rows(ProgramBuilder& builder, NodeId id, const std::string& kernel,
                   Function function) {
  View out;
  Loops loops = rows_for(builder, id, out);
  builder.add(ByteRows<Function>{std::move(loops), std::move(function)},
              {.kernel = kernel, .cycles = element_count(out.shape) / 2});
  builder.complete(id, out);
}

template <class T>
T* start_of(const Context& context, const Loops& loops, size_t view, int64_t row, Range columns) {
  return context.at<T>(loops.views[view]) + loops.offset(view, row, columns.first);
}

/// For a layer of one input. Calls convert(kernels, in, out, length) for each row.
template <class From, class To, class Convert>
void add_conversion(ProgramBuilder& builder, NodeId id, const std::string& kernel,
                    Convert convert) {
  add_byte_rows(builder, id, kernel,
                [convert](const Context& context, const Loops& loops, Range rows, Range columns) {
                  const From* in = start_of<From>(context, loops, 1, rows.first, columns);
                  To* out = start_of<To>(context, loops, 0, rows.first, columns);
                  for (int64_t row = 0; row < rows.size(); ++row)
                    convert(context.kernels.quantized, in + row * loops.row_stride(1),
                            out + row * loops.row_stride(0), columns.size());
                });
}

/// `result` gives the element for a stored integer.
template <class T, class Result>
void add_table(ProgramBuilder& builder, NodeId id, const Result& result) {
  const int64_t least = integer_range(builder.node(builder.node(id).inputs[0]).element.dtype).first;
  std::array<T, 256> table{};
  for (auto q = std::int32_t(least); q < least + 256; ++q)
    table[q & 255] = static_cast<T>(result(q));
  add_conversion<std::uint8_t, T>(
      builder, id, "int8 table",
      [table]([[maybe_unused]] const QuantizedKernels& kernels, const std::uint8_t* in, T* out,
              int64_t length) {
        if constexpr (sizeof(T) == 1) {
          kernels.look_up(table.data(), in, out, length);
        } else {
          std::transform(in, in + length, out, [&](std::uint8_t byte) { return table[byte]; });
        }
      });
}

/// Three roundings make an exact sum slow, but they matter only close to a tie.
SumEstimate estimate_of(const Binary& op, const BinaryMultipliers& factors) {
  const double unit = std::ldexp(factors.result.real, kAdditionBits);
  const double first = factors.first.real * unit, second = factors.second.real * unit;
  const double largest = 255 * (first + second);
  constexpr int kFewestBits = 16, kMostBits = 22;
  const int bits = std::min(29 - std::ilogb(largest + 1), kMostBits);
  if (op.kind == Binary::kMul || bits < kFewestBits) return {};
  // The worst rounding, float32, is off by 16.5 for each operand, and by three roundoffs of the
  // sum. The estimate's own factors are off by a half for each of 2 * 255 steps.
  const double error = 35 * factors.result.real + largest * 0x1p-22;
  const auto scaled = [&](double x) { return std::int32_t(std::lround(std::ldexp(x, bits))); };
  const std::int32_t margin = scaled(error) + 256;
  return {.first = scaled(first),
          .second = scaled(op.kind == Binary::kSub ? -second : second),
          .offset = scaled(0.5) + margin,
          .doubt = 2 * margin,
          .bits = bits};
}

struct QuantizedSoftmax {
  StoredView in;
  View out;
  int64_t axis;
  Offsets from, to;
  std::array<std::int32_t, 256> exponentials;
  ByteOutput output;

  Views reads() const { return {in.view}; }
  Views writes() const { return {out}; }

  void operator()(const Context& context) const {
    const int64_t size = out.shape[axis];
    const Range lines = context.share(std::ssize(to));
    for (int64_t line = lines.first; line < lines.last; ++line) {
      const ByteInput x = in.at(context, from[line]);
      // Only differences count, so signed bytes may be 128 too large.
      const auto value = [&](int64_t k) {
        return x.data[k * in.view.strides[axis]] ^ (x.is_signed ? 128 : 0);
      };
      int largest = 0;
      int64_t total = 0;
      for (int64_t k = 0; k < size; ++k) largest = std::max(largest, value(k));
      for (int64_t k = 0; k < size; ++k)
        total += shifted_away(exponentials[largest - value(k)], 12);
      const Reciprocal inverse(total);
      for (int64_t k = 0; k < size; ++k) {
        const std::int32_t steps = shifted_away(
            high_product(inverse.fraction, exponentials[largest - value(k)]), inverse.bits + 23);
        context.at<std::uint8_t>(out)[to[line] + k * out.strides[axis]] =
            std::uint8_t(std::clamp(steps + output.zero_point, output.low, output.high));
      }
    }
  }
};

}  // namespace

void add_quantized_binary(ProgramBuilder& builder, NodeId id) {
  const auto& op = std::get<Binary>(builder.node(id).op);
  const Quantization a = input_quantization(builder, id, 0), b = input_quantization(builder, id, 1);
  const BinaryMultipliers factors(op, a, b);
  const Requantization to = *op.requantize;
  const auto function = op.kind == Binary::kAdd   ? QuantizedBinaryCall::kAdd
                        : op.kind == Binary::kSub ? QuantizedBinaryCall::kSub
                                                  : QuantizedBinaryCall::kMul;
  add_byte_rows(
      builder, id, "int8 elementwise",
      [=, estimate = estimate_of(op, factors), first = Multipliers({factors.first}, to),
       second = Multipliers({factors.second}, to), result = Multipliers({factors.result}, to)](
          const Context& context, const Loops& loops, Range rows, Range columns) {
        const auto operand = [&](size_t view, const Quantization& quantization) {
          return ByteInput{start_of<std::uint8_t>(context, loops, view, rows.first, columns),
                           loops.views[view].dtype == DType::kInt8, quantization.zero_point};
        };
        context.kernels.quantized.binary(
            {.function = function,
             .a = operand(1, a),
             .b = operand(2, b),
             .a_step = loops.step(1),
             .b_step = loops.step(2),
             .first = first.from(),
             .second = second.from(),
             .result = result.from(0, result.form_of(0, 1)),
             .estimate = estimate,
             .output = byte_output(to),
             .out = start_of<std::uint8_t>(context, loops, 0, rows.first, columns),
             .rows = rows.size(),
             .length = columns.size(),
             .a_stride = loops.row_stride(1),
             .b_stride = loops.row_stride(2),
             .out_stride = loops.row_stride(0)});
      });
}

void add_quantized_conversion(ProgramBuilder& builder, NodeId id) {
  const Op& op = builder.node(id).op;
  const ElementType input = builder.node(builder.node(id).inputs[0]).element;
  const Quantization from = input.quantization.value_or(Quantization());
  if (requantization_of(op) == nullptr && std::get<Cast>(op).dtype == DType::kFloat32) {
    return add_conversion<std::uint8_t, float>(
        builder, id, "dequantize",
        [from, is_signed = input.dtype == DType::kInt8](
            const QuantizedKernels& kernels, const std::uint8_t* in, float* out, int64_t length) {
          kernels.dequantize({in, is_signed, from.zero_point}, from.scale, out, length);
        });
  }
  if (requantization_of(op) == nullptr) {
    return add_table<float>(builder, id, [&](std::int32_t q) {
      return rounded_to(std::get<Cast>(op).dtype, double{from.scale} * (q - from.zero_point));
    });
  }
  const Requantization to = *requantization_of(op);
  if (input.is_real()) {
    return add_conversion<float, std::uint8_t>(
        builder, id, "quantize",
        [to](const QuantizedKernels& kernels, const float* in, std::uint8_t* out, int64_t length) {
          kernels.quantize(in, to, out, length);
        });
  }
  const auto* lookup = std::get_if<Lookup>(&op);
  const Shape table = lookup != nullptr ? lookup->table.tensor.to_vector<int64_t>() : Shape();
  const Multiplier factor = mean_multiplier(from, to, 1);
  add_table<std::uint8_t>(builder, id, [&](std::int32_t q) {
    const int64_t result = lookup != nullptr ? table[q - integer_range(input.dtype).first]
                           : input.quantization
                               ? int64_t{rescaled(q - from.zero_point, factor, to.rounding)} +
                                     to.quantization.zero_point
                               : q;
    return std::clamp<int64_t>(result, to.low(), to.high());
  });
}

void add_quantized_softmax(ProgramBuilder& builder, NodeId id) {
  const Node& node = builder.node(id);
  const auto& op = std::get<Softmax>(node.op);
  const View in = builder.view(node.inputs[0]);
  const View out = builder.allocate(node.shape, in.memory_order(), false, node.element.dtype);
  const Shape others = other_axes(in.rank(), {op.dim});
  builder.add(
      QuantizedSoftmax{.in = {in, 0},
                       .out = out,
                       .axis = op.dim,
                       .from = in.offsets(others),
                       .to = out.offsets(others),
                       .exponentials = softmax_exponentials(input_quantization(builder, id)),
                       .output = byte_output(*op.requantize)},
      {.kernel = "int8 softmax", .cycles = 8 * element_count(node.shape)});
  builder.complete(id, out);
}

}  // namespace refcnn::fast

#include "emit/quantized_layers.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "emit/requantizer.hpp"
#include "emit/row_kernels.hpp"
#include "emit/tensors.hpp"

namespace refcnn::emit {
namespace {

std::string less(const std::string& value, int64_t amount) {
  if (amount == 0) return value;
  return fmt::format("({} {} {})", value, amount < 0 ? '+' : '-', std::abs(amount));
}

std::string rescaled_text(const std::string& x, const Multiplier& factor, Rescaling rounding) {
  const std::string numbers =
      rounding == Rescaling::kFloat32   ? literal(factor.real, DType::kFloat32)
      : rounding == Rescaling::kFloat64 ? literal(factor.real, DType::kFloat64)
                                        : fmt::format("{}, {}", factor.fraction, factor.exponent);
  return fmt::format("{}({}, {})", rescaler_of(rounding), x, numbers);
}

Formula stored_formula(const std::string& steps, const std::string& kernel,
                       const Requantization& to) {
  return {fmt::format("to_stored(\n{}, {}, {}, {})", steps, to.quantization.zero_point, to.low(),
                      to.high()),
          {"to_stored", kernel}};
}

Formula requantizing(const std::string& sum, const Multiplier& factor, const Requantization& to) {
  return stored_formula(rescaled_text(sum, factor, to.rounding), rescaler_of(to.rounding), to);
}

Formula binary_formula(const Binary& op, const Quantization& a, const Quantization& b) {
  const BinaryMultipliers factors(op, a, b);
  const Requantization& to = *op.requantize;
  const std::string first = less("{0}", a.zero_point), second = less("{1}", b.zero_point);
  if (op.kind == Binary::kMul)
    return requantizing(fmt::format("(int32_t){} * {}", first, second), factors.result, to);
  const auto term = [&](const std::string& x, const Multiplier& factor) {
    return rescaled_text(fmt::format("{} * {}", x, 1 << kAdditionBits), factor, to.rounding);
  };
  return requantizing(
      fmt::format("\n    {} {}\n    {}", term(first, factors.first),
                  op.kind == Binary::kAdd ? '+' : '-', term(second, factors.second)),
      factors.result, to);
}

Formula cast_formula(const Writer& writer, const Cast& op, const ElementType& from) {
  if (!op.requantize) {
    const std::string steps = less("{0}", from.quantization->zero_point);
    const std::string real =
        fmt::format("((real){} * {})", steps, writer.number(from.quantization->scale));
    Formula narrowing = formula_of(op, DType::kFloat32, writer);
    narrowing.text = fmt::format(fmt::runtime(narrowing.text), real);
    return narrowing;
  }
  const Requantization& to = *op.requantize;
  if (from.quantization) {
    return requantizing(less("{0}", from.quantization->zero_point),
                        mean_multiplier(*from.quantization, to, 1), to);
  }
  if (!from.is_real())
    return {fmt::format("bounded({{0}}, {}, {})", to.low(), to.high()), {"bounded"}};
  return stored_formula(fmt::format("nearest_integer((float){{0}} / {}, {:d})",
                                    literal(to.quantization.scale, DType::kFloat32),
                                    to.rounding == Rescaling::kFloat32),
                        "nearest_integer", to);
}

Formula lookup_formula(Writer& writer, const Lookup& op, DType input) {
  const Requantization& to = *op.requantize;
  Shape table = op.table.tensor.to_vector<int64_t>();
  for (int64_t& value : table) value = std::clamp<int64_t>(value, to.low(), to.high());
  return {fmt::format("{}[{}]", writer.packed("table", to.dtype, table),
                      input == DType::kInt8 ? "{0} + 128" : "{0}")};
}

struct QuantizedLayerWriter {
  Writer& writer;
  const Graph& graph;
  const Node& node;
  const std::vector<Operand>& inputs;

  const CTensor& x() const { return inputs[0].value; }
  const ElementType& input_type() const { return graph.nodes[node.inputs[0]].element; }
  size_t rank() const { return node.shape.size(); }
  CTensor result(const Shape& order) const {
    return writer.allocate(node.shape, order, node.element.dtype);
  }
  std::string is_unsigned() const { return x().dtype == DType::kUInt8 ? "1" : "0"; }

  CTensor windowed(const Windows& windows) const {
    const Shape order =
        std::holds_alternative<Linear>(node.op) ? plain_order(rank()) : channels_last_order(rank());
    const CTensor in = arranged(writer, x(), order);
    const int64_t rows = windows.output_rows();
    const RowKernel kernel =
        define_row_kernel(writer, graph, node, windows, {windows.input_rows(), rows, rows});
    CTensor y = result(order);
    if (const auto lead = overlap_lead(windows)) writer.allow_overlap(y, in, *lead);
    kernel.call(writer, y, in, writer.scratch(kernel.scratch_words), "0", rows);
    return y;
  }

  /// A change between real and quantized values also changes the layout to what comes next.
  CTensor elementwise() const {
    const Formula formula = quantized_formula(writer, graph, node);
    CTensor y = node.element.is_real()                    ? result(plain_order(rank()))
                : x().is_real() && node.channel_axis == 1 ? result(channels_last_order(rank()))
                                                          : elementwise_room(writer, node, inputs);
    std::vector<Place> operands;
    for (const Operand& input : inputs) operands.push_back(place_over(input.value, node.shape));
    each_element(writer, place_over(y, node.shape), formula, operands, node.shape);
    return y;
  }

  CTensor summed(const Reduce& op) const {
    Shape kept = x().shape;
    for (const int64_t axis : op.dim) kept[axis] = 1;
    const Quantization& from = *input_type().quantization;
    const int64_t count = x().size() / element_count(kept);
    const CTensor sums = writer.allocate(kept, x().order, DType::kInt32);
    const Place each_sum = place_over(sums, kept), by_input = place_over(sums, x().shape);
    each_element(writer, each_sum, {"0"}, {}, kept);
    each_element(writer, by_input, {"(uint32_t){0} + (uint32_t)" + less("{1}", from.zero_point)},
                 {by_input, place_over(x(), x().shape)}, x().shape);
    const Multiplier factor =
        mean_multiplier(from, *op.requantize, op.kind == Reduce::kMean ? count : 1);
    CTensor y = writer.allocate(kept, op.keepdim ? x().order : plain_order(kept.size()),
                                node.element.dtype);
    each_element(writer, place_over(y, kept), requantizing("{0}", factor, *op.requantize),
                 {each_sum}, kept);
    if (!op.keepdim) y.shape = node.shape, y.order = plain_order(rank());
    return y;
  }

  CTensor softmax(const Softmax& op) const {
    const auto all = softmax_exponentials(*input_type().quantization);
    Shape table(all.begin(), all.end());
    while (table.back() == 0) table.pop_back();
    const int64_t size = node.shape[op.dim], inner = x().strides()[op.dim];
    const Requantization& to = *op.requantize;
    const std::string layer = writer.define(
        "softmax_layer", "sizes",
        fmt::format(
            "{{\n      .outer = {}, .size = {}, .inner = {}, .reach = {}, .exponentials = {},\n"
            "      .is_unsigned = {}, .zero_point = {}, .low = {}, .high = {}}}",
            x().size() / (size * inner), size, inner, table.size(),
            writer.packed("exponentials", DType::kInt32, table), is_unsigned(),
            to.quantization.zero_point, to.low(), to.high()));
    CTensor y = elementwise_room(writer, node, inputs);
    writer.call("softmax_stored", {writer.use(y), writer.use(x()), "&" + layer});
    return y;
  }

  CTensor nearest(const Resize& op) const {
    IndexMaps maps(rank());
    for (size_t axis = 0; axis < rank(); ++axis) {
      for (const std::vector<Tap>& taps : axis_taps(op, axis, x().shape, node.shape))
        maps[axis].push_back(taps.at(0).index);
    }
    return gathered(writer, x(), maps);
  }

  CTensor bilinear(const Resize& op) const {
    const auto axis_text = [&](size_t axis) {
      const int64_t in = x().shape[axis], out = node.shape[axis];
      const int64_t ends = op.coordinates == Resize::Coordinates::kAlignCorners && out > 1 ? 1 : 0;
      const int64_t step = (1024 * (in - ends) + (out - ends) / 2) / (out - ends);
      const int64_t start = op.coordinates == Resize::Coordinates::kHalfPixel ? step / 2 - 512 : 0;
      return fmt::format("{{{}, {}, {}, {}}}", in, out, start, step);
    };
    const bool is_picture = rank() == 4;
    const Shape order = is_picture ? channels_last_order(rank()) : plain_order(rank());
    const CTensor in = arranged(writer, x(), order);
    const int64_t channels = is_picture ? node.shape[1] : 1;
    const int64_t planes = element_count(node.shape, 0, std::ssize(node.shape) - 2) / channels;
    const std::string axes =
        writer.define("bilinear_axes", "sizes",
                      fmt::format("{{{}, {}}}", axis_text(rank() - 2), axis_text(rank() - 1)));
    CTensor y = result(order);
    writer.call("resize_bilinear", {writer.use(y), writer.use(in), axes, std::to_string(planes),
                                    std::to_string(channels), is_unsigned()});
    return y;
  }
};

}  // namespace

bool has_quantized_formula(const Node& node) {
  return node.element.quantization && traits_of(node.op).role == Role::kElementwise &&
         !std::holds_alternative<Select>(node.op);
}

Formula quantized_formula(Writer& writer, const Graph& graph, const Node& node) {
  const std::vector<ElementType> types = graph.input_types(node);
  if (const auto* op = std::get_if<Cast>(&node.op)) return cast_formula(writer, *op, types[0]);
  if (const auto* op = std::get_if<Lookup>(&node.op))
    return lookup_formula(writer, *op, types[0].dtype);
  if (const auto* op = std::get_if<Unary>(&node.op)) return formula_of(*op);
  const auto& op = std::get<Binary>(node.op);
  return op.requantize ? binary_formula(op, *types[0].quantization, *types[1].quantization)
                       : formula_of(op);
}

std::optional<CTensor> write_quantized_layer(Writer& writer, const Graph& graph, const Node& node,
                                             const std::vector<Operand>& inputs) {
  if (inputs.empty()) return std::nullopt;
  const QuantizedLayerWriter layer{writer, graph, node, inputs};
  const bool dequantizes = std::holds_alternative<Cast>(node.op) && node.element.is_real() &&
                           layer.input_type().quantization;
  if (dequantizes || has_quantized_formula(node)) return layer.elementwise();
  if (!node.element.quantization) return std::nullopt;
  if (const auto windows = windows_of(graph, node)) return layer.windowed(*windows);
  if (const auto* op = std::get_if<Softmax>(&node.op)) return layer.softmax(*op);
  if (const auto* op = std::get_if<Resize>(&node.op))
    return op->mode == Resize::Mode::kNearest ? layer.nearest(*op) : layer.bilinear(*op);
  if (const auto* op = std::get_if<Reduce>(&node.op); op != nullptr && op->requantize)
    return layer.summed(*op);
  return std::nullopt;
}

}  // namespace refcnn::emit

#include "emit/row_kernels.hpp"

#include <algorithm>
#include <numeric>

#include "core/format.hpp"
#include "emit/requantizer.hpp"

namespace refcnn::emit {
namespace {

/// The kernels take bytes four at a time, and so many pixels at a time.
constexpr int64_t kQuad = 4, kTilePixels = 4;

std::string geometry_text(Writer& writer, const Windows& w, const RowCounts& rows) {
  constexpr std::array kReaders = {"reads_forward", "reads_transposed", "reads_adaptive"};
  const auto text = [](const Slide& s) {
    return fmt::format("{{{}, {}, {}, {}, {}, {}}}", s.inputs, s.outputs, s.kernel, s.stride,
                       s.dilation, s.padding);
  };
  writer.require({kReaders[w.kind]});
  return fmt::format(
      "{{.reads = {}, .channels = {}, .is_unsigned = {:d},\n"
      "            .input_rows_held = {}, .output_rows_held = {},\n"
      "            .depth = {}, .height = {}, .width = {}}}",
      kReaders[w.kind], w.channels, w.is_unsigned, rows.input, rows.output, text(w.depth),
      text(w.height), text(w.width));
}

template <class WeightedOp>
std::vector<Filter> filters_of(const WeightedOp& op, const Windows& w, const Quantization& input) {
  const Shape weights = op.weight.tensor.template to_vector<int64_t>();
  const Shape bias =
      op.bias ? op.bias.tensor.template to_vector<int64_t>() : Shape(w.output_channels, 0);
  const Shape zero_points = weight_zero_points(op.quantized, w.output_channels);
  const auto factors = product_multipliers(input, op.quantized, *op.requantize, w.output_channels);
  const int64_t ins = w.channels / w.groups, outs = w.output_channels / w.groups, taps = w.taps();
  std::vector<Filter> filters;
  for (int64_t o = 0; o < w.output_channels; ++o) {
    Shape own(taps * ins);
    for (int64_t i = 0; i < ins; ++i) {
      const int64_t pair =
          w.kind == Windows::kTransposed ? (o / outs * ins + i) * outs + o % outs : o * ins + i;
      for (int64_t t = 0; t < taps; ++t)
        own[t * ins + i] = weights[pair * taps + t] - zero_points[o];
    }
    filters.push_back({std::move(own), zero_points[o], bias[o], factors[o]});
  }
  return filters;
}

/// The kernels multiply the inputs as they are stored, so the bias takes their zero point off.
Shape folded_biases(const std::vector<Filter>& filters, int64_t input_zero_point) {
  Shape biases;
  for (const Filter& filter : filters) {
    const int64_t total = std::accumulate(filter.weights.begin(), filter.weights.end(), int64_t{0});
    biases.push_back(static_cast<std::int32_t>(filter.bias - input_zero_point * total));
  }
  return biases;
}

struct ProductWriter {
  Writer& writer;
  const Windows& w;
  const RowCounts& rows;
  const ElementType& input;
  std::vector<Filter> filters;
  std::string requantizer;

  RowKernel depthwise() const {
    constexpr std::array kPlaces = {0, 2, 1, 3};
    const int64_t taps = w.taps();
    Shape packed(round_up(w.channels, kQuad) * taps, 0);
    for (int64_t c = 0; c < w.channels; ++c) {
      for (int64_t t = 0; t < taps; ++t)
        packed[(c / kQuad * taps + t) * kQuad + kPlaces[c % kQuad]] = filters[c].weights[t];
    }
    const int64_t zero_point = input.quantization->zero_point;
    const std::string weight = writer.packed("weight", DType::kInt16, packed);
    const std::string bias =
        writer.packed("bias", DType::kInt32, folded_biases(filters, zero_point));
    const std::string fields = fmt::format(
        "{{\n      .g = {},\n      .input_zero_point = {}, .weight = {}, .bias = {},\n"
        "      .output = {}}}",
        geometry_text(writer, w, rows), zero_point, weight, bias, requantizer);
    return {fmt::format("depthwise_{}{}", w.lines() == 3 && w.width.kernel == 3 ? "3x3_" : "",
                        dtype_name(input.dtype)),
            writer.define("depthwise_layer", "sizes", fields),
            w.lines() + ceil_div(w.channels, kQuad)};
  }

  /// What to add to each filter's weights for them to be int8; empty where they are already.
  Shape int8_zero_points(DType stored) const {
    const auto is_int8 = [](const Filter& filter) {
      const auto [least, most] = std::minmax_element(filter.weights.begin(), filter.weights.end());
      return *least >= -128 && *most <= 127;
    };
    if (std::all_of(filters.begin(), filters.end(), is_int8)) return {};
    Shape points;
    for (const Filter& filter : filters)
      points.push_back(filter.zero_point - (stored == DType::kUInt8 ? 128 : 0));
    return points;
  }

  /// In the order that c/products.c describes.
  Shape paired_weights(const Shape& zero_points, int64_t quads) const {
    constexpr std::array kPlaces = {0, 4, 2, 6};
    const int64_t outs = w.output_channels / w.groups, pairs = ceil_div(outs, 2);
    Shape packed(w.groups * pairs * quads * 2 * kQuad, 0);
    for (int64_t o = 0; o < w.output_channels; ++o) {
      const int64_t pair = o / outs * pairs + o % outs / 2;
      for (int64_t k = 0; k < std::ssize(filters[o].weights); ++k) {
        packed[(pair * quads + k / kQuad) * 2 * kQuad + kPlaces[k % kQuad] + o % outs % 2] =
            filters[o].weights[k] + (zero_points.empty() ? 0 : zero_points[o]);
      }
    }
    return packed;
  }

  RowKernel product(DType weight_type) const {
    const int64_t terms = std::ssize(filters[0].weights), quads = ceil_div(terms, kQuad);
    const auto stays_inside = [](const Slide& s) {
      return s.padding == 0 && (s.outputs - 1) * s.stride < s.inputs;
    };
    const bool has_lines = w.kind == Windows::kForward && w.groups == 1 && w.width.dilation == 1;
    const bool has_columns = has_lines && w.taps() == 1 && terms % kQuad == 0 && !w.is_unsigned &&
                             stays_inside(w.depth) && stays_inside(w.height) &&
                             stays_inside(w.width);
    const bool has_tiles = rows.per_call * w.width.outputs >= kTilePixels;

    const int64_t zero_point = input.quantization->zero_point;
    const Shape points = int8_zero_points(weight_type);
    Shape biases = folded_biases(filters, zero_point - (w.is_unsigned ? 128 : 0));
    biases.resize(biases.size() + kQuad - 1, 0);
    const std::string weight = writer.packed("weight", DType::kInt8, paired_weights(points, quads));
    const std::string bias = writer.packed("bias", DType::kInt32, biases);
    const std::string fields = fmt::format(
        "{{\n      .g = {},\n      .groups = {}, .inputs = {}, .outputs = {}, .terms = {},\n"
        "      .input_zero_point = {}, .has_columns = {:d}, .has_lines = {:d},\n"
        "      .weight = {}, .bias = {},{}\n      .output = {}}}",
        geometry_text(writer, w, rows), w.groups, w.channels / w.groups,
        w.output_channels / w.groups, terms, zero_point, has_columns, has_lines, weight, bias,
        points.empty() ? ""
                       : "\n      .weight_zero_points = " +
                             writer.packed("zero_points", DType::kInt8, points) + ",",
        requantizer);
    return {"convolve", writer.define("product_layer", "sizes", fields),
            w.lines() + (has_columns ? 0 : quads) + (has_tiles ? 2 * kTilePixels * quads : 0)};
  }
};

}  // namespace

void RowKernel::call(Writer& writer, const CTensor& y, const CTensor& x, const CTensor& scratch,
                     const std::string& first, int64_t rows) const {
  writer.call(function, {writer.use(y), writer.use(x), "&" + layer, writer.use(scratch), first,
                         std::to_string(rows)});
}

RowKernel define_row_kernel(Writer& writer, const Graph& graph, const Node& node,
                            const Windows& windows, const RowCounts& rows) {
  const ElementType& input = graph.nodes[node.inputs[0]].element;
  const auto weighted = [&](const auto& op) {
    ProductWriter layer{writer, windows, rows, input, filters_of(op, windows, *input.quantization)};
    layer.requantizer = define_requantizer(writer, layer.filters, input, *op.requantize);
    return windows.is_depthwise() ? layer.depthwise() : layer.product(op.weight.tensor.dtype());
  };
  if (const auto* op = std::get_if<Conv>(&node.op)) return weighted(*op);
  if (const auto* op = std::get_if<ConvTranspose>(&node.op)) return weighted(*op);
  if (const auto* op = std::get_if<Linear>(&node.op)) return weighted(*op);
  const bool largest =
      is_kind<Pool>(node.op, Pool::kMax) || is_kind<AdaptivePool>(node.op, AdaptivePool::kMax);
  return {largest ? "pool_largest" : "pool_average",
          writer.define("geometry", "sizes", geometry_text(writer, windows, rows)),
          windows.lines() + windows.width.kernel};
}

}  // namespace refcnn::emit

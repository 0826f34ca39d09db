#include "graph/quantized.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/fail.hpp"

namespace refcnn {
namespace {

bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

void require_scale(float scale) {
  if (!(std::isnormal(scale) && scale > 0))
    fail("a scale is {}, but must be a positive number", scale);
}

void require_stored(std::string_view what, int64_t value, DType dtype) {
  const auto [least, greatest] = integer_range(dtype);
  if (value < least || value > greatest)
    fail("{} is {}, which is no value of {}", what, value, dtype_name(dtype));
}

template <class WeightedOp>
void require_quantized_weights(const WeightedOp& op, int64_t channels) {
  const DType dtype = op.weight.tensor.dtype();
  if (!is_byte(dtype)) fail("its weight holds {}, but must hold int8 or uint8", dtype_name(dtype));
  if (op.bias && op.bias.tensor.dtype() != DType::kInt32) {
    fail("its bias holds {}, but must hold int32", dtype_name(op.bias.tensor.dtype()));
  }
  const Tensor &scales = op.quantized.scale.tensor, &zero_points = op.quantized.zero_point.tensor;
  for (const int64_t count : {scales.size(), std::max<int64_t>(zero_points.size(), 1)}) {
    if (count != 1 && count != channels)
      fail("its weight has {} scales or zero points, but needs 1 or {}", count, channels);
  }
  for (const float scale : scales.to_vector<float>()) require_scale(scale);
  for (const int64_t point : weight_zero_points(op.quantized, channels))
    require_stored("a weight's zero point", point, dtype);
}

/// One overload for each op that can have a requantization.
struct QuantizedRules {
  void operator()(const auto& /*op*/) const {}

  void operator()(const Conv& op) const {
    if (op.padding_mode != PadMode::kConstant) fail("a quantized layer pads only with zeros");
    require_quantized_weights(op, op.weight.tensor.shape()[0]);
  }
  void operator()(const ConvTranspose& op) const {
    require_quantized_weights(op, op.weight.tensor.shape()[1] * op.groups);
  }
  void operator()(const Linear& op) const {
    require_quantized_weights(op, op.weight.tensor.shape()[0]);
  }

  void operator()(const Binary& op) const {
    if (op.kind != Binary::kAdd && op.kind != Binary::kSub && op.kind != Binary::kMul)
      fail("only add, sub and mul requantize");
  }

  void operator()(const Reduce& op) const {
    if (op.kind != Reduce::kSum && op.kind != Reduce::kMean) fail("only sum and mean requantize");
  }

  void operator()(const Softmax& op) const {
    const Quantization fixed{1.0F / 256, std::int32_t(integer_range(op.requantize->dtype).first)};
    if (op.kind != Softmax::kPlain || op.requantize->quantization != fixed) {
      fail("a quantized softmax is a plain one, with scale 1/256 and zero point {}",
           fixed.zero_point);
    }
  }

  void operator()(const Lookup& op) const {
    if (op.table.tensor.size() != 256 || op.table.tensor.dtype() != op.requantize->dtype) {
      fail("its table must hold 256 values of {}", dtype_name(op.requantize->dtype));
    }
  }
};

/// a * b / the output's scale.
Multiplier product_multiplier(float a, float b, const Requantization& output,
                              bool float32_quotient) {
  const float scale = output.quantization.scale;
  if (output.rounding == Rescaling::kFloat32 || float32_quotient) return Multiplier(a * b / scale);
  return Multiplier((output.float32_scales ? double{a * b} : double{a} * b) / scale);
}

double common_scale(const Quantization& a, const Quantization& b) {
  return 2.0 * std::max(a.scale, b.scale);
}

}  // namespace

const ElementType& checked(const ElementType& type) {
  if (!type.quantization) return type;
  if (!is_byte(type.dtype))
    fail("quantized values are int8 or uint8, not {}", dtype_name(type.dtype));
  require_scale(type.quantization->scale);
  require_stored("the zero point", type.quantization->zero_point, type.dtype);
  return type;
}

void require_quantized_layer(const Op& op, const std::vector<ElementType>& inputs) {
  const Requantization& output = *requantization_of(op);
  checked(output.element());
  require_stored("min", output.low(), output.dtype);
  require_stored("max", output.high(), output.dtype);
  if (output.low() > output.high()) fail("min is {}, which is more than max", output.low());
  for (const ElementType& input : inputs) {
    const bool casts =
        std::holds_alternative<Cast>(op) && (input.is_real() || input.dtype == output.dtype);
    if (!input.quantization && !casts)
      fail("it is a quantized layer, but an input holds {}", type_text(input));
  }
  std::visit(QuantizedRules(), op);
}

bool takes_stored_integers(const Op& op) {
  if (const auto* pool = std::get_if<Pool>(&op)) {
    // Padding that counted would be a stored 0, which does not stand for 0.
    return pool->kind == Pool::kMax || !pool->count_include_pad ||
           std::all_of(pool->padding.begin(), pool->padding.end(),
                       [](int64_t amount) { return amount == 0; });
  }
  if (const auto* resize = std::get_if<Resize>(&op)) {
    return resize->mode == Resize::Mode::kNearest ||
           (resize->mode == Resize::Mode::kLinear && !resize->antialias &&
            resize->coordinates != Resize::Coordinates::kPytorchHalfPixel &&
            resize->size.size() + resize->scale_factor.size() == 2);
  }
  if (const auto* unary = std::get_if<Unary>(&op))
    return unary->kind == Unary::kIdentity || unary->kind == Unary::kClamp;
  if (const auto* binary = std::get_if<Binary>(&op))
    return binary->kind == Binary::kMin || binary->kind == Binary::kMax;
  return std::holds_alternative<AdaptivePool>(op) ||
         (takes_integers(op) && !is_kind<Reduce>(op, Reduce::kSum));
}

bool has_quantized_values(const Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(),
                     [](const Node& node) { return node.element.quantization.has_value(); });
}

Graph with_rounding(Graph graph, Rescaling rounding) {
  for (Node& node : graph.nodes) {
    if (auto* field = requantize_field(node.op); field != nullptr && *field)
      (*field)->rounding = rounding;
  }
  return graph;
}

std::vector<Multiplier> product_multipliers(const Quantization& input,
                                            const QuantizedWeights& weights,
                                            const Requantization& output, int64_t channels) {
  const std::vector<float> scales = weights.scale.tensor.to_vector<float>();
  std::vector<Multiplier> multipliers;
  for (int64_t c = 0; c < channels; ++c) {
    multipliers.push_back(
        product_multiplier(input.scale, scales[c % scales.size()], output, false));
  }
  return multipliers;
}

Shape weight_zero_points(const QuantizedWeights& weights, int64_t channels) {
  const Shape points =
      weights.zero_point ? weights.zero_point.tensor.to_vector<int64_t>() : Shape{0};
  return points.size() == 1 ? Shape(channels, points[0]) : points;
}

BinaryMultipliers::BinaryMultipliers(const Binary& op, const Quantization& a, const Quantization& b)
    : first(a.scale / common_scale(a, b)),
      second(b.scale / common_scale(a, b)),
      result(
          op.kind == Binary::kMul
              ? product_multiplier(a.scale, b.scale, *op.requantize, op.requantize->float32_scales)
              : Multiplier(common_scale(a, b) /
                           std::ldexp(double{op.requantize->quantization.scale}, kAdditionBits))) {}

Multiplier mean_multiplier(const Quantization& input, const Requantization& output, int64_t count) {
  Multiplier factor(double{input.scale} / output.quantization.scale);
  const int bits =
      std::min({int(std::bit_width(std::uint64_t(count))) - 1, 32, 31 + factor.exponent});
  factor.fraction = static_cast<std::int32_t>((int64_t{factor.fraction} << bits) / count);
  factor.exponent -= bits;
  factor.real /= double(count);
  return factor;
}

std::array<std::int32_t, 256> softmax_exponentials(const Quantization& input) {
  const Multiplier to_q5(double{input.scale} * 0x1p26);
  // Beyond this a difference would not fit Q5.26, and its exponential is 0 anyway.
  const double farthest = std::ldexp(31, 26 - to_q5.exponent);
  std::array<std::int32_t, 256> table{};
  for (int d = 0; d < 256 && d <= farthest; ++d)
    table[d] = fixed_exp(rescaled(-d, to_q5, Rescaling::kDouble));
  return table;
}

}  // namespace refcnn

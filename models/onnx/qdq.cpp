#include "models/onnx/qdq.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/bytes.hpp"
#include "core/dtype.hpp"
#include "core/strided.hpp"
#include "graph/quantized.hpp"
#include "graph/shapes.hpp"

namespace refcnn {
namespace {

bool holds_bytes(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }

void require_linear_integers(OnnxCall& call, DType dtype) {
  if (is_floating(dtype)) fail("quantizing to {} is not supported", dtype_name(dtype));
  if (call.integer("block_size", 0) != 0) fail("scales by blocks are not supported");
}

/// A list of scales or zero points, shaped to broadcast along `axis` of `x`.
Value along(Algebra& math, const Value& list, const Value& x, int64_t axis) {
  if (list.size() == 1) return math.reshape(list, {});
  Shape shape(x.rank() - resolve_axis(axis, x.shape.size()), 1);
  if ((shape[0] = list.size()) != x.size(axis))
    fail("it has {} scales for an axis of {}", list.size(), x.size(axis));
  return math.reshape(list, shape);
}

/// Empty where the graph has no type for such values.
std::optional<Requantization> per_tensor(DType dtype, const Value& scale, const Value& zero_point) {
  const auto is_number = [](const Value& value) {
    return value.is_constant() && value.size() == 1;
  };
  if (!holds_bytes(dtype) || !is_number(scale) || !is_number(zero_point) ||
      scale.dtype != DType::kFloat32)
    return std::nullopt;
  const auto step = static_cast<float>(scale.number());
  if (!std::isnormal(step) || step < 0) return std::nullopt;
  return Requantization{
      dtype, {step, static_cast<std::int32_t>(zero_point.integer())}, Rescaling::kFloat32};
}

/// Computed only if it is read, which for a folded layer's weight it is not.
Value dequantized_constant(Algebra& math, const Value& x, const Value& scale,
                           const Value& zero_point, int64_t axis) {
  math.spend(x.size());
  const int64_t inner =
      element_count(along(math, scale, x, axis).shape) > 1 ||
              along(math, zero_point, x, axis).size() > 1
          ? element_count(x.shape, resolve_axis(axis, x.shape.size()) + 1, x.rank())
          : 1;
  const auto read = [stored = x.constant.tensor, scales = scale.reals(),
                     points = zero_point.reals(), inner] {
    std::vector<float> values = stored.to_vector<float>();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] =
          float(rounded_to(DType::kFloat32, (values[i] - points[i / inner % points.size()]) *
                                                scales[i / inner % scales.size()]));
    }
    return own_bytes(std::move(values));
  };
  return Value(Tensor(DType::kFloat32, x.shape, read));
}

/// Exactly what dequantizing and quantizing again gives.
Value requantized(Algebra& math, const Value& x, const Requantization& output) {
  const Requantization whole{output.dtype};
  const bool same = x.element() == output.element() && output.low() == whole.low() &&
                    output.high() == whole.high();
  return same ? x : math.tabulated(x, output, make_unary(Unary::kIdentity));
}

std::pair<double, double> bounds_of(const Unary& clamp) {
  if (clamp.kind == Unary::kClamp) return {clamp.alpha, clamp.beta};
  return {0, clamp.kind == Unary::kRelu6 ? 6 : HUGE_VAL};
}

/// Ops that pick among their inputs give the same whether those are quantized before or after.
bool only_picks(const Op& op) {
  const auto* resize = std::get_if<Resize>(&op);
  return traits_of(op).role == Role::kMoves || is_kind<Pool>(op, Pool::kMax) ||
         is_kind<AdaptivePool>(op, AdaptivePool::kMax) ||
         (resize != nullptr && resize->mode == Resize::Mode::kNearest);
}

}  // namespace

bool QdqFolder::keeps_quantization(const std::string& op) {
  static const std::set<std::string> ops = {
      "DepthToSpace", "DequantizeLinear", "Flatten",   "Gather",   "Identity",
      "MaxPool",      "Reshape",          "Shape",     "Slice",    "SpaceToDepth",
      "Split",        "Squeeze",          "Transpose", "Unsqueeze"};
  return ops.contains(op);
}

Value QdqFolder::dequantize(OnnxCall& call, const std::string& scope) {
  Algebra& math = call.math;
  const Value& x = call[0];
  require_linear_integers(call, x.dtype);
  call.attribute("output_dtype");  // Real numbers keep the back end's precision.
  Stored stored{x, call[1], call.optional(2).value_or(Value::whole(0)), call.integer("axis", 1)};
  if (const auto type = per_tensor(x.dtype, stored.scale, stored.zero_point);
      type && x.is_constant()) {
    stored.quantized.emplace(x).quantization = type->quantization;
  } else if (type) {
    stored.quantized =
        x.element() == type->element() ? x : math.quantize(math.stored_integers(x), *type);
  }
  stored_[scope + call.node.outputs[0]] = stored;
  if (x.is_constant() && stored.scale.is_constant() && stored.zero_point.is_constant()) {
    return dequantized_constant(math, x, stored.scale, stored.zero_point, stored.axis);
  }
  if (stored.quantized) {
    Value real = math.dequantize(*stored.quantized);
    forms_[real.node] = {make_unary(Unary::kIdentity), {*stored.quantized}};
    return real;
  }
  const Value steps =
      math.sub(math.cast(x, DType::kFloat32), along(math, stored.zero_point, x, stored.axis));
  return math.mul(steps, along(math, stored.scale, x, stored.axis));
}

template <class WeightedOp>
bool QdqFolder::take_weights(WeightedOp& op, const OnnxCall& call,
                             const std::vector<const Stored*>& inputs) {
  const Stored* weight = inputs.size() > 1 ? inputs[1] : nullptr;
  const auto is_constant = [](const Stored* stored) {
    return stored != nullptr && stored->integers.is_constant() && stored->scale.is_constant() &&
           stored->zero_point.is_constant();
  };
  if (!is_constant(weight) || !holds_bytes(weight->integers.dtype)) return false;
  const auto attribute = [&](const char* name) {
    const auto found = call.node.attributes.find(name);
    return found == call.node.attributes.end() ? OnnxAttribute() : found->second;
  };
  for (const char* factor : {"alpha", "beta"}) {
    if (!attribute(factor).reals.empty() && attribute(factor).reals[0] != 1) return false;
  }
  // A Linear's weight is the transpose of a matrix product's.
  const bool turned =
      std::is_same_v<WeightedOp, Linear> && attribute("transB").integers != Shape{1};
  const int64_t channel_axis = turned || std::is_same_v<WeightedOp, ConvTranspose> ? 1 : 0;
  const bool by_channel = weight->scale.size() > 1 || weight->zero_point.size() > 1;
  if (by_channel && resolve_axis(weight->axis, weight->integers.shape.size()) != channel_axis)
    return false;
  if constexpr (std::is_same_v<WeightedOp, ConvTranspose>) {
    if (by_channel && op.groups > 1) return false;
  }
  const std::vector<double> scales = weight->scale.reals();
  if (!std::all_of(scales.begin(), scales.end(),
                   [](double scale) { return scale >= 0x1p-126 && scale < 0x1p128; }))
    return false;
  if (op.bias) {
    const Stored* bias = inputs.size() > 2 ? inputs[2] : nullptr;
    if (!is_constant(bias) || bias->integers.dtype != DType::kInt32) return false;
    const std::vector<double> own = bias->scale.reals(), points = bias->zero_point.reals();
    for (size_t c = 0; c < std::max(own.size(), scales.size()); ++c) {
      const double wanted = inputs[0]->quantized->quantization->scale * scales[c % scales.size()];
      // The product was rounded to float32.
      if (std::abs(own[c % own.size()] - wanted) > 1e-6 * wanted || points[c % points.size()] != 0)
        return false;
    }
    op.bias = bias->integers.constant;
  }
  op.weight = {turned ? permuted(weight->integers.constant.tensor, {1, 0})
                      : weight->integers.constant.tensor,
               turned ? "" : weight->integers.constant.key};
  op.quantized.scale = weight->scale.constant;
  const Shape points = weight->zero_point.integers();
  if (std::any_of(points.begin(), points.end(), [](int64_t point) { return point != 0; }))
    op.quantized.zero_point = weight->zero_point.constant;
  return true;
}

void QdqFolder::note(const OnnxCall& call, const std::string& scope, const Value& result,
                     NodeId first) {
  if (stored_.empty() || result.node < first || !result.is_real() || !call.has(0)) return;
  const Node node = call.math.node(result.node);
  std::vector<const Stored*> inputs;
  for (const std::string& name : call.node.inputs) {
    const auto found = stored_.find(scope + name);
    inputs.push_back(found == stored_.end() ? nullptr : &found->second);
  }
  // Only an operator that became one layer can fold.
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!call.has(i)) return;
    const bool is_constant = std::holds_alternative<Constant>(call.math.node(node.inputs[i]).op);
    if (call[i].is_constant() ? !is_constant || inputs[i] == nullptr
                              : call[i].node != node.inputs[i])
      return;
  }
  const auto* unary = std::get_if<Unary>(&node.op);
  const auto before = forms_.find(call[0].node);
  if (unary != nullptr && unary->is_clamp() && before != forms_.end()) {
    IntegerForm& form = forms_[result.node] = before->second;
    const auto [low, high] = bounds_of(*unary);
    form.low = std::min(std::max(form.low, low), high);
    form.high = std::min(std::max(form.high, low), high);
    return;
  }
  IntegerForm form{node.op};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (inputs[i] == nullptr || !inputs[i]->quantized) return;
    form.inputs.push_back(*inputs[i]->quantized);
  }
  const auto complete = [&](auto& op) {
    if constexpr (requires { op.quantized; }) return take_weights(op, call, inputs);
    return true;
  };
  if (!form.inputs.empty() && std::visit(complete, form.op)) forms_[result.node] = std::move(form);
}

std::optional<Value> QdqFolder::folded(Algebra& math, IntegerForm form, const Value& real,
                                       Requantization output) {
  const Requantization whole = output;
  output.min = quantized(float(rounded_to(DType::kFloat32, form.low)), whole);
  output.max = quantized(float(rounded_to(DType::kFloat32, form.high)), whole);
  Op& op = form.op;
  if (is_kind<Unary>(op, Unary::kIdentity)) return requantized(math, form.inputs[0], output);
  if (const auto* unary = std::get_if<Unary>(&op))
    return math.tabulated(form.inputs[0], output, *unary);
  if (only_picks(op)) {
    if (auto* pad = std::get_if<Pad>(&op))
      pad->value = quantized(float(rounded_to(DType::kFloat32, pad->value)), output);
    for (Value& input : form.inputs) input = requantized(math, input, output);
    return math.apply(op, form.inputs);
  }
  if (is_kind<AdaptivePool>(op, AdaptivePool::kAverage) &&
      element_count(real.shape, 2, real.rank()) == 1) {
    Shape axes(real.rank() - 2);
    std::iota(axes.begin(), axes.end(), 2);
    op = Reduce{Reduce::kMean, axes, true};
  }
  const bool requantizes = (traits_of(op).multiplies && requantize_field(op) != nullptr) ||
                           is_kind<Binary>(op, Binary::kAdd) || is_kind<Binary>(op, Binary::kSub) ||
                           is_kind<Binary>(op, Binary::kMul) ||
                           is_kind<Reduce>(op, Reduce::kMean) || is_kind<Reduce>(op, Reduce::kSum);
  if (!requantizes) return std::nullopt;
  *requantize_field(op) = output;
  return math.apply(op, form.inputs);
}

Value QdqFolder::quantize(OnnxCall& call) {
  Algebra& math = call.math;
  const Value x = math.as_real(call[0]);
  const std::optional<DType> stated = onnx_dtype(call.integer("output_dtype", 0));
  if (!stated && call.integer("output_dtype", 0) != 0)
    fail("quantizing to type {} is not supported", call.integer("output_dtype"));
  // A fourth input is refcnn's own, from a QLinear operator, and only gives the type.
  const DType dtype = call.has(2)   ? call[2].dtype
                      : call.has(3) ? call[3].dtype
                                    : stated.value_or(DType::kUInt8);
  require_linear_integers(call, dtype);
  call.attribute("saturate");  // Only for floating-point types.
  const Value zero_point = call.optional(2).value_or(Value::whole(0));
  const int64_t axis = call.integer("axis", 1);
  if (const auto output = per_tensor(dtype, call[1], zero_point); output && !x.is_constant()) {
    const auto form = forms_.find(x.node);
    const std::optional<Value> layer =
        form != forms_.end() ? folded(math, form->second, x, *output) : std::nullopt;
    return layer ? *layer : math.quantize(x, *output);
  }
  const Value steps = math.unary(Unary::kRound, math.div(x, along(math, call[1], x, axis)));
  const auto [least, greatest] = integer_range(dtype);
  return math.cast(math.apply(clamp_between(double(least), double(greatest)),
                              {math.add(steps, along(math, zero_point, x, axis))}),
                   dtype);
}

}  // namespace refcnn

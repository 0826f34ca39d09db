// ONNX's operators with weights or windows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/shapes.hpp"
#include "loaders/json_value.hpp"
#include "models/onnx/call.hpp"

namespace refcnn {
namespace {

constexpr const char* kTrainingMode = "it is in training mode: export the model for inference";

enum class AutoPad { kNone, kExtraLast, kExtraFirst };

AutoPad auto_pad(OnnxCall& call) {
  const std::string mode = call.text("auto_pad", "");
  if (mode == "SAME_UPPER") return AutoPad::kExtraLast;
  if (mode == "SAME_LOWER") return AutoPad::kExtraFirst;
  if (!mode.empty() && mode != "NOTSET" && mode != "VALID") fail("auto_pad is '{}'", mode);
  return AutoPad::kNone;
}

template <class WindowOp>
void read_window(OnnxCall& call, WindowOp& op, const Shape& kernel) {
  const Shape& input = call[0].shape;
  op.stride = per_spatial_axis(call.integers("strides"), input, "strides");
  op.dilation = per_spatial_axis(call.integers("dilations"), input, "dilations");
  op.padding = call.integers("pads");
  if (call.text("auto_pad", "") == "VALID") op.padding.clear();
  if (const AutoPad mode = auto_pad(call); mode != AutoPad::kNone) {
    op.padding =
        padding_for_same_size(input, kernel, op.stride, op.dilation, mode == AutoPad::kExtraFirst);
  }
}

template <class ConvOp>
ConvOp convolution(OnnxCall& call) {
  ConvOp op{call[1].weight(), call.weight(2)};
  const Shape kernel = kernel_of(op.weight), stated = call.integers("kernel_shape");
  if (!stated.empty() && stated != kernel) {
    fail("kernel_shape is {}, but the weight's is {}", shape_text(stated), shape_text(kernel));
  }
  op.groups = call.integer("group", 1);
  read_window(call, op, kernel);
  return op;
}

Value conv_transpose(OnnxCall& call) {
  auto op = convolution<ConvTranspose>(call);
  op.output_padding = call.integers("output_padding");
  const Shape& input = call[0].shape;
  const size_t axes = input.size() - 2;
  Shape wanted = call.integers("output_shape");
  if (wanted.empty() && auto_pad(call) == AutoPad::kNone) return call.apply(op);

  if (wanted.size() == input.size()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = per_spatial_axis(wanted, input, "output_shape");
  op.padding.assign(2 * axes, 0);
  Op unpadded = op;
  const Shape full = resolve(unpadded, {input});
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t size = wanted.empty() ? input[axis + 2] * op.stride[axis] : wanted[axis];
    const int64_t total = full[axis + 2] - size;
    const int64_t start = auto_pad(call) == AutoPad::kExtraLast ? total / 2 : total - total / 2;
    op.padding[axis] = std::max<int64_t>(start, 0);
    op.padding[axis + axes] = total - op.padding[axis];
  }
  return call.apply(op);
}

template <Pool::Kind kKind>
Value pool(OnnxCall& call) {
  Pool op{kKind, call.integers("kernel_shape")};
  read_window(call, op, op.kernel_size);
  op.ceil_mode = call.integer("ceil_mode", 0) != 0;
  if (kKind == Pool::kAverage) op.count_include_pad = call.integer("count_include_pad", 0) != 0;
  call.attribute("storage_order");  // Only for the indices.
  return call.apply(op);
}

template <AdaptivePool::Kind kKind>
Value global_pool(OnnxCall& call) {
  return call.apply(AdaptivePool{kKind, {1}});
}

Value gemm(OnnxCall& call) {
  const auto operand = [&](size_t input, const char* flag) {
    if (call[input].rank() != 2) fail("input {} is not a matrix", input + 1);
    return call.integer(flag, 0) != 0 ? call.math.transpose(call[input], 0, 1) : call[input];
  };
  call.attribute("broadcast");
  const Value a = operand(0, "transA"), b = operand(1, "transB");
  return call.math.gemm(a, b, call.has(2) ? std::optional(call[2]) : std::nullopt,
                        call.real("alpha", 1), call.real("beta", 1));
}

double epsilon(OnnxCall& call) { return call.real("epsilon", double{1e-5F}); }

Value batch_norm(OnnxCall& call) {
  const std::vector<std::string>& outputs = call.node.outputs;
  if (call.integer("training_mode", 0) != 0 || (outputs.size() > 1 && !outputs[1].empty())) {
    fail("{}", kTrainingMode);
  }
  for (const char* name : {"momentum", "is_test", "spatial"}) call.attribute(name);
  return call.apply(
      BatchNorm{call.weight(1), call.weight(2), call.weight(3), call.weight(4), epsilon(call)});
}

Value group_norm(OnnxCall& call) {
  const int64_t groups = call.integer("num_groups"), channels = call[0].size(1);
  call.attribute("stash_type");
  // Opset 18 has one value for each group.
  const auto by_channel = [&](const Value& value) {
    if (value.size() != groups || groups == channels || groups < 1) return value.weight();
    const Value column = call.math.reshape(value, {groups, 1});
    return call.math.reshape(call.math.expand(column, {groups, channels / groups}), {-1}).weight();
  };
  return call.apply(GroupNorm{by_channel(call[1]), by_channel(call[2]), groups, epsilon(call)});
}

Value layer_norm(OnnxCall& call) {
  const Shape& input = call[0].shape;
  const int64_t axis = resolve_axis(call.integer("axis", -1), input.size());
  call.attribute("stash_type");
  const auto whole = [&](size_t index) {
    if (!call.has(index)) return Weight();
    return call.math.expand(call[index], {input.begin() + axis, input.end()}).weight();
  };
  return call.apply(LayerNorm{whole(1), whole(2), axis, epsilon(call)});
}

Value prelu(OnnxCall& call) {
  const Value &x = call[0], &slope = call[1];
  const int64_t channel_axis = slope.rank() - x.rank() + 1;
  const bool by_channel = call.opset < 7 || (channel_axis >= 0 && channel_axis < slope.rank() &&
                                             slope.size(channel_axis) == slope.size());
  if (slope.is_constant() && (slope.size() == 1 || by_channel)) {
    return call.apply(PRelu{slope.weight()});
  }
  Algebra& math = call.math;
  const Value negative = math.mul(math.binary(Binary::kMin, x, Value::real(0)), slope);
  return math.add(math.unary(Unary::kRelu, x), negative);
}

Value lrn(OnnxCall& call) {
  const int64_t size = std::max<int64_t>(call.integer("size"), 0);
  return call.math.local_response_norm(call[0], size, (size - 1) / 2, call.real("alpha", 1e-4),
                                       call.real("beta", 0.75), call.real("bias", 1));
}

Value dropout(OnnxCall& call) {
  for (const char* name : {"ratio", "seed", "is_test"}) call.attribute(name);
  if (call.has(2) && call[2].number() != 0 && (!call.has(1) || call[1].number() != 0)) {
    fail("{}", kTrainingMode);
  }
  return call.apply(make_unary(Unary::kIdentity));
}

template <class Choice>
Choice choose(OnnxCall& call, const std::string& name, const std::string& fallback,
              const std::map<std::string, Choice>& choices) {
  const std::string text = call.text(name, fallback);
  const auto found = choices.find(text);
  if (found == choices.end()) fail("{} '{}' is not supported", name, text);
  return found->second;
}

void read_sampling(OnnxCall& call, Resize& op) {
  using Coordinates = Resize::Coordinates;
  using Rounding = Resize::Rounding;
  op.rounding = choose<Rounding>(call, "nearest_mode", "round_prefer_floor",
                                 {{"round_prefer_floor", Rounding::kHalfDown},
                                  {"round_prefer_ceil", Rounding::kHalfUp},
                                  {"floor", Rounding::kFloor},
                                  {"ceil", Rounding::kCeil}});
  op.cubic_coefficient = call.real("cubic_coeff_a", -0.75);
  op.exclude_outside = call.integer("exclude_outside", 0) != 0;
  op.antialias = call.integer("antialias", 0) != 0;
  call.attribute("extrapolation_value");  // Only for tf_crop_and_resize.
  choose<bool>(call, "keep_aspect_ratio_policy", "stretch", {{"stretch", true}});
  const std::string key = "coordinate_transformation_mode";
  if (call.text(key, "") == "tf_half_pixel_for_nn" && op.mode == Resize::Mode::kNearest &&
      op.rounding == Rounding::kFloor) {
    op.coordinates = Coordinates::kHalfPixel;
    op.rounding = Rounding::kHalfUp;
    return;
  }
  op.coordinates = choose<Coordinates>(call, key, "half_pixel",
                                       {{"half_pixel", Coordinates::kHalfPixel},
                                        {"pytorch_half_pixel", Coordinates::kPytorchHalfPixel},
                                        {"align_corners", Coordinates::kAlignCorners},
                                        {"asymmetric", Coordinates::kAsymmetric}});
}

/// The decimal that a float32 was written as: 10 pixels times 0.7F must give 7, as in float32.
double as_written(double value) {
  if (!(std::abs(value) < 1e30)) return value;
  const std::string shortest = fmt::format("{}", static_cast<float>(value));
  return JsonValue::parse(shortest, {}).number();
}

/// One value for each axis, without the first two where they change nothing.
template <class Number>
std::vector<Number> for_axes(const std::vector<Number>& given, const Shape& axes,
                             const std::vector<Number>& unchanged) {
  if (given.size() != axes.size()) fail("it has {} sizes for {} axes", given.size(), axes.size());
  std::vector<Number> all = unchanged;
  for (size_t i = 0; i < axes.size(); ++i) all[resolve_axis(axes[i], all.size())] = given[i];
  if (all.size() > 2 && all[0] == unchanged[0] && all[1] == unchanged[1]) {
    all.erase(all.begin(), all.begin() + 2);
  }
  return all;
}

Value resize(OnnxCall& call) {
  using Mode = Resize::Mode;
  const Shape& input = call[0].shape;
  const bool early = call.node.op == "Upsample" || call.opset < 11;
  Resize op;
  op.mode = choose<Mode>(call, "mode", "nearest",
                         {{"nearest", Mode::kNearest},
                          {"linear", Mode::kLinear},
                          {"bilinear", Mode::kLinear},
                          {"cubic", Mode::kCubic}});
  if (!early) read_sampling(call, op);
  Shape axes = call.integers("axes");
  if (axes.empty()) {
    axes.resize(input.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (!early && call.has(3)) {
    op.size = for_axes(call[3].integers(), axes, input);
    return call.apply(op);
  }
  std::vector<double> scales;
  if (const OnnxAttribute* attribute = call.attribute("scales")) {
    scales = attribute->reals;
  } else if (call.opset < 7) {
    scales = {1, 1, call.real("height_scale", 1), call.real("width_scale", 1)};
  } else {
    scales = call[early ? 1 : 2].reals();
  }
  std::transform(scales.begin(), scales.end(), scales.begin(), as_written);
  op.scale_factor = for_axes(scales, axes, std::vector(input.size(), 1.0));
  // Opset 10 does not say how to round. ONNX Runtime rounds up where it shrinks.
  if (early && op.mode == Mode::kNearest &&
      std::any_of(scales.begin(), scales.end(), [](double scale) { return scale < 1; })) {
    if (std::any_of(scales.begin(), scales.end(), [](double scale) { return scale > 1; })) {
      fail("opset 10 leaves it open how to shrink one axis and enlarge another");
    }
    op.rounding = Resize::Rounding::kCeil;
  }
  return call.apply(op);
}

}  // namespace

OnnxOperators onnx_layer_operators() {
  return {
      {"AveragePool", pool<Pool::kAverage>},
      {"BatchNormalization", batch_norm},
      {"Conv", [](OnnxCall& call) { return call.apply(convolution<Conv>(call)); }},
      {"ConvTranspose", conv_transpose},
      {"Dropout", dropout},
      {"Gemm", gemm},
      {"GlobalAveragePool", global_pool<AdaptivePool::kAverage>},
      {"GlobalMaxPool", global_pool<AdaptivePool::kMax>},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization",
       [](OnnxCall& call) {
         return call.apply(
             GroupNorm{call.weight(1), call.weight(2), call[0].size(1), epsilon(call)});
       }},
      {"LayerNormalization", layer_norm},
      {"LRN", lrn},
      {"MatMul", [](OnnxCall& call) { return call.math.matmul(call[0], call[1]); }},
      {"MaxPool", pool<Pool::kMax>},
      {"PRelu", prelu},
      {"Resize", resize},
      {"Upsample", resize},
  };
}

}  // namespace refcnn

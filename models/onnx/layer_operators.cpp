// ONNX's operators with weights or windows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/shapes.hpp"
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
  return kKind == Pool::kMax ? call.math.picking(op, call[0]) : call.apply(op);
}

Value lp_pool(OnnxCall& call) {
  Algebra& math = call.math;
  const auto order = double(call.integer("p", 2));
  Pool op{Pool::kAverage, call.integers("kernel_shape")};
  read_window(call, op, op.kernel_size);
  if (call.integer("ceil_mode", 0) != 0) fail("ceil_mode is not supported");
  const Value mean =
      math.apply(op, {math.power(math.unary(Unary::kAbs, call[0]), Value::real(order))});
  return math.power(math.scaled(mean, double(element_count(op.kernel_size))),
                    Value::real(1 / order));
}

Value global_lp_pool(OnnxCall& call) {
  Shape axes(std::max<int64_t>(call[0].rank() - 2, 1));
  std::iota(axes.begin(), axes.end(), 2);
  return call.math.norm(call[0], double(call.integer("p", 2)), axes, true);
}

Value lp_normalization(OnnxCall& call) {
  Algebra& math = call.math;
  const Value length =
      math.norm(call[0], double(call.integer("p", 2)), {call.integer("axis", -1)}, true);
  return math.where(math.logical_not(length), Value::real(0), math.div(call[0], length));
}

Value mean_variance_normalization(OnnxCall& call) {
  Algebra& math = call.math;
  Shape axes = call.integers("axes");
  if (axes.empty())
    axes = call.integer("across_channels", 0) != 0 ? Shape{0, 1, 2, 3} : Shape{0, 2, 3};
  const Reduce mean{Reduce::kMean, axes, true};
  Value centred = math.sub(call[0], call.apply(mean));
  if (call.integer("normalize_variance", 1) == 0) return centred;
  const Value deviation = math.unary(Unary::kSqrt, math.apply(mean, {math.mul(centred, centred)}));
  return math.div(centred, math.shifted(deviation, 1e-9));  // The epsilon of ONNX's definition.
}

Value stft(OnnxCall& call) {
  Algebra& math = call.math;
  const Value& signal = call[0];
  if (signal.rank() == 3 && signal.size(2) != 1) fail("a complex signal is not supported");
  const int64_t length = call.has(2) ? call[2].size() : call[3].integer();
  if (length < 1 || length > signal.size(1))
    fail("a frame of {} does not fit a signal of {}", length, signal.size(1));
  const std::vector<double> window = call.has(2) ? call[2].reals() : std::vector(length, 1.0);
  const Value parts = math.spectra(math.reshape(signal, {0, -1}), window, call[1].integer(),
                                   call.integer("onesided", 1) != 0);
  return math.permute(parts, {0, 3, 2, 1});
}

Value dft(OnnxCall& call) {
  Algebra& math = call.math;
  const Value& x = call[0];
  const int64_t axis =
      resolve_axis(call.has(2) ? call[2].integer() : call.integer("axis", call.opset < 20 ? 1 : -2),
                   x.shape.size());
  if (call.integer("inverse", 0) != 0 || x.size(-1) != 1 || axis == x.rank() - 1 ||
      (call.has(1) && call[1].integer() != x.size(axis))) {
    fail("it is supported only forwards, on a whole real signal");
  }
  const Value rows =
      math.transpose(math.reshape(x, {x.shape.begin(), x.shape.end() - 1}), axis, -1);
  return math.transpose(math.spectrum(rows, call.integer("onesided", 0) != 0), axis, -2);
}

template <AdaptivePool::Kind kKind>
Value global_pool(OnnxCall& call) {
  return call.apply(AdaptivePool{kKind, {1}});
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
  if (x.is_real() && slope.is_constant() && (slope.size() == 1 || by_channel)) {
    return call.apply(PRelu{slope.weight()});
  }
  Algebra& math = call.math;
  return math.where(math.compare(Compare::kLess, x, Value::whole(0)), math.mul(x, slope), x);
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

Value resized(OnnxCall& call, const Resize& op) {
  return op.mode == Resize::Mode::kNearest ? call.math.picking(op, call[0]) : call.apply(op);
}

Value resize(OnnxCall& call) {
  using Mode = Resize::Mode;
  const Shape& input = call[0].shape;
  const bool early = call.node.op == "Upsample" || call.opset < 11;
  Resize op{.arithmetic = Resize::Arithmetic::kOnnx};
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
    return resized(call, op);
  }
  std::vector<double> scales;
  if (const OnnxAttribute* attribute = call.attribute("scales")) {
    scales = attribute->reals;
  } else if (call.opset < 7) {
    scales = {1, 1, call.real("height_scale", 1), call.real("width_scale", 1)};
  } else {
    scales = call[early ? 1 : 2].reals();
  }
  op.scale_factor = for_axes(scales, axes, std::vector(input.size(), 1.0));
  // Opset 10 does not say how to round. ONNX Runtime rounds up where it shrinks.
  if (early && op.mode == Mode::kNearest &&
      std::any_of(scales.begin(), scales.end(), [](double scale) { return scale < 1; })) {
    if (std::any_of(scales.begin(), scales.end(), [](double scale) { return scale > 1; })) {
      fail("opset 10 leaves it open how to shrink one axis and enlarge another");
    }
    op.rounding = Resize::Rounding::kCeil;
  }
  // ONNX Runtime copies a tensor whose sizes all stay, whatever the scales.
  Op resolved = op;
  if (resolve(resolved, {input}) == input)
    std::fill(op.scale_factor.begin(), op.scale_factor.end(), 1.0);
  return resized(call, op);
}

}  // namespace

Value onnx_conv(OnnxCall& call) { return call.apply(convolution<Conv>(call)); }

Value onnx_gemm(OnnxCall& call) {
  const auto operand = [&](size_t input, const char* flag) {
    if (call[input].rank() != 2) fail("input {} is not a matrix", input + 1);
    return call.integer(flag, 0) != 0 ? call.math.transpose(call[input], 0, 1) : call[input];
  };
  call.attribute("broadcast");
  const Value a = operand(0, "transA"), b = operand(1, "transB");
  return call.math.gemm(a, b, call.optional(2), call.real("alpha", 1), call.real("beta", 1));
}

OnnxOperators onnx_layer_operators() {
  return {
      {"AveragePool", pool<Pool::kAverage>},
      {"BatchNormalization", batch_norm},
      {"Conv", onnx_conv},
      {"ConvTranspose", conv_transpose},
      {"DFT", dft},
      {"Dropout", dropout},
      {"Einsum",
       [](OnnxCall& call) {
         return call.math.einsum(call.text("equation", ""), call.all_inputs());
       }},
      {"Gemm", onnx_gemm},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalAveragePool", global_pool<AdaptivePool::kAverage>},
      {"GlobalMaxPool", global_pool<AdaptivePool::kMax>},
      {"GroupNormalization", group_norm},
      {"InstanceNormalization",
       [](OnnxCall& call) {
         return call.apply(
             GroupNorm{call.weight(1), call.weight(2), call[0].size(1), epsilon(call)});
       }},
      {"LayerNormalization", layer_norm},
      {"LpNormalization", lp_normalization},
      {"LpPool", lp_pool},
      {"LRN", lrn},
      {"MatMul", [](OnnxCall& call) { return call.math.matmul(call[0], call[1]); }},
      {"MaxPool", pool<Pool::kMax>},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"PRelu", prelu},
      {"Resize", resize},
      {"STFT", stft},
      {"Upsample", resize},
  };
}

}  // namespace refcnn

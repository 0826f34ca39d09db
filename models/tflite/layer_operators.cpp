// TensorFlow Lite's convolutions, dense layers, pools and resizes.
#include <algorithm>
#include "core/dtype.hpp"
#include "models/tflite/call.hpp"

namespace refcnn::tflite {
namespace {

/// The shape of an input of batch x height x width x channels, in the graph's order.
Shape map_shape(const Value& x) {
  if (x.rank() != 4) fail("its input is {}, but must have 4 axes", shape_text(x.shape));
  return channels_first_shape(x.shape);
}

Shape height_and_width(const Value& x, const FlatTable& options, int height, int width,
                       int fallback, std::string_view name) {
  return per_spatial_axis({options.scalar<std::int32_t>(height, fallback),
                           options.scalar<std::int32_t>(width, fallback)},
                          map_shape(x), name);
}

template <class Options>
Shape stride_of(const Call& call, const Value& x) {
  return height_and_width(x, call.options<Options>(), Options::kStrideH, Options::kStrideW, 0,
                          "the stride");
}

template <class Options>
bool pads_to_same_size(const Call& call) {
  return !call.options<Options>().flag(Options::kPadding);
}

QuantizedWeights weight_quantization(const TfliteTensor& weights, int64_t channel_axis) {
  if (weights.scales.size() > 1 && weights.quantized_axis != channel_axis) {
    fail("its weights have a scale for each position on axis {}, not for each output",
         weights.quantized_axis);
  }
  const Shape shape = {std::ssize(weights.scales)};
  QuantizedWeights result{.scale = {Tensor(shape, weights.scales)}};
  if (std::count(weights.zero_points.begin(), weights.zero_points.end(), 0) < shape[0]) {
    result.zero_point = {integer_tensor(DType::kInt32, shape, weights.zero_points)};
  }
  return result;
}

/// Gives `op` the weights of input 1 with their axes in this order, and the bias. Returns the
/// activation that is still to be applied, because a quantized layer holds its own.
template <class Layer>
std::optional<Unary> take_weights(const Call& call, Layer& op, const Value& x, const Shape& order,
                                  const std::optional<Unary>& activation) {
  constexpr bool kTransposed = std::is_same_v<Layer, ConvTranspose>;
  const size_t bias = kTransposed ? 3 : 2;
  const auto constant = [&](size_t input) {
    return x.quantization ? call[input].weight().tensor : call.real_constant(input);
  };
  op.weight = reordered_weight(call.math, constant(1), order);
  if (call.has(bias)) op.bias = {constant(bias)};
  if (!x.quantization) return activation;
  op.quantized = weight_quantization(call.stated(1), order[kTransposed ? 1 : 0]);
  op.requantize = call.requantization(activation);
  return std::nullopt;
}

template <class Options>
Value convolution(Call& call, const Shape& weight_order) {
  const Value& x = call[0];
  Conv op{.stride = stride_of<Options>(call, x),
          .dilation = height_and_width(x, call.options<Options>(), Options::kDilationH,
                                       Options::kDilationW, 1, "the dilation")};
  const auto activation = take_weights(call, op, x, weight_order, call.activation<Options>());
  op.groups = std::max<int64_t>(x.size(3) / op.weight.tensor.shape()[1], 1);
  if (pads_to_same_size<Options>(call))
    op.padding = padding_for_same_size(map_shape(x), kernel_of(op.weight), op.stride, op.dilation);
  return call.activated(call.math.apply_channels_last(std::move(op), x), activation);
}

Value transposed_convolution(Call& call) {
  using Options = TransposeConvOptions;
  const Value& x = call[2];
  const Shape output = call[0].integers();
  if (output.size() != 4) fail("its output must have 4 axes, not {}", output.size());
  ConvTranspose op{.stride = stride_of<Options>(call, x), .dilation = {1, 1}};
  const auto activation = take_weights(call, op, x, {3, 0, 1, 2}, call.activation<Options>());
  op.padding = transposed_padding(op, {x.size(1), x.size(2)}, {output[1], output[2]},
                                  pads_to_same_size<Options>(call));
  return call.activated(call.math.apply_channels_last(std::move(op), x), activation);
}

Value fully_connected(Call& call) {
  const FlatTable options = call.options<DenseOptions>();
  if (options.flag(DenseOptions::kWeightsFormat))
    fail("its weights are shuffled, which is not supported");
  Linear op;
  Value x = call[0];
  const auto activation = take_weights(call, op, x, {0, 1}, call.activation<DenseOptions>());
  const int64_t features = op.weight.tensor.shape()[1];
  if (!options.flag(DenseOptions::kKeepDims) && (x.rank() != 2 || x.size(1) != features))
    x = call.math.reshape(x, {-1, features});
  return call.activated(call.math.apply(std::move(op), {x}), activation);
}

template <Pool::Kind kKind>
Value pool(Call& call) {
  using Options = PoolOptions;
  const Value& x = call[0];
  Pool op{.kind = kKind,
          .kernel_size = height_and_width(x, call.options<Options>(), Options::kHeight,
                                          Options::kWidth, 0, "the window"),
          .stride = stride_of<Options>(call, x),
          .count_include_pad = false};
  if (pads_to_same_size<Options>(call))
    op.padding = padding_for_same_size(map_shape(x), op.kernel_size, op.stride, {});
  return call.activated(call.math.apply_channels_last(std::move(op), x),
                        call.activation<Options>());
}

template <class Options, Resize::Mode kMode>
Value resize(Call& call) {
  const FlatTable options = call.options<Options>();
  const Shape size = call[1].integers();
  if (size.size() != map_shape(call[0]).size() - 2) fail("its size must be a height and a width");
  const Resize op = tensorflow_resize(kMode, size, options.flag(Options::kAlignCorners),
                                      options.flag(Options::kHalfPixel));
  if (kMode == Resize::Mode::kLinear && call[0].dtype == DType::kUInt8)
    return interpolated_bytes(call.math, call[0], op);
  return call.math.apply_channels_last(op, call[0]);
}

Value batch_matmul(Call& call) {
  const FlatTable options = call.options<MatMulOptions>();
  Algebra& math = call.math;
  if (call[0].quantization) {
    if (call[1].rank() != 2 || options.flag(MatMulOptions::kTransposeLeft))
      fail("on quantized values it is supported only as a dense layer");
    Linear op;
    take_weights(call, op, call[0],
                 options.flag(MatMulOptions::kTransposeRight) ? Shape{0, 1} : Shape{1, 0}, {});
    return call.apply(std::move(op));
  }
  const Value right = call[1].is_constant() ? Value(call.real_constant(1)) : call[1];
  return math.matmul(
      options.flag(MatMulOptions::kTransposeLeft) ? math.transpose(call[0], -1, -2) : call[0],
      options.flag(MatMulOptions::kTransposeRight) ? math.transpose(right, -1, -2) : right);
}

}  // namespace

Operators layer_operators() {
  return {
      {"CONV_2D",
       [](Call& call) {
         return convolution<ConvOptions>(call, {0, 3, 1, 2});
       }},
      {"DEPTHWISE_CONV_2D",
       [](Call& call) {
         return convolution<DepthwiseOptions>(call, {3, 0, 1, 2});
       }},
      {"TRANSPOSE_CONV", transposed_convolution},
      {"FULLY_CONNECTED", fully_connected},
      {"BATCH_MATMUL", batch_matmul},
      {"MAX_POOL_2D", pool<Pool::kMax>},
      {"AVERAGE_POOL_2D", pool<Pool::kAverage>},
      {"RESIZE_BILINEAR", resize<BilinearOptions, Resize::Mode::kLinear>},
      {"RESIZE_NEAREST_NEIGHBOR", resize<NearestOptions, Resize::Mode::kNearest>},
  };
}

}  // namespace refcnn::tflite

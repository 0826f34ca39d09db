// TensorFlow Lite's convolutions, dense layers, pools and resizes.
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

/// Gives `op` the weights of input 1 in this order of axes, and the bias.
template <class Layer>
void take_weights(const Call& call, Layer& op, const Shape& order, size_t bias) {
  op.weight = reordered_weight(call.math, call.real_constant(1), order);
  if (call.has(bias)) op.bias = {call.real_constant(bias)};
}

template <class Options>
Value convolution(Call& call, const Shape& weight_order) {
  const Value& x = call[0];
  Conv op{.stride = stride_of<Options>(call, x),
          .dilation = height_and_width(x, call.options<Options>(), Options::kDilationH,
                                       Options::kDilationW, 1, "the dilation")};
  take_weights(call, op, weight_order, 2);
  op.groups = std::max<int64_t>(x.size(3) / op.weight.tensor.shape()[1], 1);
  if (pads_to_same_size<Options>(call))
    op.padding = padding_for_same_size(map_shape(x), kernel_of(op.weight), op.stride, op.dilation);
  return call.activated(call.math.apply_channels_last(std::move(op), x),
                        call.activation<Options>());
}

Value transposed_convolution(Call& call) {
  using Options = TransposeConvOptions;
  const Value& x = call[2];
  const Shape output = call[0].integers();
  if (output.size() != 4) fail("its output must have 4 axes, not {}", output.size());
  ConvTranspose op{.stride = stride_of<Options>(call, x), .dilation = {1, 1}};
  take_weights(call, op, {3, 0, 1, 2}, 3);
  op.padding = transposed_padding(op, {x.size(1), x.size(2)}, {output[1], output[2]},
                                  pads_to_same_size<Options>(call));
  return call.activated(call.math.apply_channels_last(std::move(op), x),
                        call.activation<Options>());
}

Value fully_connected(Call& call) {
  const FlatTable options = call.options<DenseOptions>();
  if (options.flag(DenseOptions::kWeightsFormat))
    fail("its weights are shuffled, which is not supported");
  Linear op;
  take_weights(call, op, {0, 1}, 2);
  Value x = call[0];
  const int64_t features = op.weight.tensor.shape()[1];
  if (!options.flag(DenseOptions::kKeepDims) && (x.rank() != 2 || x.size(1) != features))
    x = call.math.reshape(x, {-1, features});
  return call.activated(call.math.apply(std::move(op), {x}), call.activation<DenseOptions>());
}

Value pooled(const Call& call, Pool::Kind kind, const Value& x) {
  using Options = PoolOptions;
  Pool op{.kind = kind,
          .kernel_size = height_and_width(x, call.options<Options>(), Options::kHeight,
                                          Options::kWidth, 0, "the window"),
          .stride = stride_of<Options>(call, x),
          .count_include_pad = false};
  if (pads_to_same_size<Options>(call))
    op.padding = padding_for_same_size(map_shape(x), op.kernel_size, op.stride, {});
  return call.math.apply_channels_last(std::move(op), x);
}

template <Pool::Kind kKind>
Value pool(Call& call) {
  return call.activated(pooled(call, kKind, call[0]), call.activation<PoolOptions>());
}

Value l2_pool(Call& call) {
  const Value mean_square = pooled(call, Pool::kAverage, call.math.mul(call[0], call[0]));
  return call.activated(call.math.unary(Unary::kSqrt, mean_square), call.activation<PoolOptions>());
}

template <class Options, Resize::Mode kMode>
Value resize(Call& call) {
  const FlatTable options = call.options<Options>();
  const Shape size = call[1].integers();
  if (size.size() != map_shape(call[0]).size() - 2) fail("its size must be a height and a width");
  return call.math.apply_channels_last(
      tensorflow_resize(kMode, size, options.flag(Options::kAlignCorners),
                        options.flag(Options::kHalfPixel)),
      call[0]);
}

Value response_norm(Call& call) {
  using Options = ResponseNormOptions;
  const FlatTable options = call.options<Options>();
  Algebra& math = call.math;
  const int64_t radius = options.scalar<std::int32_t>(Options::kRadius), size = 2 * radius + 1;
  // Its alpha multiplies a sum, not a mean.
  const Value y = math.local_response_norm(math.permute(call[0], {0, 3, 1, 2}), size, radius,
                                           options.scalar<float>(Options::kAlpha) * double(size),
                                           options.scalar<float>(Options::kBeta),
                                           options.scalar<float>(Options::kBias));
  return math.permute(y, {0, 2, 3, 1});
}

Value batch_matmul(Call& call) {
  const FlatTable options = call.options<MatMulOptions>();
  Algebra& math = call.math;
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
      {"L2_POOL_2D", l2_pool},
      {"RESIZE_BILINEAR", resize<BilinearOptions, Resize::Mode::kLinear>},
      {"RESIZE_NEAREST_NEIGHBOR", resize<NearestOptions, Resize::Mode::kNearest>},
      {"LOCAL_RESPONSE_NORMALIZATION", response_norm},
  };
}

}  // namespace refcnn::tflite

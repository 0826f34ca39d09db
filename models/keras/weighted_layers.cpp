// Keras's convolutions, dense layers and normalizations.
#include <algorithm>

#include <utility>
#include "graph/shapes.hpp"
#include "models/keras/call.hpp"

namespace refcnn {
namespace {

/// Keras keeps a kernel's two channel axes last, and in the opposite order to the graph's.
Weight graph_kernel(KerasCall& call, const Tensor& kernel) {
  const int64_t axes = call.layer.spatial_rank;
  Shape order = {axes + 1, axes};
  for (int64_t axis = 0; axis < axes; ++axis) order.push_back(axis);
  call.ignore(
      {"filters", "kernel_size", "use_bias", "depth_multiplier", "lora_rank", "lora_alpha"});
  return reordered_weight(call.math, kernel, order);
}

Value keras_convolve(KerasCall& call, Weight kernel, Weight bias, int64_t groups) {
  Conv op{.weight = std::move(kernel),
          .bias = std::move(bias),
          .stride = call.per_axis({"strides"}),
          .dilation = call.per_axis({"dilation_rate"}),
          .groups = groups};
  const std::string padding = call.text({"padding"}, "valid");
  if (padding == "same") {
    op.padding =
        padding_for_same_size(call.map_shape(), kernel_of(op.weight), op.stride, op.dilation);
  } else if (padding == "causal" && call.layer.spatial_rank == 1) {
    op.padding = {(kernel_of(op.weight)[0] - 1) * op.dilation[0], 0};
  } else if (padding != "valid") {
    fail("the padding '{}' is not supported", padding);
  }
  return call.apply_to_map(std::move(op), call.input());
}

Value keras_conv(KerasCall& call) {
  const Weight kernel = graph_kernel(call, call.weight("kernel").tensor);
  return keras_activation(
      call, keras_convolve(call, kernel, call.weight("bias"), call.integer({"groups"}, 1)));
}

Value convolve_each_channel(KerasCall& call, Weight bias) {
  const int64_t channels = call.map_shape()[1];
  const Tensor kernel = call.weight("kernel").tensor;
  Shape shape = kernel.shape();
  if (shape.size() < 3 || shape[shape.size() - 2] != channels) {
    fail("its kernel is {}, which does not fit {} channels", shape_text(shape), channels);
  }
  shape.back() *= std::exchange(shape[shape.size() - 2], 1);
  call.ignore({"groups"});  // Keras 2 saves it, and takes no notice of it.
  return keras_convolve(call, graph_kernel(call, kernel.reshaped(shape)), std::move(bias),
                        channels);
}

Value keras_separable_conv(KerasCall& call) {
  const Value spread = convolve_each_channel(call, {});
  call.math.name(spread.node, call.layer.name + ".depthwise", false);
  const Conv pointwise{graph_kernel(call, call.weight("pointwise_kernel").tensor),
                       call.weight("bias")};
  return keras_activation(call, call.apply_to_map(pointwise, spread));
}

Value keras_conv_transpose(KerasCall& call) {
  const Shape input = call.map_shape();
  ConvTranspose op{.weight = graph_kernel(call, call.weight("kernel").tensor),
                   .bias = call.weight("bias"),
                   .stride = call.per_axis({"strides"}),
                   .dilation = call.per_axis({"dilation_rate"})};
  if (call.integer({"groups"}, 1) != 1) fail("groups are not supported");
  const bool same = call.text({"padding"}, "valid") == "same";
  const Shape from(input.begin() + 2, input.end()), kernel = kernel_of(op.weight);
  Shape extra = call.integers({"output_padding"}), to;
  if (extra.size() == 1) extra = Shape(from.size(), extra[0]);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const int64_t stride = op.stride[axis], span = (kernel[axis] - 1) * op.dilation[axis] + 1;
    if (extra.empty()) {
      to.push_back(from[axis] * stride + (same ? 0 : std::max<int64_t>(span - stride, 0)));
      continue;
    }
    if (extra.size() != from.size() || extra[axis] < 0 || extra[axis] > stride)
      fail("its output_padding does not fit its strides");
    to.push_back((from[axis] - 1) * stride + span - (same ? span / 2 * 2 : 0) + extra[axis]);
  }
  op.padding = transposed_padding(op, from, to, same);
  return keras_activation(call, call.apply_to_map(std::move(op), call.input()));
}

Value keras_dense(KerasCall& call) {
  call.ignore({"units", "use_bias", "lora_rank", "lora_alpha"});
  const Linear op{reordered_weight(call.math, call.weight("kernel").tensor, {1, 0}),
                  call.weight("bias")};
  return keras_activation(call, call.math.apply(op, {call.math.as_real(call.input())}));
}

/// Applies an op that takes channels first to channels on the layer's "axis".
Value apply_on_channel_axis(KerasCall& call, const Op& op) {
  Algebra& math = call.math;
  const Value& x = call.input();
  const int64_t axis = resolve_axis(call.integer({"axis"}, -1), x.shape.size());
  call.ignore({"center", "scale"});
  if (axis == x.rank() - 1) return math.apply_channels_last(op, x);
  if (axis == 1) return math.apply(op, {x});
  return math.transpose(math.apply(op, {math.transpose(x, 1, axis)}), 1, axis);
}

Value keras_batch_norm(KerasCall& call) {
  call.ignore(
      {"momentum", "synchronized", "fused", "renorm", "renorm_clipping", "renorm_momentum"});
  // A frozen layer keeps to its moving statistics even then.
  const bool frozen = call.find({"trainable"}) != nullptr && !call.flag({"trainable"});
  if (call.flag({"training"}) && !frozen)
    fail("it is called with training=True, which is not supported");
  return apply_on_channel_axis(
      call, BatchNorm{call.weight("gamma"), call.weight("beta"), call.weight("moving_mean"),
                      call.weight("moving_variance"), call.real({"epsilon"}, 1e-3)});
}

Value keras_group_norm(KerasCall& call) {
  int64_t groups = call.integer({"groups"}, 32);
  if (groups == -1) groups = call.input().size(call.integer({"axis"}, -1));
  return apply_on_channel_axis(call, GroupNorm{call.weight("gamma"), call.weight("beta"), groups,
                                               call.real({"epsilon"}, 1e-3)});
}

Shape sorted_axes(KerasCall& call) {
  Shape axes = call.integers({"axis"});
  for (int64_t& axis : axes) axis = resolve_axis(axis, call.input().shape.size());
  std::sort(axes.begin(), axes.end());
  return axes;
}

/// Makes values that lie along `axes` broadcast against `x`.
Value along_axes(Algebra& math, const Value& values, const Shape& axes, const Value& x) {
  if (values.size() == 1) return math.reshape(values, {});
  Shape shape(x.rank(), 1);
  for (const int64_t axis : axes) shape[axis] = x.size(axis);
  return math.reshape(values, shape);
}

Value keras_layer_norm(KerasCall& call) {
  Algebra& math = call.math;
  const Value& x = call.input();
  const Shape axes = sorted_axes(call);
  if (axes.empty()) fail("it has no axis");
  call.ignore({"center", "scale"});
  const double eps = call.real({"epsilon"}, 1e-3);
  if (axes[0] + std::ssize(axes) == x.rank()) {
    return math.apply(LayerNorm{call.weight("gamma"), call.weight("beta"), axes[0], eps}, {x});
  }
  const Reduce mean{Reduce::kMean, axes, true};
  const Value centred = math.sub(x, math.apply(mean, {x}));
  const Value variance = math.apply(mean, {math.mul(centred, centred)});
  Value y = math.mul(centred, math.unary(Unary::kRsqrt, math.shifted(variance, eps)));
  if (call.weight("gamma")) y = math.mul(y, along_axes(math, call.learned("gamma"), axes, x));
  return call.weight("beta") ? math.add(y, along_axes(math, call.learned("beta"), axes, x)) : y;
}

Value keras_normalization(KerasCall& call) {
  Algebra& math = call.math;
  const Value x = math.as_real(call.input());
  const auto statistic = [&](const char* role) {
    return along_axes(math, call.weight(role) ? call.learned(role) : call.operand({role}),
                      sorted_axes(call), x);
  };
  constexpr double kLeastDeviation = 1e-7;  // keras.backend.epsilon()
  const Value mean = statistic("mean");
  const Value deviation =
      math.clamp(math.unary(Unary::kSqrt, statistic("variance")), Value::real(kLeastDeviation), {});
  return call.flag({"invert"}) ? math.add(math.mul(x, deviation), mean)
                               : math.div(math.sub(x, mean), deviation);
}

}  // namespace

KerasKinds keras_weighted_layers() {
  return {
      {"Conv", keras_conv},
      {"DepthwiseConv",
       [](KerasCall& call) {
         return keras_activation(call, convolve_each_channel(call, call.weight("bias")));
       }},
      {"SeparableConv", keras_separable_conv},
      {"ConvTranspose", keras_conv_transpose},
      {"Dense", keras_dense},
      {"BatchNormalization", keras_batch_norm},
      {"GroupNormalization", keras_group_norm},
      {"LayerNormalization", keras_layer_norm},
      {"Normalization", keras_normalization},
      {"PReLU",
       [](KerasCall& call) {
         call.ignore({"shared_axes"});
         return sloped_below_zero(call.math, call.input(), call.learned("alpha"));
       }},
      {"ApplicationsLayerScale",
       [](KerasCall& call) {
         call.ignore({"init_values", "projection_dim"});
         return call.math.mul(call.input(), call.learned("gamma"));
       }},
  };
}

}  // namespace refcnn

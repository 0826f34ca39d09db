// ATen's operators with weights or windows.
#include <cmath>
#include <numeric>

#include "graph/shapes.hpp"
#include "models/pt2/call.hpp"

namespace refcnn {
namespace {

Value conv_transpose(AtenCall& call) {
  return call.apply(ConvTranspose{call["weight"].weight(), call.weight("bias"),
                                  call.integers("stride"), call.integers("padding"),
                                  call.integers("dilation"), call.integers("output_padding"),
                                  call.integer("groups", 1)});
}

Value conv(AtenCall& call) {
  if (call.flag("transposed")) return conv_transpose(call);
  call.find("output_padding");
  Conv op{call["weight"].weight(),   call.weight("bias"),      call.integers("stride"), {},
          call.integers("dilation"), call.integer("groups", 1)};
  if (const std::string padding = call.text("padding", ""); padding == "same") {
    op.padding =
        padding_for_same_size(call.self().shape, kernel_of(op.weight), op.stride, op.dilation);
  } else if (padding != "valid") {
    op.padding = call.integers("padding");
  }
  return call.apply(op);
}

Value linear(AtenCall& call) {
  const Value weight = call["weight"];
  const std::optional<Value> bias = call.optional("bias");
  if (weight.is_constant() && (!bias || bias->is_constant())) {
    return call.apply(Linear{weight.weight(), call.weight("bias")});
  }
  return call.math.gemm(call.self(), call.math.transpose(weight, 0, -1), bias, 1, 1);
}

Value matmul(AtenCall& call) { return call.math.matmul(call.self(), call.operand(1)); }

Value addmm(AtenCall& call) {
  return call.math.gemm(call.operand(1), call.operand(2), call.self(), call.real("alpha", 1),
                        call.real("beta", 1));
}

/// A row that is masked throughout gives zeros.
Value safe_softmax(Algebra& math, const Value& x, int64_t axis) {
  const Value largest = math.apply(Reduce{Reduce::kMax, {axis}, true}, {x});
  const Value masked = math.compare(Compare::kEqual, largest, Value::real(-HUGE_VAL));
  return math.where(masked, Value::real(0), math.apply(Softmax{Softmax::kPlain, axis}, {x}));
}

Value attention(AtenCall& call) {
  if (call.real("dropout_p", 0) != 0 || call.flag("enable_gqa")) {
    fail("dropout and grouped queries are not supported");
  }
  Algebra& math = call.math;
  const Value query = call.self();
  const double scale = call.real("scale", 1 / std::sqrt(double(query.size(-1))));
  const Value scores = math.scaled(math.matmul(query, math.transpose(call["key"], -1, -2)), scale);
  std::optional<Value> mask = call.optional("attn_mask");
  if (call.flag("is_causal")) {
    const auto positions = [&](int64_t axis) {
      return math.range(Value::whole(0), Value::whole(scores.size(axis)), Value::whole(1));
    };
    mask =
        math.compare(Compare::kGreaterEqual, math.reshape(positions(-2), {-1, 1}), positions(-1));
  }
  if (!mask) return math.matmul(math.apply(Softmax{Softmax::kPlain, -1}, {scores}), call["value"]);
  if (!mask->is_real())
    mask = math.promoted(math.where(*mask, Value::real(0), Value::real(-HUGE_VAL)), scores.dtype);
  return math.matmul(safe_softmax(math, math.add(scores, *mask), -1), call["value"]);
}

Value einsum(AtenCall& call) {
  call.find("path");  // Only the order in which to multiply.
  return call.math.einsum(call.text("equation", ""), call.values("tensors"));
}

Value im2col(AtenCall& call) {
  Algebra& math = call.math;
  const Value input = call.self();
  const auto pair = [&](const char* name) {
    return per_spatial_axis(call.integers(name), {1, 1, 1, 1}, name);
  };
  const Shape kernel = pair("kernel_size"), stride = pair("stride"), dilation = pair("dilation"),
              padding = call.integers("padding");
  Value x = input.rank() == 3 ? math.reshape(input, Algebra::unsqueezed(input.shape, {0})) : input;
  if (padding.size() != 2) fail("its padding is not two amounts");
  if (padding != Shape{0, 0}) x = math.apply(Pad{padding, padding}, {x});
  for (const int64_t i : {1, 0}) {
    x = math.gather(x, 2 + i,
                    window_positions(math, x.size(2 + i), kernel[i], stride[i], dilation[i]));
  }
  x = math.permute(x, {0, 1, 3, 5, 2, 4});
  const int64_t windows = x.size(4) * x.size(5);
  return math.reshape(x, input.rank() == 3 ? Shape{-1, windows} : Shape{0, -1, windows});
}

/// All axes but one.
Shape axes_around(int64_t axis, const Value& x) {
  Shape axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + resolve_axis(axis, axes.size()));
  return axes;
}

Value instance_norm(AtenCall& call) {
  call.find("running_mean");
  call.find("running_var");
  return call.apply(GroupNorm{call.weight("weight"), call.weight("bias"), call.self().size(1),
                              call.real("eps", 1e-5)});
}

/// Without running statistics, as weight standardisation uses it.
Value normalise_by_batch(AtenCall& call) {
  Algebra& math = call.math;
  const Value x = call.self();
  if (call.node.function.find("instance_norm") != std::string::npos && x.size(0) == 1) {
    return instance_norm(call);
  }
  const Reduce mean{Reduce::kMean, axes_around(1, x), true};
  const Value centred = math.sub(x, math.apply(mean, {x}));
  const Value variance = math.apply(mean, {math.mul(centred, centred)});
  Value scale = math.unary(Unary::kRsqrt, math.shifted(variance, call.real("eps", 1e-5)));
  if (call.has("weight")) scale = math.mul(scale, math.reshape(call["weight"], scale.shape));
  const Value result = math.mul(centred, scale);
  return call.has("bias") ? math.add(result, math.reshape(call["bias"], scale.shape)) : result;
}

/// Training mode has been refused before any operator runs.
Value batch_norm(AtenCall& call) {
  call.find("training");
  if (!call.has("running_mean")) return normalise_by_batch(call);
  return call.apply(BatchNorm{call.weight("weight"), call.weight("bias"),
                              call.weight("running_mean"), call.weight("running_var"),
                              call.real("eps", 1e-5)});
}

Value group_norm(AtenCall& call) {
  for (const char* size : {"N", "C", "HxW"}) call.find(size);
  const int64_t groups = call.integer(call.has("group") ? "group" : "num_groups");
  return call.apply(
      GroupNorm{call.weight("weight"), call.weight("bias"), groups, call.real("eps", 1e-5)});
}

Value layer_norm(AtenCall& call) {
  const int64_t axes = std::ssize(call.integers("normalized_shape"));
  return call.apply(
      LayerNorm{call.weight("weight"), call.weight("bias"), -axes, call.real("eps", 1e-5)});
}

Value rms_norm(AtenCall& call) {
  Algebra& math = call.math;
  Shape axes(call.integers("normalized_shape").size());
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  const Value x = call.self(),
              mean = math.apply(Reduce{Reduce::kMean, axes, true}, {math.mul(x, x)});
  const double eps = call.real("eps", x.dtype == DType::kFloat64 ? 0x1p-52 : 0x1p-23);
  const Value result = math.mul(x, math.unary(Unary::kRsqrt, math.shifted(mean, eps)));
  return call.has("weight") ? math.mul(result, call["weight"]) : result;
}

Value weight_norm(AtenCall& call) {
  const Value v = call.self();
  const int64_t axis = call.integer("dim", 0);
  // A dim of -1 means the whole tensor here.
  const Value length = axis == -1     ? call.apply(Reduce{Reduce::kL2})
                       : v.rank() > 1 ? call.apply(Reduce{Reduce::kL2, axes_around(axis, v), true})
                                      : call.math.unary(Unary::kAbs, v);
  return call.math.mul(v, call.math.div(call["g"], length));
}

/// The number of spatial axes in a name such as max_pool2d.
int64_t spatial_axes(const AtenCall& call) {
  return call.node.op[call.node.op.find_first_of("123")] - '0';
}

/// PyTorch's pools also take a tensor without its batch axis.
Value pooled(AtenCall& call, const Op& op) {
  const Value x = call.self();
  const bool picks = call.node.op.find("max") != std::string::npos;
  const auto pool = [&](const Value& maps) {
    return picks ? call.math.picking(op, maps) : call.math.apply(op, {maps});
  };
  if (x.rank() != spatial_axes(call) + 1) return pool(x);
  const Value y = pool(call.math.reshape(x, Algebra::unsqueezed(x.shape, {1})));
  return call.math.reshape(y, Algebra::squeezed(y.shape, Shape{1}));
}

template <Pool::Kind kKind>
Value pool(AtenCall& call) {
  Pool op{kKind,
          call.integers("kernel_size"),
          call.integers("stride"),
          call.integers("padding"),
          call.integers("dilation"),
          call.flag("ceil_mode"),
          call.flag("count_include_pad", true)};
  if (!call.has("divisor_override")) return pooled(call, op);
  if (op.ceil_mode) fail("divisor_override is not supported together with ceil_mode");
  op.count_include_pad = true;
  if (op.kernel_size.size() == 1)
    op.kernel_size.assign(spatial_axes(call), Shape(op.kernel_size)[0]);
  const auto window = double(element_count(op.kernel_size));
  return call.math.scaled(pooled(call, op), window / call.real("divisor_override", 1));
}

template <AdaptivePool::Kind kKind>
Value adaptive_pool(AtenCall& call) {
  return pooled(call, AdaptivePool{kKind, call.integers("output_size")});
}

Value upsample(AtenCall& call) {
  const auto named = [&](const char* part) { return call.node.op.find(part) != std::string::npos; };
  const char* mode = named("exact")     ? "nearest-exact"
                     : named("nearest") ? "nearest"
                     : named("cubic")   ? "bicubic"
                                        : "linear";
  Resize op = torch_resize(mode, call.flag("align_corners"), named("_aa"));
  for (const char* name : {"scale_factors", "scales", "scales_d", "scales_h", "scales_w"}) {
    for (const Value& scale : call.values(name)) op.scale_factor.push_back(scale.number());
  }
  const Shape size = call.integers("output_size");
  if (op.scale_factor.empty()) op.size = size;
  follow_torch_shortcuts(op, call.self().shape);
  return op.mode == Resize::Mode::kNearest ? call.math.picking(op, call.self()) : call.apply(op);
}

Value pad(AtenCall& call) {
  const std::string& name = call.node.op;
  const std::string mode = name == "pad" ? call.text("mode", "constant") : name;
  Pad op{.value =
             call.has("value") ? call.math.element_of(call.self(), call["value"]).number() : 0};
  if (mode.starts_with("reflect")) {
    op.mode = PadMode::kReflect;
  } else if (mode.starts_with("replica")) {
    op.mode = PadMode::kReplicate;
  } else if (mode == "circular") {
    op.mode = PadMode::kCircular;
  } else if (!mode.starts_with("constant")) {
    fail("the mode '{}' is not supported", mode);
  }
  // In pairs, from the last axis backwards.
  const Shape amounts = call.integers(call.has("pad") ? "pad" : "padding");
  if (amounts.size() % 2 != 0) fail("it has an odd number of amounts");
  for (size_t end = amounts.size(); end > 0; end -= 2) {
    op.before.push_back(amounts[end - 2]);
    op.after.push_back(amounts[end - 1]);
  }
  const bool crops =
      std::any_of(amounts.begin(), amounts.end(), [](int64_t amount) { return amount < 0; });
  if (!crops || op.mode == PadMode::kConstant || op.mode == PadMode::kCircular)
    return call.apply(op);
  // These modes copy from the whole input, with the part that is cropped.
  Pad crop{op.before, op.after};
  for (Shape* side : {&crop.before, &crop.after}) {
    for (int64_t& amount : *side) amount = std::min<int64_t>(amount, 0);
  }
  for (Shape* side : {&op.before, &op.after}) {
    for (int64_t& amount : *side) amount = std::max<int64_t>(amount, 0);
  }
  return call.math.apply(crop, {call.apply(op)});
}

template <auto shuffle, auto... order>
Value shuffled(AtenCall& call) {
  const Value x = call.self();
  return call.math.shuffle(x, shuffle(x.shape, call.operand(1).integer(), order...));
}

}  // namespace

AtenOperators aten_layer_operators() {
  AtenOperators table = {
      {"_batch_norm_no_update", batch_norm},
      {"_native_batch_norm_legit", batch_norm},
      {"_native_batch_norm_legit_no_training", batch_norm},
      {"_safe_softmax",
       [](AtenCall& call) { return safe_softmax(call.math, call.self(), call.integer("dim")); }},
      {"_upsample_bicubic2d_aa", upsample},
      {"_upsample_bilinear2d_aa", upsample},
      {"_weight_norm", weight_norm},
      {"addmm", addmm},
      {"baddbmm", addmm},
      {"batch_norm", batch_norm},
      {"bmm", matmul},
      {"channel_shuffle", shuffled<channel_shuffle>},
      {"constant_pad_nd", pad},
      {"convolution", conv},
      {"dot", matmul},
      {"einsum", einsum},
      {"group_norm", group_norm},
      {"im2col", im2col},
      {"instance_norm",
       [](AtenCall& call) {
         return call.flag("use_input_stats") ? instance_norm(call) : batch_norm(call);
       }},
      {"layer_norm", layer_norm},
      {"linear", linear},
      {"matmul", matmul},
      {"mm", matmul},
      {"mv", matmul},
      {"native_batch_norm", batch_norm},
      {"native_group_norm", group_norm},
      {"native_layer_norm", layer_norm},
      {"pad", pad},
      {"pixel_shuffle", shuffled<pixel_shuffle, BlockOrder::kOffsetsLast>},
      {"pixel_unshuffle", shuffled<pixel_unshuffle, BlockOrder::kOffsetsLast>},
      {"prelu", [](AtenCall& call) { return call.apply(PRelu{call["weight"].weight()}); }},
      {"rms_norm", rms_norm},
      {"scaled_dot_product_attention", attention},
      {"upsample_bicubic2d", upsample},
      {"upsample_bilinear2d", upsample},
      {"upsample_linear1d", upsample},
      {"upsample_trilinear3d", upsample},
      {"vdot", matmul},
  };
  for (const std::string axes : {"1d", "2d", "3d"}) {
    table["_upsample_nearest_exact" + axes] = table["upsample_nearest" + axes] = upsample;
    table["adaptive_avg_pool" + axes] = adaptive_pool<AdaptivePool::kAverage>;
    table["adaptive_max_pool" + axes] = adaptive_pool<AdaptivePool::kMax>;
    table["avg_pool" + axes] = pool<Pool::kAverage>;
    table["conv" + axes] = conv;
    table["conv_transpose" + axes] = conv_transpose;
    table["max_pool" + axes] = table["max_pool" + axes + "_with_indices"] = pool<Pool::kMax>;
    table["reflection_pad" + axes] = table["replication_pad" + axes] = pad;
  }
  table["_adaptive_avg_pool2d"] = table["_adaptive_avg_pool3d"] =
      adaptive_pool<AdaptivePool::kAverage>;
  return table;
}

}  // namespace refcnn

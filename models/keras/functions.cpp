// What a model applies to tensors between its layers: `a + b`, keras.ops and TensorFlow's
// functions. One entry serves both libraries where they differ only in the names of the arguments.
#include <algorithm>
#include <numeric>

#include "core/dtype.hpp"
#include "models/keras/call.hpp"

namespace refcnn {
namespace {

std::pair<Value, Value> two_operands(KerasCall& call) {
  // TensorFlow 2.0 to 2.3 saved a graph's node, with its constant inputs by their positions.
  if (const JsonValue* constants = call.layer.find("constants");
      constants != nullptr && !constants->object().empty()) {
    const JsonValue::Member& given = constants->object()[0];
    const Value constant = keras_constant(given.value);
    return given.key == "0" ? std::pair(constant, call.input()) : std::pair(call.input(), constant);
  }
  if (call.inputs.size() == 2 && call.layer.class_name == "TensorFlowOpLayer")
    return {call.inputs[0], call.inputs[1]};
  return {call.input(), call.operand({"y", "x2", "1"})};
}

template <Binary::Kind kKind>
Value keras_binary(KerasCall& call) {
  const auto [a, b] = two_operands(call);
  if (kKind == Binary::kPow) return call.math.power(a, b);
  return kKind == Binary::kDiv ? call.math.div(a, b) : call.math.binary(kKind, a, b);
}

template <Reduce::Kind kKind>
Value keras_reduce(KerasCall& call) {
  const Shape axes = call.integers({"axis"});
  if (axes.empty() && call.find({"axis"}) != nullptr) return call.input();
  return call.math.apply(Reduce{kKind, axes, call.flag({"keepdims"})}, {call.input()});
}

Value keras_transpose(KerasCall& call) {
  Shape order = call.integers({"perm", "axes"});
  if (order.empty()) {
    order.resize(call.input().rank());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  return call.math.permute(call.input(), order);
}

Value keras_squeeze(KerasCall& call) {
  const Shape axes = call.integers({"axis"});
  return call.math.reshape(
      call.input(),
      Algebra::squeezed(call.input().shape, axes.empty() ? std::nullopt : std::optional(axes)));
}

Value keras_pad(KerasCall& call) {
  Pad op = pad_by_pairs(call.integers({"paddings", "pad_width"}), call.input().rank());
  op.value = call.real({"constant_values", "1"}, 0);
  const std::string mode = call.text({"mode"}, "constant");
  if (mode == "symmetric" || mode == "SYMMETRIC")
    return padded_symmetrically(call.math, call.input(), op);
  if (mode == "reflect" || mode == "REFLECT") {
    op.mode = PadMode::kReflect;
  } else if (mode != "constant" && mode != "CONSTANT") {
    fail("the mode '{}' is not supported", mode);
  }
  return call.math.apply(op, {call.input()});
}

Value keras_clip(KerasCall& call) {
  return call.math.clamp(call.input(), call.operand({"clip_value_min", "x_min"}),
                         call.operand({"clip_value_max", "x_max"}));
}

Value keras_split(KerasCall& call) {
  const Value& x = call.input();
  const int64_t axis = call.integer({"axis"}, 0);
  const KerasCall::Names setting = {"num_or_size_splits", "indices_or_sections"};
  Shape sizes = call.integers(setting);
  const bool is_list = call.at(setting).is_list();
  if (is_list && !call.is_keras_2) {  // NumPy's way: the places of the cuts.
    if (!std::is_sorted(sizes.begin(), sizes.end()) || (!sizes.empty() && sizes[0] < 0))
      fail("its cuts must be positive and in order");
    std::adjacent_difference(sizes.begin(), sizes.end(), sizes.begin());
    sizes.push_back(-1);
  }
  const std::vector<Value> parts = is_list
                                       ? split_by_sizes(call.math, x, axis, sizes)
                                       : split_evenly(call.math, x, axis, call.integer(setting, 1));
  if (parts.empty()) fail("it has no parts");
  call.more_outputs.assign(parts.begin() + 1, parts.end());
  return parts[0];
}

Subscript keras_subscript(const JsonValue& item) {
  if (item.is_null()) return {Subscript::kNewAxis};
  if (item.is_number()) return {Subscript::kIndex, item.integer()};
  const std::string_view type = keras_class_of(item);
  if (type == "__ellipsis__") return {Subscript::kEllipsis};
  if (!item.is_object() || (!type.empty() && type != "__slice__"))
    fail("only numbers and ranges are supported as subscripts");
  const JsonValue& bounds = type.empty() ? item : item.at("config");
  const auto bound = [&](const char* key) {
    return bounds.find(key) != nullptr ? std::optional(bounds.at(key).integer()) : std::nullopt;
  };
  return {Subscript::kRange, bound("start"), bound("stop"), bound("step").value_or(1)};
}

Value keras_get_item(KerasCall& call) {
  const JsonValue& key = call.at({"slice_spec", "key", "1"});
  if (!key.is_list()) return subscripted(call.math, call.input(), {keras_subscript(key)});
  std::vector<Subscript> items;
  for (const JsonValue& item : key.list()) items.push_back(keras_subscript(item));
  return subscripted(call.math, call.input(), items);
}

Value keras_cast(KerasCall& call) {
  const std::string& name = call.at({"dtype"}).text();
  const std::optional<DType> dtype = dtype_from_name(name);
  if (!dtype) fail("the type '{}' is not supported", name);
  return call.math.cast(call.input(), *dtype);
}

Value keras_image_resize(KerasCall& call) {
  const std::string method = call.text({"method", "interpolation"}, "bilinear");
  if (method != "nearest" && method != "bilinear") fail("the method '{}' is not supported", method);
  if (call.input().rank() != 4)
    fail("its input is {}, but must have 4 axes", shape_text(call.input().shape));
  // The function of TensorFlow 1 has the same name, and other pixel centres.
  const JsonValue* function = call.layer.find("function");
  if (function != nullptr && function->text().starts_with("compat.v1"))
    fail("compat.v1's resize is not supported");
  call.ignore({"fill_mode", "fill_value"});
  const auto mode = method == "nearest" ? Resize::Mode::kNearest : Resize::Mode::kLinear;
  return call.apply_to_map(tensorflow_resize(mode, call.integers({"size"}), false, true),
                           call.math.as_real(call.input()));
}

template <Value (*kRearrange)(Algebra&, const Value&, int64_t)>
Value keras_blocks(KerasCall& call) {
  const std::string format = call.text({"data_format"}, "NHWC");
  if (format != "NHWC" && format != "channels_last")
    fail("the data format '{}' is not supported", format);
  return kRearrange(call.math, call.input(), call.integer({"block_size"}, 0));
}

}  // namespace

KerasKinds keras_functions() {
  KerasKinds kinds;
  const auto add = [&](std::initializer_list<const char*> names, Value (*import)(KerasCall&)) {
    for (const char* name : names) kinds[name] = import;
  };
  add({"add", "add_v2"}, keras_binary<Binary::kAdd>);
  add({"subtract", "sub"}, keras_binary<Binary::kSub>);
  add({"multiply", "mul"}, keras_binary<Binary::kMul>);
  add({"divide", "true_divide", "truediv", "real_div"}, keras_binary<Binary::kDiv>);
  add({"maximum"}, keras_binary<Binary::kMax>);
  add({"minimum"}, keras_binary<Binary::kMin>);
  add({"power", "pow"}, keras_binary<Binary::kPow>);
  add({"mean", "reduce_mean"}, keras_reduce<Reduce::kMean>);
  add({"sum", "reduce_sum"}, keras_reduce<Reduce::kSum>);
  add({"max", "amax", "reduce_max"}, keras_reduce<Reduce::kMax>);
  add({"min", "amin", "reduce_min"}, keras_reduce<Reduce::kMin>);
  add({"clip", "clip_by_value"}, keras_clip);
  add({"cast"}, keras_cast);
  add({"identity", "stop_gradient"}, [](KerasCall& call) { return call.input(); });
  add({"concatenate", "concat"},
      [](KerasCall& call) { return call.math.concat(call.inputs, call.integer({"axis"}, 0)); });
  add({"stack"},
      [](KerasCall& call) { return stacked(call.math, call.inputs, call.integer({"axis"}, 0)); });
  add({"reshape"}, [](KerasCall& call) {
    call.at({"shape", "newshape"});
    return call.math.reshape(call.input(), call.integers({"shape", "newshape"}));
  });
  add({"expand_dims"}, [](KerasCall& call) {
    return call.math.reshape(call.input(),
                             Algebra::unsqueezed(call.input().shape, call.integers({"axis"})));
  });
  add({"squeeze"}, keras_squeeze);
  add({"transpose"}, keras_transpose);
  add({"pad"}, keras_pad);
  add({"split"}, keras_split);
  add({"getitem", "get_item"}, keras_get_item);
  add({"resize", "image.resize"}, keras_image_resize);
  add({"depth_to_space"}, keras_blocks<depth_to_space>);
  add({"space_to_depth"}, keras_blocks<space_to_depth>);
  return kinds;
}

}  // namespace refcnn

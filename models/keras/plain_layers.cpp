// Keras's layers that have no weights: pooling, resizing, reshaping and merging.
#include <algorithm>
#include <numeric>

#include "models/keras/call.hpp"

namespace refcnn {
namespace {

template <Pool::Kind kKind>
Value keras_pool(KerasCall& call) {
  Pool op{.kind = kKind, .kernel_size = call.per_axis({"pool_size"}), .count_include_pad = false};
  op.stride = call.find({"strides"}) != nullptr ? call.per_axis({"strides"}) : op.kernel_size;
  const std::string padding = call.text({"padding"}, "valid");
  if (padding != "same" && padding != "valid") fail("the padding '{}' is not supported", padding);
  if (padding == "same")
    op.padding = padding_for_same_size(call.map_shape(), op.kernel_size, op.stride, {});
  return call.apply_to_map(op, call.input());
}

Shape spatial_axes_of(KerasCall& call) {
  Shape axes(call.map_shape().size() - 2);
  std::iota(axes.begin(), axes.end(), call.channels_first() ? 2 : 1);
  return axes;
}

template <Reduce::Kind kKind>
Value keras_global_pool(KerasCall& call) {
  return call.math.apply(Reduce{kKind, spatial_axes_of(call), call.flag({"keepdims"})},
                         {call.input()});
}

Resize::Mode keras_interpolation(KerasCall& call, std::string_view fallback) {
  const std::string name = call.text({"interpolation"}, fallback);
  if (name != "nearest" && name != "bilinear")
    fail("the interpolation '{}' is not supported", name);
  return name == "nearest" ? Resize::Mode::kNearest : Resize::Mode::kLinear;
}

Value keras_upsampling(KerasCall& call) {
  const Shape input = call.map_shape();
  Shape size = call.per_axis({"size"});
  for (size_t axis = 0; axis < size.size(); ++axis) size[axis] *= input[axis + 2];
  return call.apply_to_map(
      tensorflow_resize(keras_interpolation(call, "nearest"), size, false, true), call.input());
}

Value keras_resizing(KerasCall& call) {
  call.ignore({"fill_mode", "fill_value"});  // These serve pad_to_aspect_ratio, which is refused.
  if (call.input().rank() != 4)
    fail("its input is {}, but must have 4 axes", shape_text(call.input().shape));
  const Shape size = {call.integer({"height"}, 0), call.integer({"width"}, 0)};
  return call.apply_to_map(
      tensorflow_resize(keras_interpolation(call, "bilinear"), size, false, true),
      call.math.as_real(call.input()));
}

Value keras_center_crop(KerasCall& call) {
  Value x = call.math.as_real(call.input());
  int64_t axis = call.channels_first() ? -2 : -3;
  for (const int64_t size : {call.integer({"height"}, 0), call.integer({"width"}, 0)}) {
    if (size < 1 || size > x.size(axis))
      fail("a crop of {} from {} is not supported", size, x.size(axis));
    const int64_t start = (x.size(axis) - size) / 2;
    x = call.math.slice(x, axis++, start, start + size);
  }
  return x;
}

/// The setting is one amount for all borders, one for each spatial axis, or a pair for each.
Pad border_amounts(KerasCall& call, std::string_view setting) {
  const Shape axes = spatial_axes_of(call), given = call.integers({setting});
  const size_t borders = 2 * axes.size();
  if (given.size() != 1 && given.size() != axes.size() && given.size() != borders) {
    fail("its {} has {} values for {} axes", setting, given.size(), axes.size());
  }
  Shape amounts(borders + 4);
  for (size_t i = 0; i < borders; ++i) amounts[2 * axes[0] + i] = given[i * given.size() / borders];
  return pad_by_pairs(amounts, call.input().rank());
}

Value keras_cropping(KerasCall& call) {
  Pad op = border_amounts(call, "cropping");
  for (Shape* amounts : {&op.before, &op.after}) {
    for (int64_t& amount : *amounts) amount = -amount;
  }
  return call.math.apply(op, {call.input()});
}

/// Keras flattens channels last, whatever the data format.
Value keras_flatten(KerasCall& call) {
  Value x = call.input();
  if (call.channels_first() && x.rank() > 2) {
    Shape order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    x = call.math.permute(x, order);
  }
  return x.rank() > 1 ? call.math.apply(Reshape{Reshape::kFlatten}, {x})
                      : call.math.reshape(x, {0, 1});
}

/// A setting that leaves the batch axis out, with a 0 for that axis.
Shape after_batch_axis(KerasCall& call, std::string_view setting) {
  Shape values = call.integers({setting});
  values.insert(values.begin(), 0);
  return values;
}

Value keras_repeat_vector(KerasCall& call) {
  const Value row = call.math.reshape(call.input(), {0, 1, call.input().size(1)});
  return call.math.apply(Repeat{{1, call.integer({"n"}, 1), 1}}, {row});
}

/// An input with fewer axes gains them after its batch axis.
template <Binary::Kind kKind>
Value keras_merge(KerasCall& call) {
  if (call.inputs.empty()) fail("it has no inputs");
  int64_t rank = 0;
  for (const Value& input : call.inputs) rank = std::max(rank, input.rank());
  std::optional<Value> result;
  for (Value input : call.inputs) {
    if (input.rank() > 0 && input.rank() < rank && !input.is_constant()) {
      Shape shape = input.shape;
      shape.insert(shape.begin() + 1, rank - input.rank(), 1);
      input = call.math.reshape(input, shape);
    }
    result = result ? call.math.binary(kKind, *result, input) : input;
  }
  return *result;
}

Value keras_rescaling(KerasCall& call) {
  Algebra& math = call.math;
  Value x = math.as_real(call.input());
  const Value scale = call.operand({"scale"}), offset = call.operand({"offset"});
  x = scale.rank() == 0 ? math.scaled(x, scale.number()) : math.mul(x, scale);
  return offset.rank() == 0 ? math.shifted(x, offset.number()) : math.add(x, offset);
}

Value keras_unit_norm(KerasCall& call) {
  Algebra& math = call.math;
  const Value length =
      math.apply(Reduce{Reduce::kL2, call.integers({"axis"}), true}, {call.input()});
  return math.div(call.input(),
                  math.clamp(length, Value::real(call.is_keras_2 ? 1e-6 : 1e-12), {}));
}

/// A layer that acts only while the model is trained.
Value keras_training_aid(KerasCall& call) {
  if (call.flag({"training"}))
    fail("it is called with training=True, which makes the model random");
  call.ignore_all();
  return call.input();
}

Value keras_augmentation(KerasCall& call) { return call.math.as_real(keras_training_aid(call)); }

}  // namespace

KerasKinds keras_plain_layers() {
  KerasKinds kinds = {
      {"MaxPooling", keras_pool<Pool::kMax>},
      {"AveragePooling", keras_pool<Pool::kAverage>},
      {"GlobalMaxPooling", keras_global_pool<Reduce::kMax>},
      {"GlobalAveragePooling", keras_global_pool<Reduce::kMean>},
      {"UpSampling", keras_upsampling},
      {"Resizing", keras_resizing},
      {"CenterCrop", keras_center_crop},
      {"ZeroPadding",
       [](KerasCall& call) {
         return call.math.apply(border_amounts(call, "padding"), {call.input()});
       }},
      {"Cropping", keras_cropping},
      {"Flatten", keras_flatten},
      {"Reshape",
       [](KerasCall& call) {
         return call.math.reshape(call.input(), after_batch_axis(call, "target_shape"));
       }},
      {"Permute",
       [](KerasCall& call) {
         return call.math.permute(call.input(), after_batch_axis(call, "dims"));
       }},
      {"RepeatVector", keras_repeat_vector},
      {"Add", keras_merge<Binary::kAdd>},
      {"Subtract", keras_merge<Binary::kSub>},
      {"Multiply", keras_merge<Binary::kMul>},
      {"Maximum", keras_merge<Binary::kMax>},
      {"Minimum", keras_merge<Binary::kMin>},
      {"Average",
       [](KerasCall& call) {
         return call.math.div(keras_merge<Binary::kAdd>(call),
                              Value::whole(std::ssize(call.inputs)));
       }},
      {"Concatenate",
       [](KerasCall& call) { return call.math.concat(call.inputs, call.integer({"axis"}, -1)); }},
      {"Rescaling", keras_rescaling},
      {"UnitNormalization", keras_unit_norm},
      {"ApplicationsCustomScaleLayer",
       [](KerasCall& call) {
         if (call.inputs.size() != 2) fail("it takes two inputs, but has {}", call.inputs.size());
         return call.math.add(call.inputs[0],
                              call.math.mul(call.inputs[1], call.operand({"scale"})));
       }},
  };
  for (const char* kind :
       {"Identity", "Layer", "Dropout", "SpatialDropout", "AlphaDropout", "GaussianDropout",
        "GaussianNoise", "ActivityRegularization", "ApplicationsStochasticDepth"}) {
    kinds[kind] = keras_training_aid;
  }
  for (const char* kind : {"RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation",
                           "RandomTranslation", "RandomZoom"}) {
    kinds[kind] = keras_augmentation;
  }
  return kinds;
}

}  // namespace refcnn

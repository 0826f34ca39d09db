// Giving a description's layers their weights.
#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "graph/shapes.hpp"
#include "models/description/description.hpp"

namespace refcnn {
namespace {

std::string name_of(const DescribedLayer& layer, const std::string& field) {
  // A constant is a tensor of its own, not a module with fields.
  if (std::holds_alternative<Constant>(layer.op) || layer.prefix.empty()) {
    return layer.prefix.empty() ? field : layer.prefix;
  }
  return layer.prefix + "." + field;
}

bool is_norm(const Op& op) {
  return std::holds_alternative<BatchNorm>(op) || std::holds_alternative<GroupNorm>(op) ||
         std::holds_alternative<LayerNorm>(op);
}

/// Empty where the layer takes the weight if there is one.
std::optional<bool> is_wanted(const DescribedLayer& layer, const std::string& field) {
  if (field == "bias") return layer.stated.bias;
  if (field == "weight_zero_point") return std::nullopt;
  return field == "weight" && is_norm(layer.op) ? layer.stated.affine : true;
}

/// The shape that the layer's statements give its main weight, with 0 for what they leave open.
Shape stated_shape(const DescribedLayer& layer, int64_t rank) {
  const StatedWeights& stated = layer.stated;
  const auto with_kernel = [&](Shape shape) {
    const Shape kernel(std::max<int64_t>(rank - 2, 1),
                       stated.window.empty() ? 0 : stated.window[0]);
    const Shape& window = stated.window.size() > 1 ? stated.window : kernel;
    shape.insert(shape.end(), window.begin(), window.end());
    return shape;
  };
  const auto per_group = [](int64_t channels, int64_t groups) {
    if (groups < 1 || channels % groups != 0) {
      fail("{} channels do not divide into {} groups", channels, groups);
    }
    return channels / groups;
  };
  if (const auto* conv = std::get_if<Conv>(&layer.op)) {
    return with_kernel({stated.outputs, per_group(stated.inputs, conv->groups)});
  }
  if (const auto* conv = std::get_if<ConvTranspose>(&layer.op)) {
    return with_kernel({stated.inputs, per_group(stated.outputs, conv->groups)});
  }
  if (std::holds_alternative<Linear>(layer.op)) return {stated.outputs, stated.inputs};
  if (!stated.window.empty()) return stated.window;
  return stated.outputs != 0 ? Shape{stated.outputs} : Shape(rank, 0);
}

void require_stated_shape(const DescribedLayer& layer, const Weight& weight) {
  const Shape& found = weight.tensor.shape();
  const Shape stated = stated_shape(layer, weight.tensor.rank());
  bool fits = found.size() == stated.size();
  std::string text;
  for (size_t axis = 0; axis < stated.size(); ++axis) {
    fits = fits && (stated[axis] == 0 || stated[axis] == found[axis]);
    text += (axis > 0 ? "x" : "") + (stated[axis] == 0 ? "?" : std::to_string(stated[axis]));
  }
  if (!fits) fail("the weight '{}' is {}, expected {}", weight.key, shape_text(found), text);
}

/// Torch7's SpatialConvolutionMM stores each filter as one row.
void unflatten_filters(const DescribedLayer& layer, Weight& weight) {
  const Shape found = weight.tensor.shape();
  if (!std::holds_alternative<Conv>(layer.op) || found.size() != 2) return;
  Shape kernel = layer.stated.window;
  if (kernel.empty()) {
    fail("the weight '{}' is {}: if each row is a filter, state kernel_size", weight.key,
         shape_text(found));
  }
  if (kernel.size() == 1) kernel.push_back(kernel[0]);
  const int64_t taps = element_count(kernel);
  if (kernel.size() != 2 || taps == 0 || found[1] % taps != 0) return;
  weight.tensor = weight.tensor.reshaped({found[0], found[1] / taps, kernel[0], kernel[1]});
}

void bind_layer(DescribedLayer& layer, WeightSet& weights) {
  for_each_weight(layer.op, [&](const std::string& field, Weight& weight) {
    if (weight) return;
    if (!layer.keys.empty()) {
      if (!layer.keys[field].empty()) weight = weights.take_key(layer.keys[field]);
    } else {
      const std::string name = name_of(layer, field);
      if (is_wanted(layer, field).value_or(weights.find(name) != nullptr)) {
        weight = weights.take(name);
      }
    }
    if (!weight || field == "bias" || field.starts_with("weight_")) return;
    unflatten_filters(layer, weight);
    require_stated_shape(layer, weight);
  });
}

/// The shape of one weight of a layer whose sizes must all follow from the description.
Shape shape_to_cut(DescribedLayer layer, const std::string& field, const Shape& input) {
  StatedWeights& stated = layer.stated;
  const bool linear = std::holds_alternative<Linear>(layer.op);
  if (std::holds_alternative<Constant>(layer.op)) fail("a constant needs its 'value' written out");
  if (std::holds_alternative<PRelu>(layer.op)) return {stated.outputs != 0 ? stated.outputs : 1};
  if (const auto* norm = std::get_if<LayerNorm>(&layer.op)) {
    if (!stated.window.empty()) return stated.window;
    return {input.begin() + resolve_axis(norm->dim, input.size()), input.end()};
  }
  const int64_t channels = input[resolve_axis(linear ? -1 : 1, input.size())];
  if (is_norm(layer.op)) return {channels};
  if (stated.outputs == 0 || (!linear && stated.window.empty())) {
    fail("to cut a raw file up, state {}, or give {}",
         linear ? "out_features" : "out_channels and kernel_size", option::kLayout);
  }
  if (stated.inputs == 0) stated.inputs = channels;
  return field == "bias" ? Shape{stated.outputs} : stated_shape(layer, std::ssize(input));
}

}  // namespace

void for_each_weight(Op& op, const std::function<void(const std::string&, Weight&)>& action) {
  const auto visit = [&]<class T>(const char* name, T& field) {
    if constexpr (std::is_same_v<T, Weight>) action(name, field);
  };
  std::visit([&](auto& typed) { typed.fields(typed, visit); }, op);
}

std::vector<std::string> weight_names(const Description& description) {
  std::vector<std::string> names;
  for (const DescribedLayer& layer : description.layers) {
    if (!layer.keys.empty()) continue;
    Op op = layer.op;
    for_each_weight(op, [&](const std::string& field, Weight& weight) {
      if (!weight) names.push_back(name_of(layer, field));
    });
  }
  return names;
}

void bind_weights(Description& description, WeightSet& weights) {
  for (DescribedLayer& layer : description.layers) {
    within("layer '" + layer.name + "'", [&] { bind_layer(layer, weights); });
  }
  for (size_t i = 0; i < description.mean_keys.size(); ++i) {
    const std::string& key = description.mean_keys[i];
    if (!key.empty()) description.inputs[i].image.mean_image = weights.take_key(key).tensor;
  }
  if (!description.allow_unused_weights) weights.require_all_taken();
}

Checkpoint cut_weights(const Description& description, const Tensor& numbers,
                       const Limits& limits) {
  GraphBuilder builder(limits);
  NodeId previous = 0;
  for (const NetworkInput& input : description.inputs) {
    if (std::count(input.shape.begin(), input.shape.end(), -1) > 0) {
      fail("to cut a raw file up, input '{}' needs a size on every axis", input.name);
    }
    previous = builder.add(input.name, Input{input.shape, input.element});
  }
  Checkpoint cut;
  int64_t used = 0;
  const auto next = [&](const std::string& name, const Shape& shape) {
    const int64_t count = element_count(shape);
    if (count > numbers.size() - used) {
      fail("'{}' of shape {} needs {} numbers, but only {} of the file's {} are left", name,
           shape_text(shape), count, numbers.size() - used, numbers.size());
    }
    const size_t width = dtype_size(numbers.dtype());
    const Bytes bytes{numbers.bytes().subspan(used * width, count * width),
                      std::make_shared<Tensor>(numbers)};
    used += count;
    cut.add(name, Tensor(numbers.dtype(), shape, bytes));
  };
  for (DescribedLayer layer : description.layers) {
    const std::vector<NodeId> inputs = layer_inputs(builder, layer, previous);
    const Shape input = inputs.empty() ? Shape() : builder.shape(inputs[0]);
    for_each_weight(layer.op, [&](const std::string& field, Weight& weight) {
      // PyTorch's defaults: a bias, but no weights in the one norm that leaves `affine` open.
      if (weight || !is_wanted(layer, field).value_or(!is_norm(layer.op))) return;
      const std::string name = layer.keys.empty() ? name_of(layer, field) : layer.keys[field];
      if (name.empty()) return;
      if (cut.find(name) == nullptr) {
        within("layer '" + layer.name + "'",
               [&] { next(name, shape_to_cut(layer, field, input)); });
      }
      weight = {cut.at(name), name};
    });
    previous = add_layer(builder, layer, previous);
  }
  if (used != numbers.size()) {
    fail("the layers take {} numbers, but the file holds {}: check the sizes, the biases and {}",
         used, numbers.size(), option::kRaw);
  }
  return cut;
}

}  // namespace refcnn

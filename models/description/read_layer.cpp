#include "models/description/read_layer.hpp"

#include "core/text.hpp"
#include "graph/shapes.hpp"
#include "models/compositions.hpp"

namespace refcnn {
namespace {

void read_fields(Attributes& attributes, Op& op) {
  const auto read = [&]<class T>(const char* name, T& field) {
    if constexpr (!std::is_same_v<T, Weight>) attributes.read(name, field);
  };
  std::visit([&](auto& typed) { typed.fields(typed, read); }, op);
}

void read_upsample(Attributes& attributes, DescribedLayer& layer) {
  Resize op =
      torch_resize(attributes.get<std::string>("mode", "nearest"),
                   attributes.get("align_corners", false), attributes.get("antialias", false));
  attributes.read("size", op.size);
  attributes.read("scale_factor", op.scale_factor);
  layer.op = op;
  layer.fit = [](Op& resize, const Shape& input) {
    follow_torch_shortcuts(std::get<Resize>(resize), input);
  };
}

void read_instance_norm(Attributes& attributes, DescribedLayer& layer) {
  layer.op = GroupNorm{.eps = attributes.get("eps", 1e-5)};
  attributes.read("num_features", layer.stated.outputs);
  attributes.read("affine", layer.stated.affine);
  layer.stated.bias = layer.stated.affine;
  attributes.find("momentum");
  layer.fit = [](Op& op, const Shape& input) {
    std::get<GroupNorm>(op).num_groups = input[resolve_axis(1, input.size())];
  };
}

void read_hardtanh(Attributes& attributes, DescribedLayer& layer) {
  layer.op = Unary{Unary::kClamp, attributes.get("min_val", -1.0), attributes.get("max_val", 1.0)};
  attributes.find("inplace");
}

void read_dropout(Attributes& attributes, DescribedLayer& layer) {
  layer.op = make_unary(Unary::kIdentity);
  attributes.find("p");
  attributes.find("inplace");
}

template <auto shuffle, auto... order>
void read_shuffle(Attributes& attributes, DescribedLayer& layer, const char* key) {
  layer.op = Reshape();
  layer.steps = [amount = attributes.require<int64_t>(key)](const Shape& input) {
    const Shuffle steps = shuffle(input, amount, order...);
    return std::vector<Op>(steps.begin(), steps.end());
  };
}

/// PyTorch's modules that are not ops of the graph.
const std::map<std::string, void (*)(Attributes&, DescribedLayer&)> kModules = {
    {"upsample", read_upsample},
    {"instance_norm", read_instance_norm},
    {"hardtanh", read_hardtanh},
    {"dropout", read_dropout},
    {"pixel_shuffle",
     [](Attributes& attributes, DescribedLayer& layer) {
       read_shuffle<pixel_shuffle, BlockOrder::kOffsetsLast>(attributes, layer, "upscale_factor");
     }},
    {"pixel_unshuffle",
     [](Attributes& attributes, DescribedLayer& layer) {
       read_shuffle<pixel_unshuffle, BlockOrder::kOffsetsLast>(attributes, layer,
                                                               "downscale_factor");
     }},
    {"channel_shuffle",
     [](Attributes& attributes, DescribedLayer& layer) {
       read_shuffle<channel_shuffle>(attributes, layer, "groups");
     }},
};

void pad_to_same_size(Op& op, const Shape& input) {
  if (auto* conv = std::get_if<Conv>(&op)) {
    conv->padding =
        padding_for_same_size(input, kernel_of(conv->weight), conv->stride, conv->dilation);
  } else {
    auto& pool = std::get<Pool>(op);
    const Shape& stride = pool.stride.empty() ? pool.kernel_size : pool.stride;
    pool.padding = padding_for_same_size(input, pool.kernel_size, stride, pool.dilation);
  }
}

void read_named_padding(Attributes& attributes, DescribedLayer& layer) {
  const JsonValue* padding = attributes.find("padding");
  if (padding == nullptr || !padding->is_text()) return;
  if (Attributes::choose(attributes.take("padding")->text(), {"same", "valid"}) == 0) {
    layer.fit = pad_to_same_size;
  }
}

/// A size in a reshape may be {"axis": 2, "times": 3, "over": 2}: a share of one of the input's.
void read_relative_sizes(Attributes& attributes, DescribedLayer& layer) {
  struct Size {
    std::optional<int64_t> axis;
    int64_t times, over = 1;
  };
  const JsonValue& shape = attributes.at("shape");
  if (!shape.is_list()) return;
  std::vector<Size> sizes;
  for (const JsonValue& item : attributes.take("shape")->list()) {
    if (!item.is_object()) {
      sizes.push_back({{}, within("'shape'", [&] { return item.integer(); })});
      continue;
    }
    Attributes size(item);
    sizes.push_back({size.require<int64_t>("axis"), size.get<int64_t>("times", 1),
                     size.get<int64_t>("over", 1)});
    size.require_all_known();
  }
  layer.fit = [sizes](Op& op, const Shape& input) {
    Shape& target = std::get<Reshape>(op).shape;
    for (const Size& size : sizes) {
      if (!size.axis) {
        target.push_back(size.times);
      } else {
        const int64_t given = input[resolve_axis(*size.axis, input.size())];
        const int64_t product = element_count(Shape{given, size.times});
        if (size.over < 1 || product % size.over != 0)
          fail("a size of {} does not divide by {}", product, size.over);
        target.push_back(product / size.over);
      }
    }
  };
}

void read_norm(Attributes& attributes, StatedWeights& stated, const char* affine) {
  stated.affine = attributes.get(affine, true);
  stated.bias = *stated.affine && attributes.get("bias", true);
}

void read_layer_norm(Attributes& attributes, DescribedLayer& layer) {
  attributes.read("normalized_shape", layer.stated.window);
  read_norm(attributes, layer.stated, "elementwise_affine");
  if (attributes.find("dim") != nullptr) return;
  layer.fit = [window = layer.stated.window](Op& op, const Shape& input) {
    auto& norm = std::get<LayerNorm>(op);
    const Shape& last = window.empty() && norm.weight ? norm.weight.tensor.shape() : window;
    if (last.empty()) return;
    norm.dim = resolve_axis(-std::ssize(last), input.size());
    if (!std::equal(last.begin(), last.end(), input.begin() + norm.dim)) {
      fail("the input is {}, which does not end in {}", shape_text(input), shape_text(last));
    }
  };
}

/// The attributes of PyTorch's modules that the op's own fields lack, or spell another way.
void read_torch_attributes(Attributes& attributes, DescribedLayer& layer) {
  Op& op = layer.op;
  StatedWeights& stated = layer.stated;
  if (std::holds_alternative<Conv>(op) || std::holds_alternative<Pool>(op)) {
    read_named_padding(attributes, layer);
  }
  if (std::holds_alternative<Conv>(op) || std::holds_alternative<ConvTranspose>(op)) {
    attributes.read("in_channels", stated.inputs);
    attributes.read("out_channels", stated.outputs);
    attributes.read("kernel_size", stated.window);
    attributes.read("bias", stated.bias);
  } else if (std::holds_alternative<Linear>(op)) {
    attributes.read("in_features", stated.inputs);
    attributes.read("out_features", stated.outputs);
    attributes.read("bias", stated.bias);
  } else if (std::holds_alternative<BatchNorm>(op)) {
    attributes.read("num_features", stated.outputs);
    read_norm(attributes, stated, "affine");
    attributes.find("momentum");
  } else if (std::holds_alternative<GroupNorm>(op)) {
    attributes.read("num_channels", stated.outputs);
    read_norm(attributes, stated, "affine");
  } else if (std::holds_alternative<LayerNorm>(op)) {
    read_layer_norm(attributes, layer);
  } else if (std::holds_alternative<PRelu>(op)) {
    attributes.read("num_parameters", stated.outputs);
  } else if (auto* unary = std::get_if<Unary>(&op)) {
    attributes.find("inplace");
    if (unary->kind != Unary::kGelu) return;
    const auto approximate = attributes.get<std::string>("approximate", "none");
    if (Attributes::choose(approximate, {"none", "tanh"}) == 1) unary->kind = Unary::kGeluTanh;
  } else if (auto* constant = std::get_if<Constant>(&op)) {
    const auto values = attributes.get<std::vector<double>>("value", {});
    if (values.empty()) return;
    const Shape shape = attributes.get("shape", Shape{std::ssize(values)});
    constant->value.tensor = Tensor(shape, values);
  } else if (is_kind<Reshape>(op, Reshape::kReshape)) {
    read_relative_sizes(attributes, layer);
  }
}

void read_weight_names(Attributes& attributes, DescribedLayer& layer) {
  std::vector<std::string> fields;
  for_each_weight(layer.op, [&](const std::string& field, Weight&) { fields.push_back(field); });
  layer.prefix = layer.name;
  if (fields.empty()) return;
  const JsonValue* weights = attributes.find("weights");
  if (weights == nullptr || !weights->is_object()) return attributes.read("weights", layer.prefix);
  Attributes keys(*weights);
  for (const std::string& field : fields) layer.keys[field] = keys.get<std::string>(field, "");
  within("'weights'", [&] { keys.require_all_known(); });
}

}  // namespace

void read_layer(Attributes& attributes, DescribedLayer& layer) {
  const auto name = attributes.require<std::string>("op");
  attributes.read("inputs", layer.inputs);
  attributes.read("source_order", layer.source_order);
  const std::optional<Op> op = make_op(name);
  if (const auto module = kModules.find(name); module != kModules.end()) {
    module->second(attributes, layer);
  } else if (op && !std::holds_alternative<Input>(*op)) {
    layer.op = *op;
    read_torch_attributes(attributes, layer);
    read_fields(attributes, layer.op);
  } else {
    fail("unknown op '{}'{}", name, suggestion(name, description_op_names()));
  }
  read_weight_names(attributes, layer);
  attributes.require_all_known();
}

std::vector<std::string> description_op_names() {
  std::vector<std::string> names = op_names();
  std::erase(names, "input");
  for (const auto& module : kModules) names.push_back(module.first);
  return names;
}

}  // namespace refcnn

#include "models/architectures/layer_builder.hpp"

#include <utility>

#include "core/fail.hpp"

namespace refcnn {

bool LayerBuilder::has(const Path& module) const {
  return weights_.find(module.text + ".weight") != nullptr;
}

int64_t LayerBuilder::size(const Path& module, size_t axis) const {
  const Tensor* weight = weights_.find(module.text + ".weight");
  if (weight == nullptr) fail("the weight '{}.weight' is missing", module.text);
  if (axis >= weight->shape().size() || weight->size() == 0) {
    fail("the weight '{}.weight' is {}, expected {} axes or more", module.text,
         shape_text(weight->shape()), axis + 1);
  }
  return weight->shape()[axis];
}

DescribedLayer& LayerBuilder::layer(const Path& name, Op op) {
  const int call = calls_[name.text]++;
  DescribedLayer& added = layers.emplace_back();
  added.name = call == 0 ? name.text : fmt::format("{}@{}", name.text, call);
  added.op = std::move(op);
  added.inputs = {std::exchange(last_, added.name)};
  added.prefix = name.text;
  return added;
}

void LayerBuilder::conv(const Path& name, ConvForm form) {
  const int64_t kernel = form.kernel != 0 ? form.kernel : size(name, 2);
  const int64_t padding = form.padding < 0 ? kernel / 2 : form.padding;
  DescribedLayer& added = layer(name, Conv{.stride = {form.stride}, .padding = {padding}});
  added.stated = {.window = {kernel, kernel}, .bias = form.bias};
  if (!form.grouped) return;
  added.fit = [per_group = size(name, 1)](Op& op, const Shape& input) {
    std::get<Conv>(op).groups = std::max<int64_t>(input[1] / per_group, 1);
  };
}

void LayerBuilder::linear(const Path& name) { layer(name, Linear()).stated.bias = true; }

void LayerBuilder::classifier(const Path& name) {
  if (!has(name)) return;
  linear(name);
  classes = size(name, 0);
}

void LayerBuilder::batch_norm(const Path& name) {
  layer(name, BatchNorm{.eps = batch_norm_eps}).stated = {.bias = true, .affine = true};
}

void LayerBuilder::activation(const Path& name, Unary::Kind kind) { layer(name, make_unary(kind)); }

void LayerBuilder::max_pool(const Path& name, int64_t kernel, int64_t stride, int64_t padding) {
  layer(name, Pool{.kernel_size = {kernel}, .stride = {stride}, .padding = {padding}});
}

void LayerBuilder::adaptive_avg_pool(const Path& name, int64_t size) {
  layer(name, AdaptivePool{.output_size = {size}});
}

void LayerBuilder::spatial_mean(const Path& name) {
  layer(name, Reduce{.kind = Reduce::kMean, .dim = {2, 3}, .keepdim = true});
}

void LayerBuilder::flatten(const Path& name) { layer(name, Reshape{.kind = Reshape::kFlatten}); }

void LayerBuilder::combine(const Path& name, Op op, std::vector<std::string> inputs) {
  layer(name, std::move(op)).inputs = std::move(inputs);
}

void LayerBuilder::add(const Path& name, const std::string& a, const std::string& b) {
  combine(name, Binary{Binary::kAdd}, {a, b});
}

void LayerBuilder::conv_norm(const Path& name, ConvForm form, Unary::Kind kind) {
  conv(name / 0, form);
  batch_norm(name / 1);
  if (kind != Unary::kIdentity) activation(name / 2, kind);
}

void LayerBuilder::squeeze_excite(const Path& name, Unary::Kind kind, Unary::Kind gate) {
  const std::string input = last();
  adaptive_avg_pool(name / "avgpool");
  conv(name / "fc1", {.kernel = 1, .bias = true});
  activation(name / "activation", kind);
  conv(name / "fc2", {.kernel = 1, .bias = true});
  activation(name / "scale_activation", gate);
  combine(name / "mul", Binary{Binary::kMul}, {last(), input});
}

std::string variant_for(int64_t key, const std::map<int64_t, std::string>& variants) {
  const auto found = variants.find(key);
  return found == variants.end() ? "" : found->second;
}

}  // namespace refcnn

// ConvNeXt (Liu et al., 2022), at any width and depth.
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

Permute channels_last() { return {{0, 2, 3, 1}}; }
Permute channels_first() { return {{0, 3, 1, 2}}; }

DescribedLayer& layer_norm(LayerBuilder& net, const Path& name) {
  DescribedLayer& layer = net.layer(name, LayerNorm{.eps = 1e-6});
  layer.stated = {.bias = true, .affine = true};
  return layer;
}

void layer_norm_2d(LayerBuilder& net, const Path& path) {
  net.layer(path / "permute", channels_last());
  layer_norm(net, path / "layer_norm").prefix = path.text;
  net.layer(path, channels_first());
}

void block(LayerBuilder& net, const Path& block) {
  const std::string input = net.last();
  const Path path = block / "block";
  net.conv(path / 0, {.kernel = 7, .grouped = true, .bias = true});
  net.layer(path / 1, channels_last());
  layer_norm(net, path / 2);
  net.linear(path / 3);
  net.activation(path / 4, Unary::kGelu);
  net.linear(path / 5);
  net.layer(path / 6, channels_first());
  const std::string branch = net.last();
  net.combine(block / "layer_scale", Constant(), {});
  net.combine(block / "mul", Binary{Binary::kMul}, {net.last(), branch});
  net.add(block / "add", net.last(), input);
}

}  // namespace

void convnext(LayerBuilder& net) {
  const Path features = "features";
  net.conv(features / "0.0", {.kernel = 4, .stride = 4, .padding = 0, .bias = true});
  layer_norm_2d(net, features / "0.1");
  for (int64_t stage = 1;; stage += 2) {
    for (int64_t i = 0; net.has(features / stage / i / "block.0"); ++i) {
      block(net, features / stage / i);
    }
    const Path downsample = features / (stage + 1);
    if (!net.has(downsample / 0)) break;
    layer_norm_2d(net, downsample / 0);
    net.conv(downsample / 1, {.kernel = 2, .stride = 2, .padding = 0, .bias = true});
  }
  net.adaptive_avg_pool("avgpool");
  if (net.has("classifier.0")) {
    layer_norm_2d(net, "classifier.0");
    net.flatten("classifier.1");
    net.classifier("classifier.2");
  }

  const int64_t width = net.size(features / "0.0", 0);
  const bool deep = net.has("features.5.9.block.0");
  net.variant = variant_for(width, {{96, deep ? "convnext_small" : "convnext_tiny"},
                                    {128, "convnext_base"},
                                    {192, "convnext_large"}});
  net.image = imagenet_settings(width > 96 ? 232 : deep ? 230 : 236);
}

}  // namespace refcnn

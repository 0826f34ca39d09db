// The ResNetForImageClassification of Hugging Face's transformers.
#include "models/architectures/hub_models.hpp"

namespace refcnn {
namespace {

void normalized_convolution(LayerBuilder& net, const Path& path, ConvForm form) {
  net.conv(path / "convolution", form);
  net.batch_norm(path / "normalization");
}

void transformers_block(LayerBuilder& net, const Path& path, int64_t stride,
                        const TransformersResNet& form) {
  std::string shortcut = net.last();
  const bool bottleneck = net.has(path / "layer.2.convolution");
  const int64_t last = bottleneck ? 2 : 1;
  const int64_t strided = bottleneck && !form.strides_before_bottleneck ? 1 : 0;
  for (int64_t i = 0; i <= last; ++i) {
    const Path layer = path / "layer" / i;
    normalized_convolution(net, layer, {bottleneck && i != 1 ? 1 : 3, i == strided ? stride : 1});
    // transformers gives the configured activation only to the block's end.
    if (i < last) net.activation(layer / "activation", Unary::kRelu);
  }
  const std::string residual = net.last();
  if (stride > 1 || net.has(path / "shortcut.convolution")) {
    net.from(shortcut);
    normalized_convolution(net, path / "shortcut", {1, stride});
    shortcut = net.last();
  }
  net.add(path / "add", residual, shortcut);
  net.activation(path / "activation", form.activation);
}

}  // namespace

void transformers_resnet(LayerBuilder& net, const TransformersResNet& form) {
  const Path stem = "resnet.embedder", stages = "resnet.encoder.stages";
  normalized_convolution(net, stem / "embedder", {7, 2});
  net.activation(stem / "embedder.activation", form.activation);
  net.max_pool(stem / "pooler", 3, 2, 1);
  const auto has_block = [&](int64_t stage, int64_t i) {
    return net.has(stages / stage / "layers" / i / "layer.0.convolution");
  };
  for (int64_t stage = 0; has_block(stage, 0); ++stage) {
    for (int64_t i = 0; has_block(stage, i); ++i) {
      const bool strides = i == 0 && (stage > 0 || form.strides_in_first_stage);
      transformers_block(net, stages / stage / "layers" / i, strides ? 2 : 1, form);
    }
  }
  net.adaptive_avg_pool("resnet.pooler");
  net.flatten("classifier.0");
  net.classifier("classifier.1");
}

}  // namespace refcnn

// ResNet (He et al., 2015), ResNeXt and Wide ResNet. A bottleneck strides in its 3x3 convolution.
#include "core/fail.hpp"
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

void block(LayerBuilder& net, const Path& path, int64_t stride, bool bottleneck) {
  std::string shortcut = net.last();
  net.conv(path / "conv1", bottleneck ? ConvForm{1} : ConvForm{3, stride});
  net.batch_norm(path / "bn1");
  net.activation(path / "relu", Unary::kRelu);
  net.conv(path / "conv2", {.kernel = 3, .stride = bottleneck ? stride : 1, .grouped = bottleneck});
  net.batch_norm(path / "bn2");
  if (bottleneck) {
    net.activation(path / "relu", Unary::kRelu);
    net.conv(path / "conv3", {1});
    net.batch_norm(path / "bn3");
  }
  const std::string residual = net.last();
  if (stride != 1 || net.has(path / "downsample.0")) {
    net.from(shortcut);
    net.conv_norm(path / "downsample", {1, stride}, Unary::kIdentity);
    shortcut = net.last();
  }
  net.add(path / "add", residual, shortcut);
  net.activation(path / "relu", Unary::kRelu);
}

std::string variant(const LayerBuilder& net, int64_t blocks, bool bottleneck) {
  const int64_t depth = blocks * (bottleneck ? 3 : 2) + 2;
  const int64_t width = net.size("layer1.0.conv2", 0), per_group = net.size("layer1.0.conv2", 1);
  if (bottleneck && width != per_group) {
    return fmt::format("resnext{}_{}x{}d", depth, width / per_group, per_group);
  }
  if (bottleneck && width == 128) return fmt::format("wide_resnet{}_2", depth);
  return fmt::format("resnet{}", depth);
}

}  // namespace

void resnet(LayerBuilder& net) {
  net.conv("conv1", {7, 2});
  net.batch_norm("bn1");
  net.activation("relu", Unary::kRelu);
  net.max_pool("maxpool", 3, 2, 1);
  const bool bottleneck = net.has("layer1.0.conv3");
  int64_t blocks = 0;
  for (int stage = 1; stage <= 4; ++stage) {
    const Path path = fmt::format("layer{}", stage);
    for (int64_t i = 0; i == 0 || net.has(path / i / "conv1"); ++i, ++blocks) {
      block(net, path / i, stage > 1 && i == 0 ? 2 : 1, bottleneck);
    }
  }
  net.adaptive_avg_pool("avgpool");
  net.flatten("flatten");
  net.classifier("fc");
  net.variant = variant(net, blocks, bottleneck);
  if (net.variant == "resnext101_64x4d") net.image = imagenet_settings(232);
}

}  // namespace refcnn

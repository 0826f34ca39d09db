// ShuffleNetV2 (Ma et al., 2018), at any width.
#include "models/architectures/layer_builder.hpp"
#include "models/compositions.hpp"

namespace refcnn {
namespace {

/// A depthwise and a pointwise convolution, which are children `first` and on.
void separable(LayerBuilder& net, const Path& path, int64_t first, int64_t stride) {
  net.conv(path / first, {.kernel = 3, .stride = stride, .grouped = true});
  net.batch_norm(path / (first + 1));
  net.conv(path / (first + 2), {1});
  net.batch_norm(path / (first + 3));
  net.activation(path / (first + 4), Unary::kRelu);
}

void shuffle_halves(LayerBuilder& net, const Path& path) {
  net.layer(path / "view", Reshape()).fit = [](Op& op, const Shape& input) {
    op = channel_shuffle(input, 2)[0];
  };
  net.layer(path / "transpose", Permute{{0, 2, 1, 3, 4}});
  net.layer(path / "view", Reshape()).fit = [](Op& op, const Shape& input) {
    op = reshape_to({input[0], input[1] * input[2], input[3], input[4]});
  };
}

void unit(LayerBuilder& net, const Path& path, int64_t stride) {
  const std::string input = net.last();
  const int64_t half = net.size(path / "branch2.0", 0);
  if (stride == 1) {
    net.layer(path / "chunk", Slice{.end = half});
  } else {
    separable(net, path / "branch1", 0, stride);
  }
  const std::string left = net.last();
  net.from(input);
  if (stride == 1) net.layer(path / "chunk", Slice{.start = half});
  net.conv_norm(path / "branch2", {1}, Unary::kRelu);
  separable(net, path / "branch2", 3, stride);
  net.combine(path / "cat", Concat(), {left, net.last()});
  shuffle_halves(net, path);
}

}  // namespace

void shufflenet_v2(LayerBuilder& net) {
  net.conv_norm("conv1", {3, 2}, Unary::kRelu);
  net.max_pool("maxpool", 3, 2, 1);
  for (const Path stage : {"stage2", "stage3", "stage4"}) {
    unit(net, stage / 0, 2);
    for (int64_t i = 1; net.has(stage / i / "branch2.0"); ++i) unit(net, stage / i, 1);
  }
  net.conv_norm("conv5", {1}, Unary::kRelu);
  net.layer("mean", Reduce{Reduce::kMean, {2, 3}});
  net.classifier("fc");
  const int64_t width = net.size("conv5.0", 1);
  net.variant = variant_for(width, {{192, "shufflenet_v2_x0_5"},
                                    {464, "shufflenet_v2_x1_0"},
                                    {704, "shufflenet_v2_x1_5"},
                                    {976, "shufflenet_v2_x2_0"}});
  if (width > 464) net.image = imagenet_settings(232);
}

}  // namespace refcnn

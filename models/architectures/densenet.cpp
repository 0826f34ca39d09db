// DenseNet (Huang et al., 2016), at any growth rate.
#include "core/fail.hpp"
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

constexpr size_t kLongestBlock = 256;

void norm_relu_conv(LayerBuilder& net, const Path& path, const std::string& number,
                    int64_t kernel) {
  // torchvision's own pretrained files spell the keys norm.1 and conv.1.
  const std::string stored = net.has(path / "conv" / number) ? "." + number : number;
  net.batch_norm(path / ("norm" + number));
  net.layers.back().prefix = (path / ("norm" + stored)).text;
  net.activation(path / ("relu" + number), Unary::kRelu);
  net.conv(path / ("conv" + number), {kernel});
  net.layers.back().prefix = (path / ("conv" + stored)).text;
}

/// Returns the number of its layers.
int64_t dense_block(LayerBuilder& net, const Path& block) {
  std::vector<std::string> features = {net.last()};
  const auto next = [&] { return block / fmt::format("denselayer{}", features.size()); };
  do {
    // Each layer reads all before it, so the graph grows with the square of their number.
    if (features.size() > kLongestBlock) fail("'{}' has over {} layers", block.text, kLongestBlock);
    net.combine(next() / "cat", Concat(), features);
    norm_relu_conv(net, next(), "1", 1);
    norm_relu_conv(net, next(), "2", 3);
    features.push_back(net.last());
  } while (net.has(next() / "conv1") || net.has(next() / "conv.1"));
  net.combine(block / "cat", Concat(), features);
  return std::ssize(features) - 1;
}

}  // namespace

void densenet(LayerBuilder& net) {
  net.conv("features.conv0", {7, 2});
  net.batch_norm("features.norm0");
  net.activation("features.relu0", Unary::kRelu);
  net.max_pool("features.pool0", 3, 2, 1);
  int64_t depth = 1;
  for (int stage = 1;; ++stage) {
    depth += 2 * dense_block(net, fmt::format("features.denseblock{}", stage)) + 1;
    const Path transition = fmt::format("features.transition{}", stage);
    if (!net.has(transition / "conv")) break;
    norm_relu_conv(net, transition, "", 1);
    net.layer(transition / "pool", Pool{.kind = Pool::kAverage, .kernel_size = {2}});
  }
  net.batch_norm("features.norm5");
  net.activation("relu", Unary::kRelu);
  net.adaptive_avg_pool("adaptive_avg_pool2d");
  net.flatten("flatten");
  net.classifier("classifier");
  net.variant = fmt::format("densenet{}", depth);
}

}  // namespace refcnn

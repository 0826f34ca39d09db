// MobileNetV2 (Sandler et al., 2018), at any width.
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

void inverted_residual(LayerBuilder& net, const Path& block, int64_t stride, bool expands) {
  const std::string input = net.last();
  const Path path = block / "conv";
  int64_t index = 0;
  if (expands) net.conv_norm(path / index++, {1}, Unary::kRelu6);
  net.conv_norm(path / index++, {.kernel = 3, .stride = stride, .grouped = true}, Unary::kRelu6);
  net.conv(path / index, {1});
  net.batch_norm(path / (index + 1));
  const int64_t channels = net.size(path / "0.0", expands ? 1 : 0);
  if (stride == 1 && channels == net.size(path / index, 0)) {
    net.add(block / "add", input, net.last());
  }
}

}  // namespace

void mobilenet_v2(LayerBuilder& net) {
  const Path features = "features";
  net.conv_norm(features / 0, {3, 2}, Unary::kRelu6);
  for (int i = 1; i <= 17; ++i) {
    inverted_residual(net, features / i, i == 2 || i == 4 || i == 7 || i == 14 ? 2 : 1, i > 1);
  }
  net.conv_norm(features / 18, {1}, Unary::kRelu6);
  net.adaptive_avg_pool("adaptive_avg_pool2d");
  net.flatten("flatten");
  if (net.has("classifier.1")) net.dropout("classifier.0");
  net.classifier("classifier.1");
}

}  // namespace refcnn

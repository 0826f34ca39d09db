// MobileNetV3, large and small (Howard et al., 2019), at any width.
#include <set>

#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

void inverted_residual(LayerBuilder& net, const Path& block, int64_t stride,
                       Unary::Kind activation) {
  const std::string input = net.last();
  const Path path = block / "block";
  const bool expands = net.size(path / "0.0", 2) == 1;
  int64_t index = 0;
  if (expands) net.conv_norm(path / index++, {1}, activation);
  net.conv_norm(path / index++, {.stride = stride, .grouped = true}, activation);
  if (net.has(path / index / "fc1")) {
    net.squeeze_excite(path / index++, Unary::kRelu, Unary::kHardSigmoid);
  }
  net.conv_norm(path / index, {1}, Unary::kIdentity);
  const int64_t channels = net.size(path / "0.0", expands ? 1 : 0);
  if (stride == 1 && channels == net.size(path / index / 0, 0)) {
    net.add(block / "add", net.last(), input);
  }
}

}  // namespace

void mobilenet_v3(LayerBuilder& net) {
  const Path features = "features";
  const bool large = net.has("features.12.block.0.0");
  const int blocks = large ? 15 : 11, first_hardswish = large ? 7 : 4;
  const std::set<int> strided = large ? std::set{2, 4, 7, 13} : std::set{1, 2, 4, 9};
  net.batch_norm_eps = 1e-3;
  net.conv_norm(features / 0, {3, 2}, Unary::kHardSwish);
  for (int i = 1; i <= blocks; ++i) {
    inverted_residual(net, features / i, strided.contains(i) ? 2 : 1,
                      i < first_hardswish ? Unary::kRelu : Unary::kHardSwish);
  }
  net.conv_norm(features / (blocks + 1), {1}, Unary::kHardSwish);
  net.adaptive_avg_pool("avgpool");
  net.flatten("flatten");
  net.variant = large ? "mobilenet_v3_large" : "mobilenet_v3_small";
  if (!net.has("classifier.0")) return;
  net.linear("classifier.0");
  net.activation("classifier.1", Unary::kHardSwish);
  net.dropout("classifier.2");
  net.classifier("classifier.3");
}

}  // namespace refcnn

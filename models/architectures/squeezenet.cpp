// SqueezeNet 1.0 and 1.1 (Iandola et al., 2016).
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

std::string conv_relu(LayerBuilder& net, const Path& path, int64_t kernel) {
  net.conv(path, {.kernel = kernel, .bias = true});
  net.activation(path.text + "_activation", Unary::kRelu);
  return net.last();
}

void fire(LayerBuilder& net, const Path& path) {
  const std::string squeezed = conv_relu(net, path / "squeeze", 1);
  const std::string narrow = conv_relu(net, path / "expand1x1", 1);
  net.from(squeezed);
  const std::string wide = conv_relu(net, path / "expand3x3", 3);
  net.combine(path / "cat", Concat(), {narrow, wide});
}

}  // namespace

void squeezenet(LayerBuilder& net) {
  const Path features = "features", classifier = "classifier";
  const bool original = net.size(features / 0, 2) == 7;
  net.conv(features / 0, {.kernel = original ? 7 : 3, .stride = 2, .padding = 0, .bias = true});
  net.activation(features / 1, Unary::kRelu);
  for (int i = 2; i <= 12; ++i) {
    if (i == 2 || i == (original ? 6 : 5) || i == (original ? 11 : 8)) {
      net.layer(features / i, Pool{.kernel_size = {3}, .stride = {2}, .ceil_mode = true});
    } else {
      fire(net, features / i);
    }
  }
  if (net.has(classifier / 1)) {
    net.dropout(classifier / 0);
    net.conv(classifier / 1, {.kernel = 1, .bias = true});
    net.activation(classifier / 2, Unary::kRelu);
    net.classes = net.size(classifier / 1, 0);
  }
  net.adaptive_avg_pool(classifier / 3);
  net.flatten("flatten");
  net.variant = original ? "squeezenet1_0" : "squeezenet1_1";
}

}  // namespace refcnn

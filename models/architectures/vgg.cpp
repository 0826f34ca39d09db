// VGG (Simonyan and Zisserman, 2014), with or without batch norm.
#include "core/fail.hpp"
#include "models/architectures/layer_builder.hpp"

namespace refcnn {

void vgg(LayerBuilder& net) {
  const Path features = "features", classifier = "classifier";
  const bool batch_norm = net.has(features / 1);
  int64_t index = 0, depth = 3;
  // A gap in the numbers of the convolutions is a pool.
  for (int stage = 0; stage < 5; ++stage) {
    do {
      net.conv(features / index++, {.kernel = 3, .bias = true});
      if (batch_norm) net.batch_norm(features / index++);
      net.activation(features / index++, Unary::kRelu);
      ++depth;
    } while (net.has(features / index));
    net.max_pool(features / index++, 2, 2);
  }
  net.adaptive_avg_pool("avgpool", 7);
  net.flatten("flatten");
  net.variant = fmt::format("vgg{}{}", depth, batch_norm ? "_bn" : "");
  if (!net.has(classifier / 0)) return;
  for (const int i : {0, 3}) {
    net.linear(classifier / i);
    net.activation(classifier / (i + 1), Unary::kRelu);
    net.dropout(classifier / (i + 2));
  }
  net.classifier(classifier / 6);
}

}  // namespace refcnn

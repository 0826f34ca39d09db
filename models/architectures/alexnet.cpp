// AlexNet, in its single-tower form (Krizhevsky, 2014).
#include "models/architectures/layer_builder.hpp"

namespace refcnn {

void alexnet(LayerBuilder& net) {
  const Path features = "features", classifier = "classifier";
  net.conv(features / 0, {.kernel = 11, .stride = 4, .padding = 2, .bias = true});
  net.activation(features / 1, Unary::kRelu);
  net.max_pool(features / 2, 3, 2);
  net.conv(features / 3, {.kernel = 5, .bias = true});
  net.activation(features / 4, Unary::kRelu);
  net.max_pool(features / 5, 3, 2);
  for (const int i : {6, 8, 10}) {
    net.conv(features / i, {.kernel = 3, .bias = true});
    net.activation(features / (i + 1), Unary::kRelu);
  }
  net.max_pool(features / 12, 3, 2);
  net.adaptive_avg_pool("avgpool", 6);
  net.flatten("flatten");
  if (!net.has(classifier / 1)) return;
  for (const int i : {0, 3}) {
    net.dropout(classifier / i);
    net.linear(classifier / (i + 1));
    net.activation(classifier / (i + 2), Unary::kRelu);
  }
  net.classifier(classifier / 6);
}

}  // namespace refcnn

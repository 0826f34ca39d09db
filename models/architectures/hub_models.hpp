// The networks that timm and transformers save beside a config.json.
#pragma once

#include "models/architectures/layer_builder.hpp"

namespace refcnn {

/// A timm name, which is taken apart from the left.
class TimmName {
 public:
  explicit TimmName(std::string_view name) : rest_(name) {}

  /// Whether `part` comes next. If so, it is consumed.
  bool take(std::string_view part) {
    const bool is_next = rest_.starts_with(part);
    if (is_next) rest_.remove_prefix(part.size());
    return is_next;
  }
  /// Consumes the digits that come next; 0 where there are none.
  int64_t take_number() {
    constexpr int64_t kTooLarge = 10000;
    int64_t number = 0;
    for (; number < kTooLarge && !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9';
         rest_.remove_prefix(1)) {
      number = 10 * number + (rest_[0] - '0');
    }
    return number;
  }
  bool is_used_up() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

using BuildNetwork = std::function<void(LayerBuilder&)>;

// The name says what weights cannot show. These give nothing for a name that they do not know.
BuildNetwork timm_resnet(TimmName name);
/// MobileNetV2, MobileNetV3 and the EfficientNets, which timm makes of the same blocks.
BuildNetwork timm_mobile_net(TimmName name);

/// What config.json says of a ResNetForImageClassification, and its weights cannot show.
struct TransformersResNet {
  Unary::Kind activation = Unary::kRelu;
  bool strides_in_first_stage = false;
  /// In the first convolution of a bottleneck, and not in its 3x3 one.
  bool strides_before_bottleneck = false;
};
void transformers_resnet(LayerBuilder& net, const TransformersResNet& form);

}  // namespace refcnn

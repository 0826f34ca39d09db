// Writing a known architecture down, layer after layer, with its sizes taken from the weights.
#pragma once

#include <map>
#include <string>

#include "models/description/description.hpp"
#include "models/imagenet.hpp"

namespace refcnn {

/// A module's path, to which `/` appends a child.
struct Path {
  std::string text;

  Path(const char* path) : text(path) {}
  Path(std::string path) : text(std::move(path)) {}
  Path operator/(const std::string& child) const { return text + "." + child; }
  Path operator/(int64_t child) const { return *this / std::to_string(child); }
};

struct ConvForm {
  /// 0 for whatever the weights have.
  int64_t kernel = 0;
  int64_t stride = 1;
  /// Half the kernel by default.
  int64_t padding = -1;
  /// Whether the weights may show several groups.
  bool grouped = false;
  bool bias = false;
};

/// Each layer reads the one before it, unless from() says otherwise. Layers have the names that
/// the network's own torch.export program would give them.
class LayerBuilder {
 public:
  explicit LayerBuilder(const WeightSet& weights) : weights_(weights) {}

  /// Whether the module has a weight.
  bool has(const Path& module) const;
  /// The size of the module's weight on one axis: 0 for its outputs, 1 for its inputs.
  int64_t size(const Path& module, size_t axis) const;

  /// The latest layer, or the one that from() went back to.
  const std::string& last() const { return last_; }
  void from(std::string layer) { last_ = std::move(layer); }

  DescribedLayer& layer(const Path& name, Op op);
  void conv(const Path& name, ConvForm form);
  void linear(const Path& name);
  /// The last linear layer, which a backbone lacks: its output is then the layer before.
  void classifier(const Path& name);
  void batch_norm(const Path& name);
  void activation(const Path& name, Unary::Kind kind);
  void dropout(const Path& name) { activation(name, Unary::kIdentity); }
  void max_pool(const Path& name, int64_t kernel, int64_t stride, int64_t padding = 0);
  void adaptive_avg_pool(const Path& name, int64_t size = 1);
  /// Keeps the map's four axes.
  void spatial_mean(const Path& name);
  void flatten(const Path& name);
  void combine(const Path& name, Op op, std::vector<std::string> inputs);
  void add(const Path& name, const std::string& a, const std::string& b);

  /// torchvision's Conv2dNormActivation, whose children are 0, 1 and 2; kIdentity leaves 2 out.
  void conv_norm(const Path& name, ConvForm form, Unary::Kind activation);
  /// torchvision's SqueezeExcitation.
  void squeeze_excite(const Path& name, Unary::Kind activation, Unary::Kind gate);

  /// The name of the standard model that the weights fit; empty for another member of the family.
  std::string variant;
  ImageSettings image = imagenet_settings();
  /// 0 for a backbone.
  int64_t classes = 0;
  double batch_norm_eps = 1e-5;
  std::vector<DescribedLayer> layers;

 private:
  const WeightSet& weights_;
  std::string last_ = "input";
  std::map<std::string, int> calls_;
};

/// The value for `key` in a table of variants, or nothing.
std::string variant_for(int64_t key, const std::map<int64_t, std::string>& variants);

void alexnet(LayerBuilder& net);
void convnext(LayerBuilder& net);
void densenet(LayerBuilder& net);
void efficientnet(LayerBuilder& net);
void mobilenet_v2(LayerBuilder& net);
void mobilenet_v3(LayerBuilder& net);
void regnet(LayerBuilder& net);
void resnet(LayerBuilder& net);
void shufflenet_v2(LayerBuilder& net);
void squeezenet(LayerBuilder& net);
void vgg(LayerBuilder& net);

}  // namespace refcnn

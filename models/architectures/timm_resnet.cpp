// timm's ResNets: with the stems and shortcuts of He et al. (2018), ResNet-RS, SE or ECA attention,
// and anti-aliased strides.
#include "core/fail.hpp"
#include "models/architectures/hub_models.hpp"

namespace refcnn {
namespace {

class TimmResNet {
 public:
  /// False where the name is no such network's.
  bool read(TimmName name) {
    for (const char* origin : {"tv_", "gluon_", "ig_", "ssl_", "swsl_"}) name.take(origin);
    name.take("wide_");
    attention_ = name.take("se") ? kSqueezeExcite : name.take("eca") ? kEca : kNoAttention;
    if (!name.take("resnet") && !name.take("resnext")) return false;
    if (name.take("light")) {
      pooled_shortcut_ = true;
      return name.is_used_up();
    }
    smoothing_ = name.take("aa") ? kAverage : name.take("blur") ? kBlur : kNoSmoothing;
    stem_has_no_pool_ = name.take("rs");
    if (stem_has_no_pool_) attention_ = kSqueezeExcite;
    depth_ = name.take_number();
    pooled_shortcut_ = stem_has_no_pool_ || name.take("d") || name.take("t");
    deep_stem_ = pooled_shortcut_ || name.take("c") || name.take("s");
    group_norm_ = name.take("_gn");
    // The weights show the widths: "_2", "_32x4d" and "_pruned".
    if (!name.take("_pruned") && name.take("_")) {
      if (name.take_number() == 0) return false;
      if (name.take("x") && (name.take_number() == 0 || !name.take("d"))) return false;
    }
    return depth_ > 0 && name.is_used_up();
  }

  void operator()(LayerBuilder& net) const {
    stem(net);
    int64_t layers = 2;
    for (int stage = 1; stage <= 4; ++stage) {
      const Path path = fmt::format("layer{}", stage);
      for (int64_t i = 0; i == 0 || net.has(path / i / "conv1"); ++i) {
        block(net, path / i, stage > 1 && i == 0 ? 2 : 1);
        layers += net.has(path / i / "conv3") ? 3 : 2;
      }
    }
    // Some names round the depth.
    if (depth_ > 0 && std::abs(layers - depth_) > 2) fail("the weights have {} layers", layers);
    net.adaptive_avg_pool("global_pool.pool");
    net.flatten("global_pool.flatten");
    net.classifier("fc");
  }

 private:
  void norm(LayerBuilder& net, const Path& name) const {
    if (!group_norm_) return net.batch_norm(name);
    net.layer(name, GroupNorm{.num_groups = 32}).stated = {.bias = true, .affine = true};
  }

  void smooth_and_halve(LayerBuilder& net, const Path& name, int64_t channels) const {
    if (smoothing_ == kAverage) {
      net.layer(name, Pool{.kind = Pool::kAverage, .kernel_size = {2}});
      return;
    }
    std::vector<float> taps;
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (const int tap : {1, 2, 1, 2, 4, 2, 1, 2, 1}) taps.push_back(float(tap) / 16);
    }
    const Conv blur{.weight = {Tensor({channels, 1, 3, 3}, std::move(taps))},
                    .stride = {2},
                    .padding = {1},
                    .groups = channels,
                    .padding_mode = PadMode::kReflect};
    net.layer(name, blur).stated.bias = false;
  }

  void stem(LayerBuilder& net) const {
    const Path first = "conv1", pool = "maxpool";
    const Path last = deep_stem_ ? first / 6 : first;
    for (int64_t i = 0; deep_stem_ && i < 6; i += 3) {
      net.conv(first / i, {3, i == 0 ? 2 : 1});
      norm(net, first / (i + 1));
      net.activation(first / (i + 2), Unary::kRelu);
    }
    net.conv(last, deep_stem_ ? ConvForm{3} : ConvForm{7, 2});
    norm(net, "bn1");
    net.activation("act1", Unary::kRelu);
    if (stem_has_no_pool_) return net.conv_norm(pool, {3, 2}, Unary::kRelu);
    if (smoothing_ == kNoSmoothing) return net.max_pool(pool, 3, 2, 1);
    if (smoothing_ == kBlur) net.max_pool(pool / 0, 3, 1, 1);
    smooth_and_halve(net, smoothing_ == kBlur ? pool / 1 : pool, net.size(last, 0));
  }

  void attend(LayerBuilder& net, const Path& path) const {
    const std::string input = net.last();
    net.spatial_mean(path / "mean");
    if (attention_ == kSqueezeExcite) {
      net.conv(path / "fc1", {.kernel = 1, .bias = true});
      net.activation(path / "act", Unary::kRelu);
      net.conv(path / "fc2", {.kernel = 1, .bias = true});
      net.activation(path / "gate", Unary::kSigmoid);
    } else {
      net.layer(path / "view", Reshape{.shape = {0, 1, -1}});
      net.layer(path / "conv", Conv{.padding = {net.size(path / "conv", 2) / 2}});
      net.activation(path / "gate", Unary::kSigmoid);
      net.layer(path / "view", Reshape{.shape = {0, -1, 1, 1}});
    }
    net.combine(path / "mul", Binary{Binary::kMul}, {input, net.last()});
  }

  void project_shortcut(LayerBuilder& net, const Path& path, int64_t stride) const {
    if (pooled_shortcut_ && stride > 1) {
      net.layer(path / 0, Pool{.kind = Pool::kAverage,
                               .kernel_size = {2},
                               .ceil_mode = true,
                               .count_include_pad = false});
    }
    const int64_t index = pooled_shortcut_ ? 1 : 0;
    net.conv(path / index, {1, pooled_shortcut_ ? 1 : stride});
    norm(net, path / (index + 1));
  }

  void block(LayerBuilder& net, const Path& path, int64_t stride) const {
    std::string shortcut = net.last();
    const int convolutions = net.has(path / "conv3") ? 3 : 2;
    const auto numbered = [&](const char* name, int i) {
      return path / (name + std::to_string(i));
    };
    for (int i = 1; i <= convolutions; ++i) {
      const bool strides = stride > 1 && i == convolutions - 1;
      const bool is_smoothed = strides && smoothing_ != kNoSmoothing;
      net.conv(numbered("conv", i), {.kernel = convolutions == 3 && i != 2 ? 1 : 3,
                                     .stride = strides && !is_smoothed ? stride : 1,
                                     .grouped = convolutions == 3 && i == 2});
      norm(net, numbered("bn", i));
      if (i < convolutions) net.activation(numbered("act", i), Unary::kRelu);
      if (is_smoothed) smooth_and_halve(net, path / "aa", net.size(numbered("conv", i), 0));
    }
    if (attention_ != kNoAttention) attend(net, path / "se");
    const std::string residual = net.last();
    if (stride > 1 || net.has(path / "downsample.1")) {
      net.from(shortcut);
      project_shortcut(net, path / "downsample", stride);
      shortcut = net.last();
    }
    net.add(path / "add", residual, shortcut);
    net.activation(numbered("act", convolutions), Unary::kRelu);
  }

  enum { kNoAttention, kSqueezeExcite, kEca } attention_ = kNoAttention;
  enum { kNoSmoothing, kAverage, kBlur } smoothing_ = kNoSmoothing;
  /// 0 where the name has none.
  int64_t depth_ = 0;
  bool deep_stem_ = false, stem_has_no_pool_ = false, pooled_shortcut_ = false, group_norm_ = false;
};

}  // namespace

BuildNetwork timm_resnet(TimmName name) {
  TimmResNet network;
  return network.read(name) ? BuildNetwork(network) : nullptr;
}

}  // namespace refcnn

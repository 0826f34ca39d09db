// timm's MobileNetV2, MobileNetV3 and EfficientNets, with those that were ported from TensorFlow.
#include "models/architectures/hub_models.hpp"
#include "models/compositions.hpp"

namespace refcnn {
namespace {

class TimmMobileNet {
 public:
  /// False where the name is no such network's.
  bool read(TimmName name) {
    from_tensorflow_ = name.take("tf_");
    bool is_known = false;
    if (name.take("mobilenetv2_")) {
      activation_ = Unary::kRelu6;
      is_known = take_width(name);
    } else if (name.take("mobilenetv3_")) {
      is_known = read_mobilenet_v3(name);
    } else if (name.take("efficientnetv2_")) {
      is_known =
          take_any(name, {"s", "m", "l", "xl", "b0", "b1", "b2", "b3", "rw_t", "rw_s", "rw_m"});
    } else if (name.take("efficientnet_")) {
      is_known = read_efficientnet(name);
    }
    if (from_tensorflow_) eps_ = 1e-3;
    return is_known && name.is_used_up();
  }

  void operator()(LayerBuilder& net) const {
    net.batch_norm_eps = eps_;
    conv_norm(net, "conv_stem", "bn1", {3, 2}, activation_);
    for (int64_t stage = 0; stage < std::ssize(strides_); ++stage) {
      const Path path = Path("blocks") / stage;
      for (int64_t i = 0; net.has(path / i / "bn1"); ++i) {
        block(net, path / i, stage, i == 0 ? strides_[stage] : 1);
      }
    }
    if (!is_v3_) conv_norm(net, "conv_head", "bn2", {1}, activation_);
    net.adaptive_avg_pool("global_pool.pool");
    if (is_v3_) {
      net.conv("conv_head", {.kernel = 1, .bias = !is_v3_rw_});
      net.activation("act2", activation_);
    }
    net.flatten(is_v3_ ? "flatten" : "global_pool.flatten");
    net.classifier("classifier");
  }

 private:
  static bool take_any(TimmName& name, std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.take(part); });
  }

  /// Such as "075", or "120d" for a deeper one.
  static bool take_width(TimmName& name) {
    const bool has_width = name.take_number() > 0;
    name.take("d");
    return has_width;
  }

  bool read_mobilenet_v3(TimmName& name) {
    is_v3_ = true;
    activation_ = Unary::kHardSwish;
    relu_stages_ = 3;
    if (name.take("rw")) {
      is_v3_rw_ = true;
      first_stage_skips_ = false;
      eps_ = 1e-3;
      return true;
    }
    if (name.take("small_")) {
      strides_ = {2, 2, 2, 1, 2, 1};
      relu_stages_ = 2;
    } else if (!name.take("large_")) {
      return false;
    }
    if (name.take("minimal_")) activation_ = Unary::kRelu;
    return take_width(name);
  }

  bool read_efficientnet(TimmName& name) {
    if (name.take("lite")) {
      activation_ = Unary::kRelu6;
      return take_any(name, {"0", "1", "2", "3", "4"});
    }
    if (take_any(name, {"es", "em", "el"})) {
      activation_ = Unary::kRelu;
      first_stage_skips_ = false;
      name.take("_pruned");
      return true;
    }
    const bool is_known =
        take_any(name, {"b0", "b1", "b2", "b3", "b4", "b5", "b6", "b7", "b8", "l2"});
    // The pruned ones started from TensorFlow's weights.
    if (name.take("_pruned")) from_tensorflow_ = true;
    return is_known;
  }

  /// timm keeps the activation inside the norm's module. kIdentity leaves it out.
  void conv_norm(LayerBuilder& net, const Path& conv, const Path& norm, ConvForm form,
                 Unary::Kind activation) const {
    net.conv(conv, form);
    if (from_tensorflow_ && form.stride > 1) {
      auto& fit = net.layers.back().fit;
      fit = [earlier = fit](Op& op, const Shape& input) {
        if (earlier) earlier(op, input);
        Conv& strided = std::get<Conv>(op);
        const Shape& weight = strided.weight.tensor.shape();
        strided.padding = padding_for_same_size(input, {weight[2], weight[3]}, strided.stride, {});
      };
    }
    net.batch_norm(norm / "batch_norm");
    net.layers.back().prefix = norm.text;
    if (activation != Unary::kIdentity) net.activation(norm / "act", activation);
  }

  void squeeze_excite(LayerBuilder& net, const Path& path, Unary::Kind activation) const {
    if (!net.has(path / "conv_reduce")) return;
    const std::string input = net.last();
    net.spatial_mean(path / "mean");
    net.conv(path / "conv_reduce", {.kernel = 1, .bias = true});
    net.activation(path / "act1", is_v3_ && !is_v3_rw_ ? Unary::kRelu : activation);
    net.conv(path / "conv_expand", {.kernel = 1, .bias = true});
    net.activation(path / "gate", is_v3_ ? Unary::kHardSigmoid : Unary::kSigmoid);
    net.combine(path / "mul", Binary{Binary::kMul}, {input, net.last()});
  }

  /// The names of its weights tell a block's kind.
  void block(LayerBuilder& net, const Path& path, int64_t stage, int64_t stride) const {
    const Unary::Kind activation = stage < relu_stages_ ? Unary::kRelu : activation_;
    const std::string input = net.last();
    int norms = 0;
    const auto step = [&](const char* conv, ConvForm form, Unary::Kind kind) {
      conv_norm(net, path / conv, path / ("bn" + std::to_string(++norms)), form, kind);
      return net.size(path / conv, 0);
    };
    int64_t inputs = 0, outputs = 0;
    if (net.has(path / "conv")) {
      inputs = net.size(path / "conv", 1);
      outputs = step("conv", {.stride = stride}, activation);
    } else {
      const bool expands = net.has(path / "conv_pwl");
      if (net.has(path / "conv_exp")) {
        inputs = net.size(path / "conv_exp", 1);
        step("conv_exp", {.stride = stride}, activation);
      } else {
        inputs = net.size(path / "conv_pw", 1);
        if (expands) step("conv_pw", {1}, activation);
        step("conv_dw", {.stride = stride, .grouped = true}, activation);
      }
      squeeze_excite(net, path / "se", activation);
      outputs = step(expands ? "conv_pwl" : "conv_pw", {1}, Unary::kIdentity);
    }
    if (stride == 1 && inputs == outputs && (stage > 0 || first_stage_skips_)) {
      net.add(path / "add", net.last(), input);
    }
  }

  /// Of each stage's first block. Some networks lack the last stage.
  Shape strides_ = {1, 2, 2, 2, 1, 2, 1};
  Unary::Kind activation_ = Unary::kSilu;
  /// So many of the first stages have ReLU in its place.
  int64_t relu_stages_ = 0;
  double eps_ = 1e-5;
  bool from_tensorflow_ = false, first_stage_skips_ = true, is_v3_ = false, is_v3_rw_ = false;
};

}  // namespace

BuildNetwork timm_mobile_net(TimmName name) {
  TimmMobileNet network;
  return network.read(name) ? BuildNetwork(network) : nullptr;
}

}  // namespace refcnn

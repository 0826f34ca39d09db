// EfficientNet B0 to B7 and V2 S, M and L (Tan and Le, 2019 and 2021).
#include <array>

#include "core/fail.hpp"
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

/// The weights do not show batch norm's epsilon, so only the standard sizes are recognised.
struct Variant {
  const char* name;
  /// The number of blocks, and the channels that leave the last of them.
  int64_t blocks, channels;
  double eps;
  int64_t resize, crop;
  Interpolation interpolation = Interpolation::kBicubic;
};

constexpr std::array<Variant, 11> kVariants = {{
    {"efficientnet_b0", 16, 320, 1e-5, 256, 224},
    {"efficientnet_b1", 23, 320, 1e-5, 256, 240},
    {"efficientnet_b2", 23, 352, 1e-5, 288, 288},
    {"efficientnet_b3", 26, 384, 1e-5, 320, 300},
    {"efficientnet_b4", 32, 448, 1e-5, 384, 380},
    {"efficientnet_b5", 39, 512, 1e-3, 456, 456},
    {"efficientnet_b6", 45, 576, 1e-3, 528, 528},
    {"efficientnet_b7", 55, 640, 1e-3, 600, 600},
    {"efficientnet_v2_s", 40, 256, 1e-3, 384, 384, Interpolation::kBilinear},
    {"efficientnet_v2_m", 57, 512, 1e-3, 480, 480, Interpolation::kBilinear},
    {"efficientnet_v2_l", 79, 640, 1e-3, 480, 480},
}};

bool has_block(const LayerBuilder& net, int64_t stage, int64_t index) {
  return net.has(Path("features") / stage / index / "block.0.0");
}

const Variant& find_variant(const LayerBuilder& net, int64_t stages) {
  int64_t blocks = 0;
  for (int64_t stage = 1; stage <= stages; ++stage) {
    for (int64_t i = 0; has_block(net, stage, i); ++i) ++blocks;
  }
  const int64_t channels = net.size(Path("features") / (stages + 1) / 0, 1);
  for (const Variant& variant : kVariants) {
    if (variant.blocks == blocks && variant.channels == channels) return variant;
  }
  fail("no standard model has {} blocks that end in {} channels", blocks, channels);
}

void block(LayerBuilder& net, const Path& block, int64_t stride) {
  const std::string input = net.last();
  const Path path = block / "block";
  const bool depthwise_first = net.has(path / "1.fc1");
  int64_t index = 0;
  if (depthwise_first || net.has(path / "2.fc1")) {
    if (!depthwise_first) net.conv_norm(path / index++, {1}, Unary::kSilu);
    net.conv_norm(path / index++, {.stride = stride, .grouped = true}, Unary::kSilu);
    net.squeeze_excite(path / index++, Unary::kSilu, Unary::kSigmoid);
    net.conv_norm(path / index, {1}, Unary::kIdentity);
  } else {  // V2's fused block.
    net.conv_norm(path / 0, {3, stride}, Unary::kSilu);
    if (net.has(path / "1.0")) net.conv_norm(path / ++index, {1}, Unary::kIdentity);
  }
  const int64_t channels = net.size(path / "0.0", depthwise_first ? 0 : 1);
  if (stride == 1 && channels == net.size(path / index / 0, 0)) {
    net.add(block / "add", net.last(), input);
  }
}

}  // namespace

void efficientnet(LayerBuilder& net) {
  constexpr std::array kStrides = {1, 2, 2, 2, 1, 2, 1};
  const Path features = "features";
  const int64_t stages = has_block(net, 7, 0) ? 7 : 6;
  const Variant& variant = find_variant(net, stages);
  net.variant = variant.name;
  net.batch_norm_eps = variant.eps;
  net.image = imagenet_settings(variant.resize, variant.crop, variant.interpolation);
  if (net.variant == "efficientnet_v2_l") net.image.mean = net.image.std = {0.5, 0.5, 0.5};

  net.conv_norm(features / 0, {3, 2}, Unary::kSilu);
  for (int64_t stage = 1; stage <= stages; ++stage) {
    for (int64_t i = 0; i == 0 || has_block(net, stage, i); ++i) {
      block(net, features / stage / i, i == 0 ? kStrides[stage - 1] : 1);
    }
  }
  net.conv_norm(features / (stages + 1), {1}, Unary::kSilu);
  net.adaptive_avg_pool("avgpool");
  net.flatten("flatten");
  if (net.has("classifier.1")) net.dropout("classifier.0");
  net.classifier("classifier.1");
}

}  // namespace refcnn

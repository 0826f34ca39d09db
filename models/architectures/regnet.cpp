// RegNetX and RegNetY (Radosavovic et al., 2020), at any size.
#include "core/fail.hpp"
#include "models/architectures/layer_builder.hpp"

namespace refcnn {
namespace {

void bottleneck(LayerBuilder& net, const Path& path, int64_t stride) {
  const std::string input = net.last();
  if (stride != 1) net.conv_norm(path / "proj", {1, stride}, Unary::kIdentity);
  const std::string shortcut = net.last();
  net.from(input);
  net.conv_norm(path / "f.a", {1}, Unary::kRelu);
  net.conv_norm(path / "f.b", {.kernel = 3, .stride = stride, .grouped = true}, Unary::kRelu);
  if (net.has(path / "f.se.fc1")) net.squeeze_excite(path / "f.se", Unary::kRelu, Unary::kSigmoid);
  net.conv_norm(path / "f.c", {1}, Unary::kIdentity);
  net.add(path / "add", shortcut, net.last());
  net.activation(path / "activation", Unary::kRelu);
}

Path block_path(int stage, int index) {
  return fmt::format("trunk_output.block{0}.block{0}-{1}", stage, index);
}

}  // namespace

void regnet(LayerBuilder& net) {
  net.conv_norm("stem", {3, 2}, Unary::kRelu);
  int64_t width = 0;
  for (int stage = 1; net.has(block_path(stage, 0) / "f.a.0"); ++stage) {
    width = net.size(block_path(stage, 0) / "f.c.0", 0);
    for (int i = 0; net.has(block_path(stage, i) / "f.a.0"); ++i) {
      bottleneck(net, block_path(stage, i), i == 0 ? 2 : 1);
    }
  }
  net.adaptive_avg_pool("avgpool");
  net.flatten("flatten");
  net.classifier("fc");
  // clang-format off
  net.variant = variant_for(width, {
      {400, "regnet_x_400mf"}, {672, "regnet_x_800mf"}, {912, "regnet_x_1_6gf"},
      {1008, "regnet_x_3_2gf"}, {1920, "regnet_x_8gf"}, {2048, "regnet_x_16gf"},
      {2520, "regnet_x_32gf"}, {440, "regnet_y_400mf"}, {784, "regnet_y_800mf"},
      {888, "regnet_y_1_6gf"}, {1512, "regnet_y_3_2gf"}, {2016, "regnet_y_8gf"},
      {3024, "regnet_y_16gf"}, {3712, "regnet_y_32gf"}, {7392, "regnet_y_128gf"}});
  // clang-format on
  if (net.variant == "regnet_y_128gf") {  // Its only weights are SWAG's.
    net.image = imagenet_settings(384, 384, Interpolation::kBicubic);
  }
}

}  // namespace refcnn

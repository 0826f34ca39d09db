#include "models/architectures/transformers_config.hpp"

#include "models/description/attributes.hpp"

namespace refcnn {
namespace {

int64_t processor_side(const JsonValue& json) {
  constexpr int64_t kLongestSide = 1 << 14;
  const int64_t side = json.integer();
  if (side < 1 || side > kLongestSide) fail("{} is not the side of a picture", side);
  return side;
}

/// Height and width, from a number or from an object of both.
Shape processor_size(const JsonValue& json) {
  if (!json.is_object()) return Shape(2, processor_side(json));
  return {processor_side(json.at("height")), processor_side(json.at("width"))};
}

/// From Pillow's number for the filter.
Interpolation processor_filter(int64_t resample) {
  if (resample == 2) return Interpolation::kBilinear;
  if (resample == 3) return Interpolation::kBicubic;
  fail("'resample' is {}, and only 2 (bilinear) and 3 (bicubic) are supported", resample);
}

void read_convnext_resize(Attributes& settings, ImageSettings& image) {
  constexpr int64_t kStretchedFrom = 384;
  int64_t side = kStretchedFrom;
  if (const JsonValue* size = settings.find("size")) {
    side = processor_side(size->is_object() ? size->at("shortest_edge") : *size);
  }
  const double share = settings.get("crop_pct", 0.875);
  if (!(share > 0.01 && share < 100)) fail("'crop_pct' is out of range");
  image.resize = {side, side};
  if (side >= kStretchedFrom) return;
  image.resize = {static_cast<int64_t>(double(side) / share)};
  image.crop = {side, side};
}

}  // namespace

TransformersResNet read_transformers_resnet(const JsonValue& config) {
  static const std::map<std::string, Unary::Kind> activations = {
      {"relu", Unary::kRelu},  {"relu6", Unary::kRelu6},
      {"gelu", Unary::kGelu},  {"gelu_new", Unary::kGeluTanh},
      {"silu", Unary::kSilu},  {"gelu_pytorch_tanh", Unary::kGeluTanh},
      {"swish", Unary::kSilu}, {"leaky_relu", Unary::kLeakyRelu},
      {"mish", Unary::kMish},  {"tanh", Unary::kTanh}};
  Attributes settings(config);
  const auto name = settings.get<std::string>("hidden_act", "relu");
  if (!activations.contains(name)) fail("the activation '{}' is not supported", name);
  return {activations.at(name), settings.get("downsample_in_first_stage", false),
          settings.get("downsample_in_bottleneck", false)};
}

void read_image_processor(const JsonValue& processor, NetworkInput& input) {
  Attributes settings(processor);
  const auto kind = settings.get("image_processor_type",
                                 settings.get<std::string>("feature_extractor_type", "ConvNext"));
  const bool is_convnext = kind.starts_with("ConvNext");
  if (!is_convnext && !kind.starts_with("ViTImageProcessor") && kind != "ViTFeatureExtractor") {
    fail("the processor {} is not supported", kind);
  }
  if (settings.get("do_pad", false)) fail("'do_pad' is not supported");
  ImageSettings image;
  if (settings.get("do_resize", true)) {
    image.interpolation = processor_filter(settings.get<int64_t>("resample", is_convnext ? 3 : 2));
    if (is_convnext) {
      read_convnext_resize(settings, image);
    } else {
      const JsonValue* size = settings.find("size");
      image.resize = size != nullptr ? processor_size(*size) : Shape{224, 224};
    }
  }
  if (settings.get("do_center_crop", false)) {
    const Shape crop = processor_size(settings.at("crop_size"));
    if (!image.crop.empty() && image.crop != crop) fail("a second crop is not supported");
    image.crop = crop;
  }
  if (!image.crop.empty()) image.crop_rounds_down = true;
  image.scale = settings.get("do_rescale", true) ? settings.get("rescale_factor", 1.0 / 255) : 1;
  if (settings.get("do_normalize", true)) {
    image.mean = settings.get("image_mean", std::vector{0.5});
    image.std = settings.get("image_std", std::vector{0.5});
  }
  const Shape& sides = image.crop.empty() ? image.resize : image.crop;
  if (!sides.empty()) input.shape = {1, input.shape[1], sides[0], sides[1]};
  input.image = image;
}

}  // namespace refcnn

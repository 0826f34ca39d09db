// What classifiers that were trained on ImageNet have in common.
#pragma once

#include <string>
#include <vector>

#include "refcnn/image.hpp"

namespace refcnn {

/// The names of the 1,000 classes, in the order of a classifier's outputs.
std::vector<std::string> imagenet_labels();

/// torchvision's evaluation transform, with ImageNet's mean and deviation.
ImageSettings imagenet_settings(std::int64_t resize = 256, std::int64_t crop = 224,
                                Interpolation interpolation = Interpolation::kBilinear);

/// Between an interpolation and its name in Pillow, timm and descriptions.
Interpolation interpolation_named(const std::string& name);
std::string interpolation_name(Interpolation interpolation);

}  // namespace refcnn

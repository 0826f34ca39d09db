// What transformers' config.json and preprocessor_config.json say.
#pragma once

#include "loaders/json_value.hpp"
#include "models/architectures/hub_models.hpp"

namespace refcnn {

TransformersResNet read_transformers_resnet(const JsonValue& config);

/// Gives the input the picture settings, and the usual size, of an image processor.
void read_image_processor(const JsonValue& processor, NetworkInput& input);

}  // namespace refcnn

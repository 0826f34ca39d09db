// Telling the architecture of a bare state dict.
#pragma once

#include "models/description/description.hpp"

namespace refcnn {

struct Recognition {
  /// With its weights.
  Description description;
  /// Such as "resnet18", or the family's name for a size that has none.
  std::string name;
  std::vector<std::string> notes;
};

/// From the keys and shapes of torchvision's layout, or as `options.architecture` says.
Recognition recognise(const Checkpoint& checkpoint, const ModelOptions& options);

/// The same for the weights of a timm model, given its config.json.
Recognition recognise_timm(const Checkpoint& checkpoint, std::string_view config,
                           const ModelOptions& options);

/// Whether the text is the config.json of a timm model.
bool is_timm_config(std::string_view config);

}  // namespace refcnn

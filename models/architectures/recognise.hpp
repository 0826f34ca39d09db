// Telling the architecture of a checkpoint that holds no graph.
#pragma once

#include "loaders/reading.hpp"
#include "models/description/description.hpp"

namespace refcnn {

struct Recognition {
  /// With its weights.
  Description description;
  /// Such as "resnet18", or the family's name for a size that has none.
  std::string name;
  std::vector<std::string> notes;
  /// 0 for a backbone.
  int64_t classes = 0;
};

/// From the keys and shapes of torchvision's layout, or as `options.architecture` says. What the
/// file, or a config.json beside it, says about its network is used, or the file is refused.
/// `path` is the file of weights, or empty for content from memory.
Recognition recognise(const Checkpoint& checkpoint, const ModelOptions& options,
                      const SavedNetwork& saved = {}, const std::filesystem::path& path = {});

/// The same for the weights of a timm model, given the text of its config.json.
Recognition recognise_timm(const Checkpoint& checkpoint, std::string_view config_text,
                           const ModelOptions& options, const SavedNetwork& saved = {},
                           const std::filesystem::path& path = {});

}  // namespace refcnn

// The names that checkpoints and configurations give their architecture.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace refcnn {

/// Whether `stated` is the model `name` in any spelling, such as "tv_resnet50" or "ResNet-50".
/// Other models can have the same keys around another graph: resnetaa50 does.
bool is_plain_name_of(const std::string& stated, const std::string& name);

/// Such as "says that 'arch' is 'resnetaa50'", where an entry names another architecture than the
/// model `name` or its `family`.
std::optional<std::string> other_architecture_in(const std::map<std::string, std::string>& entries,
                                                 const std::string& name,
                                                 const std::string& family);

}  // namespace refcnn

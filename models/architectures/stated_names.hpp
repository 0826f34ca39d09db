// The names that checkpoints and configurations give their architecture.
#pragma once

#include <map>
#include <optional>
#include <string>

namespace refcnn {

/// Such as "says that 'arch' is 'resnetaa50'", where an entry names another architecture than the
/// model `name` or its `family`.
std::optional<std::string> other_architecture_in(const std::map<std::string, std::string>& entries,
                                                 const std::string& name,
                                                 const std::string& family);

}  // namespace refcnn

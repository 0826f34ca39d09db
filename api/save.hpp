// Writing a model so that it runs alone.
#pragma once

#include "models/network.hpp"
#include "refcnn/convert.hpp"

namespace refcnn {

void require_model_extension(const std::filesystem::path& path);

/// As save_model(). It replaces none of the files in `kept`.
Written save_network(const std::filesystem::path& path, const Network& network,
                     std::optional<DType> dtype = {},
                     const std::vector<std::filesystem::path>& kept = {});

}  // namespace refcnn

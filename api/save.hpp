// Writing a model so that it runs alone.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// Writes a .safetensors file with the description in its metadata, or a .json description with
/// its weights in a safetensors file beside it. `dtype` casts the floating-point weights. Returns
/// the files written.
std::vector<std::filesystem::path> save_network(const std::filesystem::path& path,
                                                const Network& network,
                                                std::optional<DType> dtype = {});

}  // namespace refcnn

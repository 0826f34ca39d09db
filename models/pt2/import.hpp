// torch.export programs as networks.
#pragma once

#include <map>
#include <optional>

#include "models/network.hpp"

namespace refcnn {

/// Nothing where the zip archive is not a .pt2. `path` is empty for content from memory.
std::optional<Network> import_pt2(const Bytes& content, const std::filesystem::path& path,
                                  const Limits& limits);

/// For each FX node of a .pt2 whose value, as that node returns it, is a layer's output or an
/// input: the layer's name. Nodes inside no_grad and autocast blocks are not listed, but the
/// results of such blocks are. An operator with several results is listed by its getitem nodes.
std::map<std::string, std::string> pt2_layer_names(const Bytes& content, const Limits& limits = {});

/// The operators that import_pt2() takes, in alphabetical order.
std::vector<std::string> aten_operator_names();

}  // namespace refcnn

// Weights that a state dict holds in parts, as pruning, weight norm and spectral norm leave them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "refcnn/checkpoint.hpp"

namespace refcnn {

struct ComposedWeight {
  /// Under the key that the plain weight would have. It is computed at its first use.
  NamedTensor weight;
  std::vector<std::string> part_keys;
};

/// The weights that the entries hold in parts. One may be a part of a later one. Spectral norm
/// needs to know which keys are those of transposed convolutions, whose outputs are their second
/// axis.
std::vector<ComposedWeight> composed_weights(
    const std::vector<const NamedTensor*>& entries,
    const std::function<bool(const std::string& key)>& is_transposed);

/// The key of the weight that `key` may be a part of, or else `key`.
std::string plain_key(std::string key);

}  // namespace refcnn

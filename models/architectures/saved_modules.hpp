// Using the modules of a network that was pickled whole.
#pragma once

#include "loaders/reading.hpp"
#include "models/description/description.hpp"

namespace refcnn {

/// Gives the layers of a known architecture the strides, pools and activations of the modules under
/// the key `container`. Throws where a module has code of its own, or has no place among the
/// layers. Modules around `weights_key` are left aside, because the user chose a part of them.
/// Returns false where the weights are a bare state dict.
bool apply_saved_modules(const SavedNetwork& saved, const std::string& container,
                         const std::string& weights_key, std::vector<DescribedLayer>& layers);

}  // namespace refcnn

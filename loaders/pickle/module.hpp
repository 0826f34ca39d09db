// The settings of a pickled torch.nn.Module.
#pragma once

#include "loaders/pickle/value.hpp"

namespace refcnn::pickle {

/// `attributes` is the __dict__ of `object`.
SavedModule saved_module(const Pickled& object, const Pickled& attributes, Reading& reading);

}  // namespace refcnn::pickle

// A model with each batch norm folded into the layer before it.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// A folded layer keeps the keys of its weights, and takes the name of the batch norm whose values
/// it now gives. A note names the batch norms that no layer can take.
Network with_batch_norm_folded(const Network& network);

}  // namespace refcnn

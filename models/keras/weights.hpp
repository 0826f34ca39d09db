// Giving each layer of a Keras model its weights.
#pragma once

#include "loaders/keras.hpp"
#include "models/keras/config.hpp"

namespace refcnn {

/// Fills KerasLayer::weights. Throws where a layer has other weights than its settings call for.
void bind_keras_weights(KerasModel& model, const KerasFile& file, const Checkpoint& checkpoint);

}  // namespace refcnn

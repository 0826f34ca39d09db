// Keras's .h5 and .keras files as networks.
#pragma once

#include "loaders/keras.hpp"
#include "models/model_file.hpp"

namespace refcnn {

/// Whether it is an HDF5 file or a .keras archive.
bool holds_keras(const ModelFile& file);

Network import_keras(const ModelFile& file);

/// The same for what has been read from the file.
Network keras_network(const KerasFile& stored, Checkpoint checkpoint, const ModelFile& file);

}  // namespace refcnn

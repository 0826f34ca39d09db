// What TensorFlow Lite's metadata says about a model's pictures and classes.
#pragma once

#include "loaders/tflite.hpp"
#include "models/network.hpp"

namespace refcnn::tflite {

/// `content` is the whole file, which may end in a zip archive of labels.
void apply_metadata(const TfliteModel& model, const Bytes& content, Reading& reading,
                    Network& network);

}  // namespace refcnn::tflite

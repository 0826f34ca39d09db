// TensorFlow Lite's files as networks.
#pragma once

#include "models/model_file.hpp"

namespace refcnn {

Network import_tflite(const ModelFile& file);

}  // namespace refcnn

// JPEG files, decoded by the library that Pillow, OpenCV and TensorFlow use.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// Gray or RGB, as it is stored: not yet turned upright.
Image decode_jpeg(const Bytes& content, const ImageLoadOptions& options);

}  // namespace refcnn

// The EXIF orientation of a picture.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// From 1 to 8, for a JPEG, PNG or WebP file. It is 1, upright, where the tag is absent or damaged.
int exif_orientation(const Bytes& content);

}  // namespace refcnn

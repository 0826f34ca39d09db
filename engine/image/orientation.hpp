#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// Mirrors and turns a picture that is stored in an EXIF orientation, from 1 to 8.
Image upright(Image image, int orientation);

}  // namespace refcnn

// BMP files. stb_image misplaces the palette or the pixels after some of their headers.
#pragma once

#include "refcnn/image.hpp"

namespace refcnn {

/// RGB or RGBA, with the values that Pillow gives.
Image decode_bmp(const Bytes& content, const ImageLoadOptions& options);

}  // namespace refcnn

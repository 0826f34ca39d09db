#include "loaders/webp.hpp"

#include "core/fail.hpp"
#include "loaders/pictures.hpp"

#ifdef REFCNN_WEBP

#include <webp/decode.h>
#include <webp/demux.h>

namespace refcnn {

Image decode_webp(const Bytes& content, const ImageLoadOptions& options) {
  const WebPData file{reinterpret_cast<const std::uint8_t*>(content.view.data()),
                      content.view.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK) {
    fail("the picture's header is damaged or truncated");
  }
  require_picture_size(features.width, features.height, options.limits);
  // This decoder reads a still picture as an animation of one frame, and gives RGBA by default.
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&file, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  std::uint8_t* rgba = nullptr;
  int time = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &time) == 0) {
    fail("the picture is damaged or truncated");
  }
  return copy_image(
      {rgba, canvas.canvas_width, canvas.canvas_height, PixelFormat::kRgba},
      options.alpha && features.has_alpha != 0 ? PixelFormat::kRgba : PixelFormat::kRgb);
}

}  // namespace refcnn

#else

refcnn::Image refcnn::decode_webp(const Bytes&, const ImageLoadOptions&) {
  fail("this build of refcnn reads no WebP (REFCNN_WEBP is off): convert the picture to PNG");
}

#endif

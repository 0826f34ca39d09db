// Boxes and masks.
#include <algorithm>

#include "c_interface/handles.hpp"
#include "refcnn/detect.hpp"

using namespace refcnn;
using namespace refcnn::c;

namespace {

Image picture_at(const refcnn_model* model, const char* path) {
  return load_image(path_of(path), required(model, "model")->model.options().image_load);
}

void detect_into(const refcnn_model* model, const ImageView& picture, refcnn_detections* found) {
  thread_local std::vector<Detection> detections;
  thread_local std::vector<refcnn_detection> items;
  *required(found, "found") = {};
  detections = detect(required(model, "model")->model, picture);
  items.clear();
  for (const auto& [index, label, score, box] : detections) {
    items.push_back({index, label.c_str(), score, box.left, box.top, box.right, box.bottom});
  }
  *found = {items.data(), items.size()};
}

void segment_into(const refcnn_model* model, const ImageView& picture, refcnn_mask* mask) {
  thread_local Tensor last;
  *required(mask, "mask") = {};
  last = segment(required(model, "model")->model, picture).mask;
  *mask = {last.values<int32_t>().data(), picture.width, picture.height};
}

}  // namespace

refcnn_status refcnn_model_detect(const refcnn_model* model, const refcnn_image* image,
                                  refcnn_detections* found) {
  return guarded([&] { detect_into(model, pixels_of(*required(image, "image")), found); });
}

refcnn_status refcnn_model_detect_file(const refcnn_model* model, const char* path,
                                       refcnn_detections* found) {
  return guarded([&] { detect_into(model, picture_at(model, path).view(), found); });
}

refcnn_status refcnn_model_segment(const refcnn_model* model, const refcnn_image* image,
                                   refcnn_mask* mask) {
  return guarded([&] { segment_into(model, pixels_of(*required(image, "image")), mask); });
}

refcnn_status refcnn_model_segment_file(const refcnn_model* model, const char* path,
                                        refcnn_mask* mask) {
  return guarded([&] { segment_into(model, picture_at(model, path).view(), mask); });
}

refcnn_status refcnn_model_draw(const refcnn_model* model, const refcnn_image* image, uint8_t* rgb,
                                size_t count) {
  return guarded([&] {
    const Model& own = required(model, "model")->model;
    const ImageView picture = pixels_of(*required(image, "image"));
    const Image drawing = own.task().segments() ? drawn(picture, segment(own, picture))
                                                : drawn(picture, detect(own, picture));
    if (count != drawing.pixels.size())
      fail("the drawing has {} bytes, but the array has {}", drawing.pixels.size(), count);
    std::ranges::copy(drawing.pixels, required(rgb, "rgb"));
  });
}

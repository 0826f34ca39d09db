// From a map of scores to each pixel's class.
#include <cmath>
#include <map>

#include "api/loaded_model.hpp"
#include "api/picture_input.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "models/task.hpp"
#include "tasks/score_kind.hpp"
#include "tasks/task_output.hpp"

namespace refcnn {
namespace {

struct ClassMap {
  int64_t height, width;
  std::vector<int64_t> classes;
};

/// A lone score is that of class 1, against a background of class 0.
std::vector<int64_t> foreground_of(std::span<const float> scores, ScoreKind kind,
                                   double confidence) {
  const auto [least, most] = std::ranges::minmax(scores);
  double threshold = confidence;
  if (kind == ScoreKind::kLogProbabilities) {
    threshold = std::log(confidence);
  } else if (kind != ScoreKind::kProbabilities && (least < 0 || most > 1)) {
    threshold = std::log(confidence) - std::log1p(-confidence);
  }
  std::vector<int64_t> classes;
  for (const float score : scores) classes.push_back(score > float(threshold) ? 1 : 0);
  return classes;
}

ClassMap class_map(const Model& model, const std::vector<Tensor>& outputs) {
  const std::shared_ptr<SizedModel> sized = state_of(model).any_size();
  const Graph& graph = sized->graph();
  require_fitting_task(state_of(model).network, graph);
  const size_t index = task_outputs(graph, Task::kSegment).scores;
  const NodeId id = graph.outputs[index].node;
  const Node& node = graph.nodes[id];
  const Tensor output = task_output(graph, outputs, index);
  Shape shape = output.shape();
  const bool last = has_channels_last(node, shape);
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  const int64_t channels = shape[last ? 3 : 1];
  ClassMap map{shape[last ? 1 : 2], shape[last ? 2 : 3]};
  if (channels == 1 && !node.element.is_real() && !node.element.quantization) {
    map.classes = outputs[index].to_vector<int64_t>();
    return map;
  }
  const std::span<const float> scores = output.values<float>();
  if (channels == 1) {
    map.classes =
        foreground_of(scores, score_kinds(graph)[id], model.task().confidence.value_or(0.5));
    return map;
  }
  const int64_t area = map.height * map.width;
  const auto score = [&](int64_t pixel, int64_t channel) {
    return scores[last ? pixel * channels + channel : channel * area + pixel];
  };
  map.classes.resize(area);
  for (int64_t pixel = 0; pixel < area; ++pixel) {
    int64_t& best = map.classes[pixel];
    for (int64_t channel = 1; channel < channels; ++channel) {
      if (score(pixel, channel) > score(pixel, best)) best = channel;
    }
  }
  return map;
}

/// For each of the picture's pixels on one axis, the map's cell under its centre, or else -1. The
/// picture runs from `start` to `end`, as shares of the map.
Shape cells_under(int64_t pixels, double start, double end, int64_t cells) {
  Shape found;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const double at = start + (end - start) * (double(pixel) + 0.5) / double(pixels);
    found.push_back(at >= 0 && at < 1 ? std::min(int64_t(at * double(cells)), cells - 1) : -1);
  }
  return found;
}

Tensor mask_over_picture(const ClassMap& map, const Framing& framing) {
  const auto width = double(framing.input_width), height = double(framing.input_height);
  const Box& place = framing.place;
  const Shape columns =
      cells_under(framing.picture_width, place.left / width, place.right / width, map.width);
  std::vector<std::int32_t> mask;
  mask.reserve(element_count(Shape{framing.picture_height, framing.picture_width}));
  for (const int64_t row :
       cells_under(framing.picture_height, place.top / height, place.bottom / height, map.height)) {
    for (const int64_t column : columns) {
      mask.push_back(row < 0 || column < 0 ? -1
                                           : std::int32_t(map.classes[row * map.width + column]));
    }
  }
  return {{framing.picture_height, framing.picture_width}, std::move(mask)};
}

std::vector<Region> regions_of(const Tensor& mask, const std::vector<std::string>& labels) {
  const int64_t width = mask.shape()[1];
  std::map<int64_t, Region> by_class;
  for (int64_t y = 0; y < mask.shape()[0]; ++y) {
    const std::span<const std::int32_t> row = mask.values<std::int32_t>().subspan(y * width, width);
    for (int64_t x = 0, end = 0; x < width; x = end) {
      while (end < width && row[end] == row[x]) ++end;
      if (row[x] < 0) continue;
      Region& region = by_class[row[x]];
      if (region.pixels == 0) region.box = {double(x), double(y)};
      region.pixels += end - x;
      region.box = {std::min(region.box.left, double(x)), region.box.top,
                    std::max(region.box.right, double(end)), double(y + 1)};
    }
  }
  std::vector<Region> regions;
  for (const auto& [index, region] : by_class) {
    regions.push_back({index, index < std::ssize(labels) ? labels[index] : "", region.pixels,
                       double(region.pixels) / double(mask.size()), region.box});
  }
  std::ranges::stable_sort(regions, std::greater(), &Region::pixels);
  return regions;
}

}  // namespace

Segmentation segmentation_in(const Model& model, const std::vector<Tensor>& outputs,
                             const Framing& framing) {
  if (!model.task().segments()) fail("open the model with {} to get masks", option::kSegment);
  require_pixels_in(framing);
  ClassMap map = class_map(model, outputs);
  const Tensor mask = mask_over_picture(map, framing);
  return {Tensor({1, map.height, map.width}, std::move(map.classes)), mask,
          regions_of(mask, model.labels())};
}

Segmentation segment(const Model& model, const ImageView& picture) {
  const std::vector<Tensor> outputs = model.run({picture_for_run(model, picture, 0)});
  return segmentation_in(model, outputs, framing_of(model, picture));
}

}  // namespace refcnn

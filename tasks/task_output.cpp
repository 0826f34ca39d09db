#include "tasks/task_output.hpp"

#include <cmath>

#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "models/task.hpp"

namespace refcnn {
namespace {

void require_fitting_mask(const Network& network, const Node& map) {
  const int64_t channels =
      map.shape.size() == 3 ? 1 : map.shape[has_channels_last(map, map.shape) ? 3 : 1];
  const bool holds_classes = channels == 1 && !map.element.is_real() && !map.element.quantization;
  if (network.task.confidence && (holds_classes || channels > 1)) {
    fail("{} is for a map with one score, and this has {}", option::kConfidence,
         holds_classes ? "classes" : std::to_string(channels));
  }
  const int64_t classes = std::max<int64_t>(channels, 2);
  if (!holds_classes && !network.labels.empty() && std::ssize(network.labels) != classes) {
    fail("there are {} labels, but the model tells {} classes apart", network.labels.size(),
         classes);
  }
}

}  // namespace

bool has_channels_last(const Node& map, const Shape& shape) {
  return shape.size() == 4 && (map.channel_axis == 3 || (shape[3] == 1 && shape[1] > 1));
}

void require_fitting_task(const Network& network, const Graph& graph) {
  if (!network.task.kind) return;
  const Task kind = *network.task.kind;
  const Node& scores = graph.nodes[graph.outputs[task_outputs(graph, kind).scores].node];
  if (kind == Task::kSegment) return require_fitting_mask(network, scores);
  const int64_t classes = kind == Task::kYoloV8   ? scores.shape[1] - 4
                          : kind == Task::kYoloV5 ? scores.shape[2] - 5
                                                  : scores.shape[2];
  // An SSD's labels may leave out the background.
  const int64_t unnamed = classes - std::ssize(network.labels);
  if (!network.labels.empty() && unnamed != 0 && !(unnamed == 1 && kind == Task::kSsd)) {
    fail("there are {} labels, but the model finds {} classes", network.labels.size(), classes);
  }
}

Tensor task_output(const Graph& graph, const std::vector<Tensor>& outputs, size_t index) {
  if (outputs.size() != graph.outputs.size()) {
    fail("the model has {} outputs, but {} were given", graph.outputs.size(), outputs.size());
  }
  const auto& [name, id] = graph.outputs[index];
  const Node& node = graph.nodes[id];
  const Shape& shape = outputs[index].shape();
  if (shape.size() != node.shape.size() || shape[0] != 1 || outputs[index].size() == 0) {
    fail("output '{}' is {}, but boxes and masks are found in one sample at a time", name,
         shape_text(shape));
  }
  const Tensor real = dequantized(outputs[index], tensor_info(name, shape, node.element));
  const std::vector<float> values = real.to_vector<float>();
  if (std::ranges::any_of(values, [](float value) { return std::isnan(value); })) {
    fail("output '{}' holds NaN", name);
  }
  return {shape, values};
}

void require_pixels_in(const Framing& framing) {
  const Box& place = framing.place;
  if (std::min({framing.picture_width, framing.picture_height, framing.input_width,
                framing.input_height}) < 1 ||
      !(place.right > place.left && place.bottom > place.top)) {
    fail("the framing has no pixels");
  }
}

}  // namespace refcnn

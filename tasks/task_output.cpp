#include "tasks/task_output.hpp"

#include <cmath>

#include "api/values.hpp"
#include "core/fail.hpp"

namespace refcnn {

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

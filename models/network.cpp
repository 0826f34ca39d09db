// From a network and the shapes of its inputs to a graph.
#include "models/network.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "graph/batch.hpp"
#include "models/size_conditions.hpp"

namespace refcnn {
namespace {

/// Such as "?x3x224x224".
std::string pattern_text(const NetworkInput& input) {
  std::string text;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    text += (axis > 0 ? "x" : "") + (input.free[axis] ? "?" : std::to_string(input.shape[axis]));
  }
  return text.empty() ? "scalar" : text;
}

/// Any first axis passes.
void require_fit(const NetworkInput& input, const Shape& shape) {
  bool fits = shape.size() == input.shape.size();
  for (size_t axis = 1; fits && axis < shape.size(); ++axis) {
    fits = input.free[axis] || shape[axis] == input.shape[axis];
  }
  if (!fits) {
    fail("input '{}' is {}, but the model takes {}", input.name, shape_text(shape),
         pattern_text(input));
  }
  if (element_count(shape) == 0)
    fail("input '{}' is {}, which is empty", input.name, shape_text(shape));
}

std::vector<Shape> usual_shapes(const Network& network) {
  std::vector<Shape> shapes;
  for (const NetworkInput& input : network.inputs) {
    if (std::count(input.shape.begin(), input.shape.end(), -1) > 0) {
      fail("input '{}' is {}, with no usual size: give one with {}", input.name,
           pattern_text(input), option::kInputShapes);
    }
    shapes.push_back(input.shape);
  }
  return shapes;
}

void require_conditions(const Network& network, const std::vector<Shape>& shapes) {
  std::map<std::string, Shape> named;
  for (size_t i = 0; i < shapes.size(); ++i) named[network.inputs[i].name] = shapes[i];
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (const std::string& condition : network.inputs[i].conditions) {
      if (condition_holds(condition, named)) continue;
      fail("input '{}' is {}, but the model was exported for sizes where {}",
           network.inputs[i].name, shape_text(shapes[i]), condition);
    }
  }
}

Graph build(const Network& network, std::vector<Shape> shapes) {
  if (shapes.size() != network.inputs.size()) {
    fail("the model has {} inputs, but {} were given", network.inputs.size(), shapes.size());
  }
  const NetworkInput* rebatched = nullptr;
  int64_t batch = 0;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const NetworkInput& input = network.inputs[i];
    require_fit(input, shapes[i]);
    if (shapes[i].empty() || input.free[0] || shapes[i][0] == input.shape[0]) continue;
    rebatched = &input;
    batch = shapes[i][0];
  }
  require_conditions(network, shapes);
  if (rebatched == nullptr) return network.build(shapes);

  for (Shape& shape : shapes) {
    if (shape.empty() || shape[0] != batch) {
      fail("input '{}' must be {}, unless all inputs have the same new batch size", rebatched->name,
           pattern_text(*rebatched));
    }
    shape[0] = rebatched->shape[0];
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    const NetworkInput& input = network.inputs[i];
    if (!input.free[0] && input.shape[0] != shapes[i][0]) {
      fail("the model's inputs differ in their first axis, so '{}' must be {}", rebatched->name,
           pattern_text(*rebatched));
    }
  }
  const Graph graph = network.build(shapes);
  return within(fmt::format("the model was made for a batch of {} and cannot take {}",
                            rebatched->shape[0], batch),
                [&] { return with_batch(graph, batch, network.limits); });
}

}  // namespace

Graph build_graph(const Network& network, const std::vector<Shape>& input_shapes) {
  return in_file(network.file, [&] {
    return build(network, input_shapes.empty() ? usual_shapes(network) : input_shapes);
  });
}

Graph sample_graph(const Network& network) {
  for (const int64_t size : {256, 224, 384, 16000, 28, 3, 1}) {
    std::vector<Shape> shapes;
    for (const NetworkInput& input : network.inputs) {
      Shape& shape = shapes.emplace_back(input.shape);
      std::replace(shape.begin(), shape.end(), int64_t{-1}, size);
    }
    try {
      return build_graph(network, shapes);
    } catch (const Error&) {
      // Another size may fit. If none does, the call below says what is missing.
    }
  }
  return build_graph(network);
}

}  // namespace refcnn

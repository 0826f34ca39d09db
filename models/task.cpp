#include "models/task.hpp"

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"

namespace refcnn {
namespace {

void require_share(std::string_view name, std::optional<double> value) {
  if (value && !(*value >= 0 && *value <= 1))
    fail("{} is {}, but must be from 0 to 1", name, *value);
}

bool task_reads(Task task, const Shape& shape) {
  if (task == Task::kSegment) return shape.size() == 3 || shape.size() == 4;
  return shape.size() == 3 && (task == Task::kYoloV8 ? shape[1] > 4 : shape[2] > 5);
}

std::optional<TaskOutputs> ssd_outputs(const Graph& graph) {
  const auto is_named_for_boxes = [&](size_t i) {
    return matches_glob("*box*", graph.outputs[i].name) ||
           matches_glob("loc*", graph.outputs[i].name);
  };
  std::optional<TaskOutputs> found;
  for (size_t scores = 0; scores < graph.outputs.size(); ++scores) {
    for (size_t boxes = 0; boxes < graph.outputs.size(); ++boxes) {
      const Shape& shape = graph.nodes[graph.outputs[scores].node].shape;
      if (scores == boxes || shape.size() != 3 || shape[2] < 2) continue;
      if (graph.nodes[graph.outputs[boxes].node].shape != Shape{shape[0], shape[1], 4}) continue;
      // With four classes, the two have one shape.
      if (!found || (is_named_for_boxes(boxes) && !is_named_for_boxes(found->boxes))) {
        found = {scores, boxes};
      }
    }
  }
  return found;
}

/// Where scores share a tensor with coordinates in pixels, 8 bits leave nothing of them.
void require_fine_scores(const Graph& graph, const GraphOutput& output) {
  constexpr float kCoarsestStep = 0.05F;
  const Node* node = &graph.nodes[output.node];
  while (!node->element.quantization && node->inputs.size() == 1 &&
         (traits_of(node->op).role == Role::kMoves || std::holds_alternative<Cast>(node->op))) {
    node = &graph.nodes[node->inputs[0]];
  }
  if (!node->element.quantization || node->element.quantization->scale <= kCoarsestStep) return;
  fail(
      "output '{}' is quantized in steps of {:.3g}, which lose its scores: quantize the model with "
      "its outputs left in float, without {}",
      output.name, node->element.quantization->scale, option::kIntegerIo);
}

}  // namespace

TaskOutputs task_outputs(const Graph& graph, Task task) {
  constexpr std::array kReads = {"", "1 x (4 + classes) x boxes", "1 x boxes x (5 + classes)",
                                 "1 x boxes x classes and 1 x boxes x 4",
                                 "a map of scores or classes"};
  const Shape& input = graph.nodes[graph.inputs[0]].shape;
  if (input.size() != 4) {
    fail("{} is for a model that takes a picture, but the input is {}", task_name(task),
         shape_text(input));
  }
  std::vector<std::string> shapes;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const Shape& shape = graph.nodes[graph.outputs[i].node].shape;
    if (task != Task::kSsd && task_reads(task, shape)) {
      if (task != Task::kSegment) require_fine_scores(graph, graph.outputs[i]);
      return {i, i};
    }
    shapes.push_back(shape_text(shape));
  }
  if (const auto found = task == Task::kSsd ? ssd_outputs(graph) : std::nullopt) return *found;
  fail("{} reads {}, but the model gives {}", task_name(task), kReads.at(static_cast<size_t>(task)),
       listed(shapes));
}

Network with_task(Network network, const TaskSettings& overrides) {
  TaskSettings& task = network.task;
  // The labels are those of the task's classes, and fit no bare output.
  if (overrides.kind == Task::kNone && (task.detects() || task.segments())) network.labels.clear();
  if (overrides.kind && overrides.kind != task.kind) task = {overrides.kind};
  if (task.kind == Task::kNone) task = {};
  if (overrides.confidence) task.confidence = overrides.confidence;
  if (overrides.iou) task.iou = overrides.iou;
  require_share(option::kConfidence, task.confidence);
  require_share(option::kIou, task.iou);
  if ((task.iou && !task.detects()) || (task.confidence && !task.kind)) {
    fail("{} is for a model that finds boxes: say how it gives them with {}",
         task.iou ? option::kIou : option::kConfidence, option::kDetect);
  }
  if (!task.kind) return network;
  network.build = [own = network.build, kind = *task.kind](const std::vector<Shape>& shapes) {
    Graph graph = own(shapes);
    task_outputs(graph, kind);
    return graph;
  };
  return network;
}

}  // namespace refcnn

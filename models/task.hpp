// A network's task, and finding the outputs that it reads.
#pragma once

#include "models/network.hpp"

namespace refcnn {

/// In the order of Task.
constexpr std::array kTaskNames = {"none", "yolov8", "yolov5", "ssd", "segment"};
inline std::string task_name(Task task) { return kTaskNames.at(static_cast<size_t>(task)); }

/// Applies `overrides`. The network then has a kind only if it has a task, and builds only graphs
/// whose outputs fit that.
Network with_task(Network network, const TaskSettings& overrides);

/// Indices into Graph::outputs, which are the same where one output holds all.
struct TaskOutputs {
  size_t scores = 0, boxes = 0;
};

/// Throws where the graph has no such outputs, or has quantized them past use.
TaskOutputs task_outputs(const Graph& graph, Task task);

}  // namespace refcnn

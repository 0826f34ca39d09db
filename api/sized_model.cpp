#include "api/sized_model.hpp"

#include <algorithm>
#include <thread>

#include <cmath>
#include "api/values.hpp"
#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/strided.hpp"
#include "reference/reference.hpp"

namespace refcnn {
namespace {

constexpr int kMostThreads = 256;

/// A file may hold its elements at any address, but a kernel needs them aligned.
Tensor aligned_tensor(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % dtype_size(tensor.dtype()) == 0)
    return tensor;
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {tensor.dtype(), tensor.shape(), Bytes{*copy, copy}};
}

void require_float32_range(const std::string& name, const Tensor& input) {
  if (input.dtype() != DType::kFloat64) return;
  for (const double value : input.to_vector<double>()) {
    if (std::isinf(value) || !std::isinf(rounded_to(DType::kFloat32, value))) continue;
    fail("input '{}' holds {}, which is too large for float32; the reference back end takes it",
         name, value);
  }
}

}  // namespace

int thread_count(int asked) {
  if (asked < 0 || asked > kMostThreads) {
    fail("{} is {}, but must lie between 0 (one for each core) and {}", option::kThreads, asked,
         kMostThreads);
  }
  return asked > 0 ? asked : std::clamp<int>(std::thread::hardware_concurrency(), 1, kMostThreads);
}

RunBuffers::RunBuffers(const Graph& graph, const std::vector<Tensor>& given) {
  const std::vector<Tensor> stored = stored_inputs(graph, given);
  for (size_t i = 0; i < stored.size(); ++i) {
    const DType dtype = graph.nodes[graph.inputs[i]].element.dtype;
    require_float32_range(graph.nodes[graph.inputs[i]].name, stored[i]);
    aligned_inputs_.push_back(aligned_tensor(stored[i].cast(dtype)));
    input_pointers_.push_back(aligned_inputs_.back().bytes().data());
  }
  for (const GraphOutput& output : graph.outputs) {
    const Node& node = graph.nodes[output.node];
    const auto room = std::make_shared<std::vector<std::byte>>(element_count(node.shape) *
                                                               dtype_size(node.element.dtype));
    results_.emplace_back(node.element.dtype, node.shape, Bytes{*room, room});
    output_pointers_.push_back(room->data());
  }
}

SizedModel::SizedModel(Graph graph, const ModelOptions& options,
                       std::shared_ptr<PackedWeights> shared_weights)
    : graph_(std::move(graph)),
      backend_(options.backend),
      threads_(thread_count(options.threads)),
      plan_options_{.isa = options.isa, .shared_weights = std::move(shared_weights)} {}

const Plan& SizedModel::plan() {
  const std::lock_guard lock(mutex_);
  if (!plan_) plan_.emplace(graph_, plan_options_);
  return *plan_;
}

std::vector<Tensor> SizedModel::run(const std::vector<Tensor>& inputs, Backend backend) {
  if (backend == Backend::kReference) return run_reference(graph_, stored_inputs(graph_, inputs));
  const RunBuffers buffers(graph_, inputs);
  std::unique_ptr<Executor> executor;
  if (const std::lock_guard lock(mutex_); !idle_executors_.empty()) {
    executor = std::move(idle_executors_.back());
    idle_executors_.pop_back();
  }
  if (!executor) executor = std::make_unique<Executor>(plan(), threads_);
  executor->run(buffers.inputs(), buffers.outputs());
  const std::lock_guard lock(mutex_);
  idle_executors_.push_back(std::move(executor));
  return buffers.results();
}

std::vector<Tensor> SizedModel::trace(const std::vector<Tensor>& inputs, Checkpoint& layers) const {
  std::map<std::string, Shape> source_orders;
  for (const Node& node : graph_.nodes) {
    if (!node.source_order.empty()) source_orders[node.name] = node.source_order;
  }
  const auto add = [&](const std::string& name, const Tensor& value) {
    const auto order = source_orders.find(name);
    layers.add(name, order != source_orders.end() ? permuted(value, order->second) : value);
  };
  if (backend_ == Backend::kReference) {
    const auto observe = [&](const Node& node, const Array& value) {
      if (!std::holds_alternative<Constant>(node.op)) add(node.name, to_tensor(value));
    };
    return run_reference(graph_, stored_inputs(graph_, inputs), observe);
  }
  PlanOptions options = plan_options_;
  options.whole_batch = true;
  const RunBuffers buffers(graph_, inputs);
  Executor(Plan(graph_, options), threads_).trace(buffers.inputs(), buffers.outputs(), add);
  // An output that only rearranges another layer has no step of its own.
  for (size_t i = 0; i < graph_.outputs.size(); ++i) {
    const std::string& name = graph_.nodes[graph_.outputs[i].node].name;
    if (layers.find(name) == nullptr) add(name, buffers.results()[i]);
  }
  return buffers.results();
}

}  // namespace refcnn

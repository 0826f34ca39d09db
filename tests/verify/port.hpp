// A small network, and ports of it that make a mistake.
#pragma once

#include "api/sized_model.hpp"
#include "core/strided.hpp"
#include "reference/reference.hpp"
#include "support/graphs.hpp"
#include "support/support.hpp"
#include "verify/verify.hpp"

namespace refcnn::test {

/// Makes a port's mistake in the op of the named layer.
using Change = std::function<void(const std::string&, Op&)>;

inline Graph network(const Change& change = {}) {
  unsigned seed = 0;
  const auto weight = [&](const Shape& shape, float low = -0.5, float high = 0.5) {
    return Weight{random_tensor(shape, ++seed, low, high)};
  };
  GraphBuilder builder;
  NodeId last = builder.add("input", Input{{1, 3, 12, 10}});
  const auto add = [&](const std::string& name, Op op, std::vector<NodeId> others = {}) {
    if (change) change(name, op);
    others.insert(others.begin(), last);
    return last = builder.add(name, std::move(op), others);
  };
  add("conv1", Conv{weight({4, 3, 3, 3}), weight({4}), {}, {1}});
  add("bn", BatchNorm{weight({4}, 0.5, 2), weight({4}), weight({4}), weight({4}, 0.2F, 1)});
  const NodeId shortcut = add("act", Unary{Unary::kLeakyRelu, 0.2});
  add("conv2", Conv{weight({4, 4, 3, 3}), weight({4}), {}, {1}});
  add("add", Binary{}, {shortcut});
  add("pool", Pool{Pool::kMax, {3}, {2}});
  add("mean", AdaptivePool{AdaptivePool::kAverage, {2}});
  add("flatten", Reshape{Reshape::kFlatten});
  builder.add_output("output", add("fc", Linear{weight({10, 16}), weight({10})}));
  return builder.finish();
}

/// In float32. `store` may alter a tensor, or drop it.
using Store = std::function<std::optional<Tensor>(const std::string&, Array)>;

inline Tensor run_fast(Graph graph, const std::vector<Tensor>& inputs) {
  return SizedModel(std::move(graph), {}).run(inputs, Backend::kFast)[0];
}

inline Report verified(const Change& change, const Store& store, double work = 1e12) {
  const Graph model = network();
  const std::vector<Tensor> inputs = random_inputs(model, 1);
  Checkpoint trace;
  run_reference(network(change), inputs, [&](const Node& node, const Array& value) {
    if (const auto kept = store(node.name, value))
      trace.add(node.name, kept->cast(DType::kFloat32));
  });
  return verify::verify_layers(model, {{0, {inputs[0]}}}, trace, {run_fast, work});
}

inline const Store kAll = [](const std::string&, Array value) {
  return to_tensor(std::move(value));
};
inline const Store kOutput = [](const std::string& name, Array value) {
  return name == "fc" ? std::optional(to_tensor(std::move(value))) : std::nullopt;
};
inline const Store kFlatChannelsLast = [](const std::string&, Array value) {
  const Tensor tensor = to_tensor(std::move(value));
  return (tensor.rank() == 4 ? permuted(tensor, {0, 2, 3, 1}) : tensor).reshaped({tensor.size()});
};

template <class T, class Action>
Change in(const std::string& layer, Action action) {
  return [=](const std::string& name, Op& op) {
    if (name == layer) action(std::get<T>(op));
  };
}

}  // namespace refcnn::test

// From a description's layers to a graph.
#include "core/fail.hpp"
#include "core/text.hpp"
#include "models/description/description.hpp"

namespace refcnn {
namespace {

/// `last` is the newest node of the builder.
NodeId node_named(const GraphBuilder& builder, const std::string& name, NodeId last) {
  if (const std::optional<NodeId> node = builder.find(name)) return *node;
  std::vector<std::string> names;
  for (NodeId id = 0; id <= last; ++id) names.push_back(builder.node(id).name);
  fail("no input or earlier layer is named '{}'{}", name, suggestion(name, names));
}

/// Says which stored tensors a layer was given, for an error that they may have caused.
std::string weights_text(const Op& op) {
  std::vector<std::string> parts;
  for (const auto& [field, weight] : weights_of(op)) {
    if (weight->key.empty()) continue;
    parts.push_back(fmt::format("'{}' is {}", weight->key, shape_text(weight->tensor.shape())));
  }
  return parts.empty() ? "" : " (" + listed(parts) + ")";
}

}  // namespace

std::vector<NodeId> layer_inputs(const GraphBuilder& builder, const DescribedLayer& layer,
                                 NodeId previous) {
  if (layer.inputs.empty() && !std::holds_alternative<Constant>(layer.op)) return {previous};
  std::vector<NodeId> inputs;
  within("layer '" + layer.name + "'", [&] {
    for (const std::string& name : layer.inputs) {
      inputs.push_back(node_named(builder, name, previous));
    }
  });
  return inputs;
}

NodeId add_layer(GraphBuilder& builder, const DescribedLayer& layer, NodeId previous) {
  std::vector<NodeId> inputs = layer_inputs(builder, layer, previous);
  std::vector<Op> ops = {layer.op};
  within("layer '" + layer.name + "'", [&] {
    if (layer.fit) layer.fit(ops[0], builder.shape(inputs[0]));
    if (layer.steps) ops = layer.steps(builder.shape(inputs[0]));
  });
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    const std::string name = fmt::format("{}.{}", layer.name, op_name(ops[i]));
    inputs = {builder.add(builder.unused_name(name), ops[i], inputs)};
  }
  try {
    const NodeId id = builder.add(layer.name, ops.back(), inputs);
    builder.set_source_order(id, layer.source_order);
    return id;
  } catch (const Error& error) {
    throw Error(error.cause() + weights_text(layer.op), error.file());
  }
}

Graph assemble(const Description& description, const std::vector<Shape>& input_shapes,
               const Limits& limits) {
  GraphBuilder builder(limits);
  NodeId previous = 0;
  for (size_t i = 0; i < description.inputs.size(); ++i) {
    previous = builder.add(description.inputs[i].name,
                           Input{input_shapes[i], description.inputs[i].element});
  }
  for (const DescribedLayer& layer : description.layers)
    previous = add_layer(builder, layer, previous);
  if (description.outputs.empty()) builder.add_output("output", previous);
  for (const DescribedOutput& output : description.outputs) {
    builder.add_output(output.name, within("'outputs'", [&] {
                         return node_named(builder, output.layer, previous);
                       }));
  }
  return builder.finish();
}

}  // namespace refcnn

#include "emit/function.hpp"

#include <map>

#include "core/format.hpp"
#include "emit/layers.hpp"
#include "emit/tensors.hpp"

namespace refcnn::emit {
namespace {

std::string summary(const Graph& graph, const FusedLayer& layer) {
  const Node& head = graph.nodes[layer.head];
  const std::string text =
      fmt::format("{}: {}, {}", head.name, op_name(head.op), shape_text(head.shape));
  return layer.last == layer.head ? text : text + ", fused up to " + graph.nodes[layer.last].name;
}

void trace(Writer& writer, const std::string& macro, const Node& node, const CTensor& value) {
  writer.append(fmt::format("#ifdef {}\n", macro));
  const Shape order = plain_order(value.shape.size());
  const bool is_ready = value.lies_as(order) && value.is_real();
  const CTensor plain = is_ready ? value : CTensor{"trace_buffer", value.shape, order};
  if (!is_ready) copy(writer, plain, value);
  writer.append(fmt::format("  REFCNN_TRACE(\"{}\", {}, {});\n#endif\n", escaped(node.name),
                            writer.use(plain), plain.size()));
}

}  // namespace

std::vector<CTensor> parameters_of(const Graph& graph) {
  std::vector<CTensor> parameters;
  const auto add = [&](const std::string& kind, size_t index, size_t count, NodeId id) {
    const Shape& shape = graph.nodes[id].shape;
    parameters.push_back({count > 1 ? kind + std::to_string(index) : kind, shape,
                          plain_order(shape.size()), -1, graph.nodes[id].element.dtype});
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    add("input", i, graph.inputs.size(), graph.inputs[i]);
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    add("output", i, graph.outputs.size(), graph.outputs[i].node);
  return parameters;
}

Writer::Code write_function(const Graph& graph, DType dtype, const std::string& trace_macro) {
  Writer writer(dtype);
  const std::vector<CTensor> parameters = parameters_of(graph);
  const std::vector<int> readers = graph.reader_counts();
  std::vector<CTensor> values(graph.nodes.size());
  // Reshapes and permutations share their input's buffer, so reads are counted for each buffer.
  std::map<int, int> reads_left;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const NodeId id = graph.inputs[i];
    values[id] = parameters[i];
    if (readers[id] == 0) writer.append(fmt::format("  (void){};\n", values[id].pointer));
    trace(writer, trace_macro, graph.nodes[id], values[id]);
  }

  for (const FusedLayer& layer : fuse(graph)) {
    const Node& node = graph.nodes[layer.head];
    if (std::holds_alternative<Input>(node.op)) continue;
    writer.begin(node.name, summary(graph, layer));
    std::vector<Operand> inputs;
    for (const NodeId input : node.inputs) {
      const CTensor& value = values[input];
      inputs.push_back({value, value.buffer >= 0 && reads_left[value.buffer] == 1});
    }
    const CTensor y = values[layer.last] = write_layer(writer, node, layer, inputs);
    for (const NodeId input : node.inputs) --reads_left[values[input].buffer];
    if (layer.residual) {
      combine(writer, "add", y, y, values[*layer.residual], y.shape);
      --reads_left[values[*layer.residual].buffer];
    }
    activate(writer, layer.activation, y, y);
    reads_left[y.buffer] += readers[layer.last];
    if (!std::holds_alternative<Constant>(node.op))
      trace(writer, trace_macro, graph.nodes[layer.last], y);
  }

  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    writer.begin(graph.outputs[i].name, "The output " + graph.outputs[i].name);
    copy(writer, parameters[graph.inputs.size() + i], values[graph.outputs[i].node]);
  }
  return writer.finish();
}

}  // namespace refcnn::emit

#include "emit/function.hpp"

#include <map>

#include "core/format.hpp"
#include "emit/band_loop.hpp"
#include "emit/quantized_layers.hpp"
#include "emit/tensors.hpp"
#include "graph/quantized.hpp"

namespace refcnn::emit {
namespace {

class FunctionWriter {
 public:
  FunctionWriter(const Graph& graph, DType dtype, const std::string& trace_macro)
      : graph_(graph),
        writer_(dtype),
        tracing_(writer_, trace_macro),
        values_(graph.nodes.size()) {}

  Writer::Code write() {
    const std::vector<CTensor> parameters = parameters_of(graph_);
    auto parameter = parameters.begin();
    for (const NodeId id : graph_.inputs) {
      values_[id] = *parameter++;
      if (readers_[id] == 0) writer_.append(fmt::format("  (void){};\n", values_[id].pointer));
      tracing_.dump(graph_.nodes[id].name, values_[id]);
    }
    const std::vector<FusedLayer> layers = fuse(graph_);
    const std::map<NodeId, Band> bands = plan_bands(graph_, layers);
    for (size_t i = 0; i < layers.size();) {
      const auto band = bands.find(layers[i].head);
      band != bands.end() ? write_in_turns(band->second) : write_alone(layers[i]);
      i += band != bands.end() ? band->second.size() : 1;
    }
    // A float model's caller may give one array as its input and its output.
    const bool writes_directly = has_quantized_values(graph_);
    for (const GraphOutput& output : graph_.outputs) {
      const CTensor &to = *parameter++, &value = values_[output.node];
      if (writes_directly && writer_.write_directly(value, to)) continue;
      writer_.begin(output.name, "The output " + output.name);
      copy(writer_, to, value);
    }
    Writer::Code code = writer_.finish();
    code.body.insert(0, tracing_.definitions());
    return code;
  }

 private:
  void write_alone(const FusedLayer& layer) {
    const Node &node = graph_.nodes[layer.head], &last = graph_.nodes[layer.last];
    if (std::holds_alternative<Input>(node.op)) return;
    writer_.begin(node.name,
                  layer_summary(node) + (&last == &node ? "" : ", fused up to " + last.name));
    std::vector<Operand> inputs;
    for (const NodeId input : node.inputs) {
      const CTensor& value = values_[input];
      inputs.push_back({value, value.buffer >= 0 && reads_left_[value.buffer] == 1});
    }
    const std::optional<CTensor> quantized = write_quantized_layer(writer_, graph_, node, inputs);
    const CTensor y = values_[layer.last] =
        quantized ? *quantized : write_layer(writer_, node, layer, inputs);
    if (layer.residual) {
      combine(writer_, "add", y, y, values_[*layer.residual], y.shape);
      --reads_left_[values_[*layer.residual].buffer];
    }
    activate(writer_, layer.activation, y, y);
    count_reads(layer.head, layer.last);
    if (!std::holds_alternative<Constant>(node.op)) tracing_.dump(last.name, y);
  }

  void write_in_turns(const Band& band) {
    write_band(writer_, tracing_, graph_, band, values_);
    for (const BandedLayer& layer : band) count_reads(layer.id, layer.id);
  }

  void count_reads(NodeId head, NodeId last) {
    for (const NodeId input : graph_.nodes[head].inputs) --reads_left_[values_[input].buffer];
    reads_left_[values_[last].buffer] += readers_[last];
  }

  const Graph& graph_;
  const std::vector<int> readers_ = graph_.reader_counts();
  Writer writer_;
  Tracing tracing_;
  std::vector<CTensor> values_;
  /// Reshapes and permutations share their input's buffer, so reads are counted for each buffer.
  std::map<int, int> reads_left_;
};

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
  return FunctionWriter(graph, dtype, trace_macro).write();
}

}  // namespace refcnn::emit

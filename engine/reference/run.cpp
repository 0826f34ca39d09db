#include "core/fail.hpp"
#include "reference/reference.hpp"

namespace refcnn {

std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs,
                                  const LayerObserver& observe) {
  graph.require_inputs(inputs);
  std::vector<int> readers = graph.reader_counts();
  std::vector<Array> values(graph.nodes.size());
  auto given = inputs.begin();
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    std::vector<const Array*> operands;
    for (const NodeId input : node.inputs) operands.push_back(&values[input]);
    values[id] = std::holds_alternative<Input>(node.op) ? Array(*given++, node.element)
                                                        : evaluate(node.op, operands, node.shape);
    if (observe) observe(node, values[id]);
    for (const NodeId input : node.inputs) {
      if (--readers[input] == 0) values[input] = {};
    }
  }
  std::vector<Tensor> outputs;
  for (const GraphOutput& output : graph.outputs) outputs.push_back(to_tensor(values[output.node]));
  return outputs;
}

}  // namespace refcnn

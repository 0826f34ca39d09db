#include "models/onnx/qlinear.hpp"

#include <utility>

#include "core/fail.hpp"

namespace refcnn {
namespace {

/// Positions among a node's inputs. An operand is followed by its scale and its zero point.
struct QLinearForm {
  std::string real_op;
  /// Empty for all that follow the output's scale and zero point.
  std::vector<size_t> operands;
  size_t output_scale;
  std::optional<size_t> bias;
};

const std::map<std::string, QLinearForm>& qlinear_forms() {
  static const std::map<std::string, QLinearForm> forms = {
      {"QLinearConv", {"Conv", {0, 3}, 6, 8}},
      {"QLinearMatMul", {"MatMul", {0, 3}, 6}},
      {"com.microsoft.QGemm", {"Gemm", {0, 3}, 7, 6}},
      {"com.microsoft.QLinearAdd", {"Add", {0, 3}, 6}},
      {"com.microsoft.QLinearAveragePool", {"AveragePool", {0}, 3}},
      {"com.microsoft.QLinearConcat", {"Concat", {}, 0}},
      {"com.microsoft.QLinearGlobalAveragePool", {"GlobalAveragePool", {0}, 3}},
      {"com.microsoft.QLinearLeakyRelu", {"LeakyRelu", {0}, 3}},
      {"com.microsoft.QLinearMul", {"Mul", {0, 3}, 6}},
      {"com.microsoft.QLinearSigmoid", {"Sigmoid", {0}, 3}},
      {"com.microsoft.QLinearSoftmax", {"Softmax", {0}, 3}},
  };
  return forms;
}

/// Removes an attribute that the real operator lacks; 0 where there is none.
int64_t take_integer(OnnxNode& node, const std::string& name) {
  const auto entry = node.attributes.extract(name);
  return entry && !entry.mapped().integers.empty() ? entry.mapped().integers[0] : 0;
}

/// The axis along which the second operand may have several scales.
int64_t output_axis(const OnnxNode& real) {
  const auto transposed = real.attributes.find("transB");
  const bool rows = real.op == "Conv" || (transposed != real.attributes.end() &&
                                          transposed->second.integers != Shape{0});
  return rows ? 0 : -1;
}

void expand(const OnnxNode& node, const QLinearForm& form, std::vector<OnnxNode>& nodes) {
  const std::string& name = node.outputs[0];
  const auto input = [&](size_t index) {
    return index < node.inputs.size() ? node.inputs[index] : "";
  };
  const auto emit = [&](const std::string& op, std::vector<std::string> inputs,
                        const std::string& output, int64_t axis = 1) {
    OnnxNode& made = nodes.emplace_back(OnnxNode{op, node.name, std::move(inputs), {output}});
    if (op != "Mul") made.attributes["axis"].integers = {axis};
    return output;
  };
  OnnxNode real{form.real_op, node.name, {}, {name + ".real"}, node.attributes};
  if (take_integer(real, "channels_last") != 0)
    fail("layer '{}' was laid out for one processor by ONNX Runtime: use the original file", name);
  take_integer(real, "opset");  // The model's own, which a QLinearSoftmax repeats.

  std::vector<size_t> operands = form.operands;
  for (size_t at = 2; form.operands.empty() && at < node.inputs.size(); at += 3)
    operands.push_back(at);
  for (const size_t at : operands) {
    real.inputs.push_back(emit("DequantizeLinear", {input(at), input(at + 1), input(at + 2)},
                               fmt::format("{}.input{}", name, at), output_axis(real)));
  }
  if (form.bias && !input(*form.bias).empty()) {
    const std::string scale = emit("Mul", {input(1), input(4)}, name + ".bias_scale");
    real.inputs.push_back(emit("DequantizeLinear", {input(*form.bias), scale}, name + ".bias", -1));
    // QGemm's alpha applies to its bias too.
    if (real.attributes.contains("alpha")) real.attributes["beta"] = real.attributes["alpha"];
  }
  // Only QGemm may leave its output real.
  if (input(form.output_scale).empty()) real.outputs = {name};
  nodes.push_back(real);
  if (real.outputs[0] == name) return;
  emit("QuantizeLinear", {real.outputs[0], input(form.output_scale), input(form.output_scale + 1)},
       name);
  // Without a zero point the output has the type of the first operand.
  if (input(form.output_scale + 1).empty() && !operands.empty())
    nodes.back().inputs.push_back(input(operands[0]));
}

}  // namespace

void expand_qlinear_operators(OnnxGraph& graph) {
  for (OnnxNode& node : std::exchange(graph.nodes, {})) {
    for (const auto& attribute : node.attributes) {
      if (attribute.second.graph) expand_qlinear_operators(*attribute.second.graph);
    }
    const auto form = qlinear_forms().find(node.op);
    if (form == qlinear_forms().end() || node.outputs.empty()) {
      graph.nodes.push_back(std::move(node));
    } else {
      expand(node, form->second, graph.nodes);
    }
  }
}

std::vector<std::string> qlinear_operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : qlinear_forms()) names.push_back(entry.first);
  return names;
}

}  // namespace refcnn

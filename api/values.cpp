#include "api/values.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "core/fail.hpp"

namespace refcnn {
namespace {

/// Values beyond the type's range saturate, as they do inside a quantized model.
Tensor quantized_input(const Tensor& real, DType dtype, const Quantization& quantization) {
  const double levels = std::ldexp(1.0, 8 * static_cast<int>(dtype_size(dtype)));
  const double least = dtype_name(dtype).starts_with("int") ? -levels / 2 : 0;
  std::vector<double> stored;
  stored.reserve(real.size());
  for (const float value : real.to_vector<float>()) {
    const double steps = std::round(value / quantization.scale);
    stored.push_back(std::clamp(steps + quantization.zero_point, least, least + levels - 1));
  }
  return Tensor(real.shape(), std::move(stored)).cast(dtype);
}

}  // namespace

TensorInfo tensor_info(std::string name, Shape shape, const ElementType& element) {
  TensorInfo info{std::move(name), std::move(shape), element.dtype};
  if (element.quantization) {
    info.scale = element.quantization->scale;
    info.zero_point = element.quantization->zero_point;
  }
  return info;
}

std::vector<LayerInfo> layer_infos(const Graph& graph) {
  std::vector<LayerInfo> layers;
  for (const Node& node : graph.nodes) {
    Shape shape = node.shape;
    for (size_t axis = 0; axis < node.source_order.size(); ++axis) {
      shape[axis] = node.shape[node.source_order[axis]];
    }
    LayerInfo layer{.output = tensor_info(node.name, std::move(shape), node.element),
                    .op = std::string(op_name(node.op)),
                    .parameters = parameters_of(node),
                    .flops = flops_of(graph, node)};
    for (const NodeId input : node.inputs) layer.inputs.push_back(graph.nodes[input].name);
    layers.push_back(std::move(layer));
  }
  return layers;
}

Tensor stored_as(const Tensor& given, const ElementType& element) {
  if (element.is_real()) return given;
  if (element.quantization && is_floating(given.dtype())) {
    return quantized_input(given, element.dtype, *element.quantization);
  }
  return given.cast(element.dtype);
}

std::vector<Tensor> stored_inputs(const Graph& graph, const std::vector<Tensor>& given) {
  std::vector<Tensor> stored = given;
  for (size_t i = 0; i < std::min(given.size(), graph.inputs.size()); ++i) {
    const Node& input = graph.nodes[graph.inputs[i]];
    stored[i] = within(fmt::format("input '{}'", input.name),
                       [&] { return stored_as(given[i], input.element); });
  }
  graph.require_inputs(stored);
  return stored;
}

Tensor dequantized(const Tensor& stored, const TensorInfo& info) {
  if (!info.scale || is_floating(stored.dtype())) return stored;
  std::vector<float> real = stored.to_vector<float>();
  for (float& value : real) value = (value - static_cast<float>(info.zero_point)) * *info.scale;
  return {stored.shape(), std::move(real)};
}

}  // namespace refcnn

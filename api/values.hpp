// Between the tensors of a caller and the element types of a graph.
#pragma once

#include "graph/graph.hpp"
#include "refcnn/model.hpp"

namespace refcnn {

TensorInfo tensor_info(std::string name, Shape shape, const ElementType& element);

/// Shapes are in the axis order of the model's source, as in a trace.
std::vector<LayerInfo> layer_infos(const Graph& graph);

/// `given` as an input of this type stores it. Real numbers keep their precision, for the
/// reference.
Tensor stored_as(const Tensor& given, const ElementType& element);

/// stored_as() for each input of the graph, whose shapes they must have.
std::vector<Tensor> stored_inputs(const Graph& graph, const std::vector<Tensor>& given);

}  // namespace refcnn

// What stands behind the C interface's handles.
#pragma once

#include "c_interface/calls.hpp"

struct refcnn_checkpoint {
  explicit refcnn_checkpoint(refcnn::Checkpoint loaded);
  refcnn_checkpoint(const refcnn_checkpoint&) = delete;

  void add(const std::string& name, const refcnn::Tensor& tensor);

  refcnn::Checkpoint tensors;
  /// The names and shapes that the caller was given, which must not move when a tensor is added.
  std::map<std::string, refcnn::Shape> shapes;
};

namespace refcnn::c {

ImageView pixels_of(const refcnn_image& image);

/// A model's inputs or outputs, in both languages' forms.
struct TensorList {
  TensorList(std::string_view what, std::vector<TensorInfo> list);
  TensorList(const TensorList&) = delete;

  /// The caller's arrays as tensors, without a copy. Throws unless there is a fitting one for each.
  std::vector<Tensor> views(const refcnn_array* arrays, size_t count) const;

  std::string_view kind;
  std::vector<TensorInfo> tensors;
  std::vector<refcnn_tensor_info> infos;
  std::vector<refcnn_element_type> types;
};

}  // namespace refcnn::c

struct refcnn_model {
  explicit refcnn_model(refcnn::Model loaded);

  refcnn::Model model;
  // The outputs come first, because asking for them explains an input size that is left open.
  refcnn::c::TensorList outputs, inputs;
  std::vector<std::string> notes;
  std::vector<refcnn::LayerInfo> layer_infos;
  std::vector<refcnn_layer> layers;
};

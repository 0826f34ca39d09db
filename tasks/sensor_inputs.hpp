// Inputs as sensors and their loggers give them: bare numbers, and tables with a row for each time.
#pragma once

#include "refcnn/model.hpp"

namespace refcnn {

/// Floats or doubles for whole samples, or one sample of an integer input's own type.
Tensor bare_input(const Bytes& content, const TensorInfo& input);

/// Text has no types, so for a quantized input whole numbers may be stored values or real ones.
/// They become whichever alone fits the input's range. Throws where both do.
Tensor typed_text(const Tensor& text, const TensorInfo& input, std::string& note);

struct FittedTable {
  Tensor tensor;
  bool is_transposed;
};

/// A table of two axes as the model's input `index`, if it fits that in either direction.
std::optional<FittedTable> fitted_table(const Tensor& table, const Model& model, size_t index);

}  // namespace refcnn

// Quantized convolutions, dense layers and pools, whose kernels make any range of output rows.
#pragma once

#include "emit/windows.hpp"
#include "emit/writer.hpp"

namespace refcnn::emit {

/// How many rows of its input and of its output a layer's buffers hold, and how many it makes in
/// one call.
struct RowCounts {
  int64_t input, output, per_call;
};

struct RowKernel {
  std::string function, layer;
  int64_t scratch_words;

  /// Makes `rows` rows, from the one that the C expression `first` gives.
  void call(Writer& writer, const CTensor& y, const CTensor& x, const CTensor& scratch,
            const std::string& first, int64_t rows) const;
};

/// Chooses the kernel, and defines its constants.
RowKernel define_row_kernel(Writer& writer, const Graph& graph, const Node& node,
                            const Windows& windows, const RowCounts& rows);

}  // namespace refcnn::emit

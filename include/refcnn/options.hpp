// Setting options from text, under the names that the command line gives them.
#pragma once

#include "refcnn/benchmark.hpp"
#include "refcnn/convert.hpp"
#include "refcnn/quantize.hpp"

namespace refcnn {

struct TextOption {
  /// The flag without its dashes, such as "input-shape". A flag with no value takes "true".
  std::string key;
  std::string value;
};

/// Each throws for a key that it does not know, or a value that it cannot read. A key that may be
/// repeated adds to its list. The message does not repeat the key.
REFCNN_API void set_option(ModelOptions& options, const TextOption& option);
REFCNN_API void set_option(LoadOptions& options, const TextOption& option);
REFCNN_API void set_option(ConvertOptions& options, const TextOption& option);
REFCNN_API void set_option(CSourceOptions& options, const TextOption& option);
REFCNN_API void set_option(QuantizeOptions& options, const TextOption& option);
REFCNN_API void set_option(BenchmarkOptions& options, const TextOption& option);

/// The value of the "layout" option, such as "weight:2x2,bias:2". A byte of a name that would
/// break the list or act on a terminal is written as \x2c.
REFCNN_API std::string layout_text(const std::vector<TensorLayout>& layout);

}  // namespace refcnn

// The C statements of each op.
#pragma once

#include "emit/writer.hpp"
#include "passes/fuse.hpp"

namespace refcnn::emit {

struct Operand {
  CTensor value;
  /// Whether nothing reads its buffer after this layer, which may then write over it.
  bool is_spent;
};

/// Room for an elementwise result: over an operand that is spent, or else laid out like one.
CTensor elementwise_room(Writer& writer, const Node& node, const std::vector<Operand>& inputs);

/// Writes the layer, but for its residual and its activation, and gives its result.
CTensor write_layer(Writer& writer, const Node& node, const FusedLayer& layer,
                    const std::vector<Operand>& inputs);

}  // namespace refcnn::emit

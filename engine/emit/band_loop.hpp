// The loop in which the layers of a band take turns.
#pragma once

#include "emit/bands.hpp"
#include "emit/tracing.hpp"

namespace refcnn::emit {

/// "name: op, shape".
std::string layer_summary(const Node& node);

/// `values` has each node's value, and gains those of the band's layers. Only those that hold all
/// their rows can be read afterwards.
void write_band(Writer& writer, Tracing& tracing, const Graph& graph, const Band& band,
                std::vector<CTensor>& values);

}  // namespace refcnn::emit

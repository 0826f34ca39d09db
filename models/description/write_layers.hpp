// A graph's layers as a description's JSON.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn {

/// Gives the key under which a layer's weight is stored.
using KeyOf = std::function<std::string(const Node&, std::string_view field, const Weight&)>;

/// A list with an object for each layer of the first graph. The others are the same network at
/// other input sizes; the result is null where no one description gives them all.
nlohmann::ordered_json write_layers(const std::vector<Graph>& graphs, const KeyOf& key_of);

nlohmann::ordered_json quantization_json(const Quantization& quantization);

}  // namespace refcnn

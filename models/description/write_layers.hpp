// A graph's layers as a description's JSON.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace refcnn {

/// Gives the key under which a layer's weight is stored.
using KeyOf = std::function<std::string(const Node&, std::string_view field, const Weight&)>;

/// One JSON object for each layer of the first graph. The others are the same network at other
/// input sizes; the result is empty where no one description gives them all.
std::optional<std::vector<std::string>> write_layers(const std::vector<Graph>& graphs,
                                                     const KeyOf& key_of);

std::string json_text(int64_t value);
std::string json_text(double value);
std::string json_text(bool value);
std::string json_text(const std::string& value);

/// The items, which are JSON already, between commas.
std::string comma_joined(const std::vector<std::string>& items, std::string_view gap = " ");

template <class T>
std::string json_text(const std::vector<T>& values) {
  std::vector<std::string> items;
  for (const T& value : values) items.push_back(json_text(value));
  return "[" + comma_joined(items) + "]";
}

}  // namespace refcnn

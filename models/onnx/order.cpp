#include "models/onnx/order.hpp"

#include <set>

#include "core/fail.hpp"

namespace refcnn {
namespace {

/// With all that the node's subgraphs read, some of which comes from around them.
void append_reads(const OnnxNode& node, std::vector<std::string>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const auto& attribute : node.attributes) {
    const OnnxGraph* subgraph = attribute.second.graph.get();
    if (subgraph == nullptr) continue;
    std::vector<std::string> inner = subgraph->outputs;
    std::set<std::string> own;
    for (const OnnxNode& nested : subgraph->nodes) {
      append_reads(nested, inner);
      own.insert(nested.outputs.begin(), nested.outputs.end());
    }
    std::erase_if(inner, [&](const std::string& name) {
      return own.contains(name) || subgraph->initializers.contains(name);
    });
    names.insert(names.end(), inner.begin(), inner.end());
  }
}

}  // namespace

void put_in_order(OnnxGraph& graph) {
  std::map<std::string, size_t> makers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const auto& attribute : graph.nodes[i].attributes) {
      if (attribute.second.graph) put_in_order(*attribute.second.graph);
    }
    for (const std::string& name : graph.nodes[i].outputs) {
      if (!name.empty() && !makers.emplace(name, i).second) fail("two values are named '{}'", name);
    }
  }

  // For each node that is needed, the nodes that it still waits for.
  std::map<size_t, std::set<size_t>> waiting;
  std::vector<std::set<size_t>> readers(graph.nodes.size());
  std::vector<size_t> needed;
  std::set<size_t> ready;
  for (const std::string& name : graph.outputs) {
    if (makers.contains(name)) needed.push_back(makers[name]);
  }
  while (!needed.empty()) {
    const size_t node = needed.back();
    needed.pop_back();
    if (!waiting.try_emplace(node).second) continue;
    std::vector<std::string> names;
    append_reads(graph.nodes[node], names);
    for (const std::string& name : names) {
      if (!makers.contains(name)) continue;
      needed.push_back(makers[name]);
      waiting[node].insert(needed.back());
      readers[needed.back()].insert(node);
    }
    if (waiting[node].empty()) ready.insert(node);
  }

  std::vector<OnnxNode> ordered;
  while (!ready.empty()) {
    const size_t node = ready.extract(ready.begin()).value();
    ordered.push_back(std::move(graph.nodes[node]));
    waiting.erase(node);
    for (const size_t reader : readers[node]) {
      waiting[reader].erase(node);
      if (waiting[reader].empty()) ready.insert(reader);
    }
  }
  if (!waiting.empty()) {
    fail("the nodes that lead to '{}' read each other in a circle",
         graph.nodes[waiting.begin()->first].outputs.front());
  }
  graph.nodes = std::move(ordered);
}

}  // namespace refcnn

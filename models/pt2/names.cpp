#include "models/pt2/names.hpp"

#include <set>

#include "core/fail.hpp"

namespace refcnn {

std::string operation_name(const FxNode& node) {
  return node.modules.empty() ? node.op : node.modules.back().path + "." + node.op;
}

void name_layers(const FxProgram& program, const std::vector<std::vector<NodeId>>& results,
                 Tracer& tracer) {
  struct Call {
    std::string name;
    NodeId last = -1;
  };
  std::map<std::string, Call> calls;
  std::map<std::string, int> call_counts;
  // Calls within which another module made a layer: they are not leaves.
  std::set<std::string> enclosing;
  for (size_t i = 0; i < results.size(); ++i) {
    const FxNode& node = program.nodes[i];
    for (const NodeId result : results[i]) tracer.name(result, operation_name(node), false);
    if (node.modules.empty()) continue;
    const ModuleCall& module = node.modules.back();
    const auto [entry, is_new] = calls.try_emplace(module.key);
    if (is_new) {
      const int earlier = call_counts[module.path]++;
      entry->second.name = earlier == 0 ? module.path : fmt::format("{}@{}", module.path, earlier);
    }
    if (results[i].empty()) continue;
    entry->second.last = results[i].back();
    for (size_t depth = 0; depth + 1 < node.modules.size(); ++depth)
      enclosing.insert(node.modules[depth].key);
  }
  for (const auto& [key, call] : calls) {
    if (call.last >= 0 && !enclosing.contains(key)) tracer.name(call.last, call.name, true);
  }
}

}  // namespace refcnn

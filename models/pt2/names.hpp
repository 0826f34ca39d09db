// The one rule that names the layers of an exported program.
//
// A layer has the path of its module, and the module's later calls add @1, @2. Where a module is
// several operations, its path names the last. Any other operation is its module's path and its own
// name: layer1.0.add.
#pragma once

#include "models/import/tracer.hpp"
#include "models/pt2/program.hpp"

namespace refcnn {

/// The name for an operation that does not take its module's.
std::string operation_name(const FxNode& node);

/// `results` has, for each of the program's nodes, the graph's nodes that it newly gave.
void name_layers(const FxProgram& program, const std::vector<std::vector<NodeId>>& results,
                 Tracer& tracer);

}  // namespace refcnn

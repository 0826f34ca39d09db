// The input sizes that an exported program is valid for.
#pragma once

#include "models/network.hpp"
#include "models/pt2/program.hpp"

namespace refcnn {

/// The program's inputs, with their free axes and the conditions on those.
std::vector<NetworkInput> exported_inputs(const FxProgram& program);

}  // namespace refcnn

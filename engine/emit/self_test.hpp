// A program that checks the emitted function against a known answer.
#pragma once

#include "emit/emit.hpp"

namespace refcnn::emit {

EmittedFile self_test(const Graph& graph, const EmitOptions& options);

}  // namespace refcnn::emit

// Elementwise layers on integers and booleans, and those that lead to them and back.
#pragma once

#include "fast/builder.hpp"

namespace refcnn::fast {

/// Computes a Compare, Select or Cast, a Unary or Binary on integers, or a whole-number division
/// of real numbers.
void add_typed(ProgramBuilder& builder, NodeId id);

}  // namespace refcnn::fast

// What a model requires of the sizes of its inputs, written as Python would: x.shape[2] % 4 == 0.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/shape.hpp"

namespace refcnn {

/// Takes numbers, sizes of the named inputs, arithmetic, comparisons, and, or, not, and the usual
/// functions on numbers. Throws on anything else.
bool condition_holds(std::string_view condition, const std::map<std::string, Shape>& inputs);

}  // namespace refcnn

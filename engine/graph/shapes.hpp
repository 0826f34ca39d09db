// What each op requires of its inputs and weights, and the shape and type that it gives.
#pragma once

#include <vector>

#include "graph/ops.hpp"

namespace refcnn {

/// Completes the op's attributes, checks them against its inputs and returns its output's shape.
/// Resolving it again, for inputs of the same rank, changes nothing.
Shape resolve(Op& op, const std::vector<Shape>& inputs);

/// The type of the op's output; throws where it does not take inputs of these types.
ElementType result_type(const Op& op, const std::vector<ElementType>& inputs);

/// `axis` counted from the start; throws where a tensor of that rank has no such axis.
int64_t resolve_axis(int64_t axis, size_t rank);

/// The shape that two shapes broadcast to; throws where there is none.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace refcnn

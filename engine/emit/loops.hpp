// Statements that are written out as loops, for elements that are not real numbers.
#pragma once

#include "emit/writer.hpp"
#include "graph/ops.hpp"

namespace refcnn::emit {

/// Elements of a tensor, given by the offset of the first and a stride for each axis.
struct Place {
  CTensor value;
  int64_t offset;
  Shape strides;
};

/// The elements that broadcast to `shape`.
Place place_over(const CTensor& value, const Shape& shape);

/// C for one element, in which {0}, {1} and {2} stand for those of the operands.
struct Formula {
  std::string text;
  /// The kernels that it calls.
  std::set<std::string> kernels;
};

/// Assigns the formula's value, converted to the type of `to`, for each index of `shape`.
void each_element(Writer& writer, const Place& to, const Formula& formula,
                  const std::vector<Place>& operands, const Shape& shape);

/// The first two are for integers.
Formula formula_of(const Unary& op);
Formula formula_of(const Binary& op);
Formula formula_of(const Compare& op);
Formula formula_of(const Cast& op, DType input, const Writer& writer);

}  // namespace refcnn::emit

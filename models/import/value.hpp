// A stand-in for one of a foreign program's tensors.
#pragma once

#include <memory>

#include "graph/graph.hpp"

namespace refcnn {

/// A constant, or the output of a node. Only a constant can be empty.
struct Value {
  Value() = default;
  explicit Value(Weight weight);
  explicit Value(Tensor tensor) : Value(Weight{std::move(tensor), {}}) {}

  /// These two are literals.
  static Value real(double number);
  static Value whole(int64_t number);
  static Value wholes(Shape shape, Shape numbers);

  bool is_constant() const { return node < 0; }
  bool is_real() const;
  ElementType element() const { return {element_type(dtype).dtype, quantization}; }
  int64_t rank() const { return std::ssize(shape); }
  int64_t size() const { return element_count(shape); }
  /// The size of an axis, which may count from the end.
  int64_t size(int64_t axis) const;

  /// Each throws where the value is not a constant, or for the last two, not a single number.
  const Weight& weight() const;
  Shape integers() const;
  std::vector<double> reals() const;
  int64_t integer() const;
  double number() const;

  /// As the source orders the axes.
  Shape shape = {0};
  /// Where the node orders them in another way: axis i here is its axis `source_order[i]`.
  Shape source_order;
  /// As the source has it, which decides how it rounds. A constant may be stored in another type.
  DType dtype = DType::kFloat32;
  std::optional<Quantization> quantization;
  NodeId node = -1;
  Weight constant;
  /// A number in the source's code, such as the 2 in `x * 2`. It takes the type of what it meets.
  bool is_literal = false;
  /// Made from trained weights. It is computed in float64, so that the reference is that of the
  /// network in double precision.
  bool is_learned = false;
  /// The matrix that this one is the transpose of, so that transposing it back copies nothing.
  std::shared_ptr<const Weight> transposed;
};

/// Whether it is a floating-point type with fewer bits than float32.
bool is_small_float(DType dtype);

/// The type in which PyTorch combines the two. Other sources give both the same type.
DType common_type(const Value& a, const Value& b);

}  // namespace refcnn

// Tensor functions that ONNX and PyTorch share, in terms of the graph's ops.
#pragma once

#include <optional>

#include "models/compositions.hpp"
#include "models/import/tracer.hpp"

namespace refcnn {

enum class Comparison { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual };

class Algebra : public Tracer {
 public:
  using Tracer::Tracer;

  Value unary(Unary::Kind kind, const Value& x) { return apply(make_unary(kind), {x}); }
  Value binary(Binary::Kind kind, const Value& a, const Value& b) {
    return apply(Binary{kind}, {a, b});
  }
  Value add(const Value& a, const Value& b) { return binary(Binary::kAdd, a, b); }
  Value sub(const Value& a, const Value& b) { return binary(Binary::kSub, a, b); }
  Value mul(const Value& a, const Value& b) { return binary(Binary::kMul, a, b); }
  Value div(const Value& a, const Value& b) { return binary(Binary::kDiv, a, b); }
  /// These two make no node where they would change nothing.
  Value scaled(const Value& x, double factor);
  Value shifted(const Value& x, double offset);
  Value power(const Value& x, const Value& exponent);
  /// With the sign of `b`, as Python's %.
  Value remainder(const Value& a, const Value& b);
  /// With the sign of `a`, as C's fmod.
  Value fmod(const Value& a, const Value& b);
  Value truncated(const Value& x);
  Value celu(const Value& x, double alpha);

  /// 1 where it holds, else 0.
  Value compare(Comparison comparison, const Value& a, const Value& b);
  Value logical_not(const Value& x) { return sub(Value::whole(1), x); }
  Value where(const Value& condition, const Value& a, const Value& b);

  /// A constant as integers, rounded towards 0, or as reals.
  Value as_integer(const Value& x);
  Value as_real(Value x);
  /// For functions that the graph lacks, on constants only.
  Value mapped(const Value& x, double (*function)(double));
  Value filled(const Shape& shape, const Value& number);
  Value range(const Value& start, const Value& end, const Value& step);

  Value reshape(const Value& x, Shape shape) { return apply(reshape_to(std::move(shape)), {x}); }
  Value permute(const Value& x, Shape dims) { return apply(Permute{std::move(dims)}, {x}); }
  Value transpose(const Value& x, int64_t a, int64_t b) {
    return permute(x, swapped_axes(x.shape, a, b));
  }
  Value slice(const Value& x, int64_t axis, int64_t start, int64_t end) {
    return apply(Slice{axis, start, end}, {x});
  }
  /// Leaves empty parts out.
  Value concat(std::vector<Value> parts, int64_t axis);
  Value expand(const Value& x, const Shape& shape);
  /// The axes of `indices` take the place of `axis`.
  Value gather(const Value& x, int64_t axis, const Value& indices);
  /// `x` with the listed positions of one axis taken from `update`.
  Value scatter(const Value& x, int64_t axis, const Shape& positions, const Value& update);
  Value shuffle(Value x, const Shuffle& steps);

  /// As NumPy's matmul. A constant matrix on the right makes it a Linear.
  Value matmul(const Value& a, const Value& b);
  /// alpha a b + beta c.
  Value gemm(const Value& a, const Value& b, const std::optional<Value>& c, double alpha,
             double beta);
  /// x / (bias + alpha mean(x²)) ^ beta, over `size` channels of which `before` come first.
  Value local_response_norm(const Value& x, int64_t size, int64_t before, double alpha, double beta,
                            double bias);

  static Shape swapped_axes(const Shape& shape, int64_t a, int64_t b);
  /// Without the listed axes, or all, where their size is 1.
  static Shape squeezed(const Shape& shape, const std::optional<Shape>& axes);
  /// `axes` count in the result.
  static Shape unsqueezed(Shape shape, Shape axes);
};

}  // namespace refcnn

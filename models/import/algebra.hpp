// Tensor functions that ONNX and PyTorch share, in terms of the graph's ops.
#pragma once

#include <optional>

#include <functional>
#include "models/compositions.hpp"
#include "models/import/tracer.hpp"

namespace refcnn {

class Algebra : public Tracer {
 public:
  using Tracer::Tracer;

  /// Converts as the source's own cast does.
  Value cast(const Value& x, DType dtype);
  /// The same where the source converts by itself, which never rounds a real number.
  Value promoted(Value x, DType dtype);
  /// A number that is to be stored among the elements of `x`.
  Value element_of(const Value& x, const Value& number);
  /// Integers and booleans as float32, or a literal as float64.
  Value as_real(const Value& x);

  /// These convert their operands as PyTorch does.
  Value unary(Unary::Kind kind, const Value& x) { return unary(make_unary(kind), x); }
  Value unary(const Unary& op, const Value& x);
  Value binary(Binary::Kind kind, const Value& a, const Value& b);
  Value compare(Compare::Kind kind, const Value& a, const Value& b);
  Value where(const Value& condition, const Value& a, const Value& b);

  Value add(const Value& a, const Value& b) { return binary(Binary::kAdd, a, b); }
  Value sub(const Value& a, const Value& b) { return binary(Binary::kSub, a, b); }
  Value mul(const Value& a, const Value& b) { return binary(Binary::kMul, a, b); }
  /// A real number, even of two integers.
  Value div(const Value& a, const Value& b);
  /// These two make no node where they would change nothing.
  Value scaled(const Value& x, double factor);
  Value shifted(const Value& x, double offset);
  Value power(const Value& x, const Value& exponent);
  Value celu(const Value& x, double alpha);
  /// Either bound may be absent.
  Value clamp(const Value& x, const std::optional<Value>& low, const std::optional<Value>& high);
  /// 0 for NaN.
  Value sign(const Value& x);
  /// x / 2^bits rounded down, or x * 2^bits, for an integer x.
  Value shift_bits(const Value& x, const Value& bits, bool leftwards);
  Value bitwise_not(const Value& x);
  Value logical_not(const Value& x) { return compare(Compare::kEqual, x, Value::whole(0)); }
  Value is_nan(const Value& x) { return compare(Compare::kNotEqual, x, x); }
  Value is_infinite(const Value& x);

  /// For an op that only picks among real numbers, such as a max pool, on short integers too.
  Value picking(const Op& op, const Value& x);
  /// Over all axes where `axes` is empty.
  Value product(Value x, const Shape& axes, bool keepdim);
  /// The p-norm, over all axes where `axes` is empty.
  Value norm(const Value& x, double order, const Shape& axes, bool keepdim);
  Value cumulative_sum(Value x, int64_t axis);
  Value log_sum_exp(const Value& x, const Shape& axes, bool keepdim);

  /// From real numbers, from another quantization, or from plain integers that are the stored ones.
  Value quantize(const Value& x, const Requantization& output);
  Value dequantize(const Value& x) { return apply(Cast(), {x}); }
  /// A quantized value's integers as plain ones. Any other value stays as it is.
  Value stored_integers(const Value& x);
  /// `result` gives the stored output for each stored input.
  Value tabulated(const Value& x, const Requantization& output,
                  const std::function<int64_t(std::int32_t)>& result);
  /// What dequantizing, the op in float32, and quantizing again would give.
  Value tabulated(const Value& x, const Requantization& output, const Unary& op);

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

  /// NumPy's einsum, without an index twice in one operand.
  Value einsum(std::string_view equation, std::vector<Value> operands);
  /// The spectrum of each frame of batch x samples, as batch x 2 x bins x frames: real parts, then
  /// imaginary ones. A frame has the length of `window`.
  Value spectra(const Value& signal, const std::vector<double>& window, int64_t hop, bool onesided);
  /// The spectrum of the last axis, with one more axis for the real and the imaginary part.
  Value spectrum(const Value& x, bool onesided);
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

 private:
  /// `x` rounded to its type in the source. A floor or a comparison can make a whole step of the
  /// digits that the reference keeps beyond that.
  Value as_source_holds(const Value& x);
};

}  // namespace refcnn

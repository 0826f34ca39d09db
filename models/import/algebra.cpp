#include "models/import/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/fail.hpp"
#include "graph/shapes.hpp"

namespace refcnn {

Value Algebra::scaled(const Value& x, double factor) {
  return factor == 1 ? x : mul(x, Value::real(factor));
}

Value Algebra::shifted(const Value& x, double offset) {
  return offset == 0 ? x : add(x, Value::real(offset));
}

Value Algebra::power(const Value& x, const Value& exponent) {
  if (exponent.is_constant() && exponent.size() == 1 && exponent.rank() <= x.rank()) {
    if (exponent.number() == 2) return mul(x, x);
    if (exponent.number() == 0.5) return unary(Unary::kSqrt, x);
  }
  return binary(Binary::kPow, x, exponent);
}

Value Algebra::remainder(const Value& a, const Value& b) {
  const Value result = sub(a, mul(unary(Unary::kFloor, div(a, b)), b));
  return a.is_integer && b.is_integer ? as_integer(result) : result;
}

Value Algebra::fmod(const Value& a, const Value& b) {
  const Value result = sub(a, mul(truncated(div(a, b)), b));
  return a.is_integer && b.is_integer ? as_integer(result) : result;
}

Value Algebra::truncated(const Value& x) {
  const Value down = unary(Unary::kFloor, unary(Unary::kRelu, x));
  return add(down, unary(Unary::kCeil, binary(Binary::kMin, x, Value::whole(0))));
}

Value Algebra::celu(const Value& x, double alpha) {
  if (!(alpha > 0)) fail("alpha is {}, but must be positive", alpha);
  return scaled(unary(Unary::kElu, scaled(x, 1 / alpha)), alpha);
}

Value Algebra::compare(Comparison comparison, const Value& a, const Value& b) {
  using C = Comparison;
  const bool equality = comparison == C::kEqual || comparison == C::kNotEqual;
  const bool a_over_b = comparison == C::kGreater || comparison == C::kLessEqual;
  Value gap = a_over_b ? sub(a, b) : sub(b, a);
  if (equality) gap = unary(Unary::kAbs, gap);
  // Any positive gap, however small, rounds up to 1.
  Value holds = unary(Unary::kCeil, apply(Unary{Unary::kClamp, 0, 1}, {gap}));
  if (comparison == C::kEqual || comparison == C::kLessEqual || comparison == C::kGreaterEqual) {
    holds = logical_not(holds);
  }
  return holds.is_constant() ? as_integer(holds) : holds;
}

Value Algebra::where(const Value& condition, const Value& a, const Value& b) {
  // A product with the mask would turn an infinity into NaN. So each side is clamped instead:
  // between infinities where it is chosen, and to 0 elsewhere.
  const auto kept = [&](const Value& x, const Value& chosen, const Value& other) {
    const Value bound = div(chosen, other);
    const Value capped = binary(Binary::kMin, x, bound);
    return binary(Binary::kMax, capped, unary(Unary::kNeg, bound));
  };
  const Value opposite = logical_not(condition);
  const Value first = kept(a, condition, opposite);
  const Value result = add(first, kept(b, opposite, condition));
  return result.is_constant() && a.is_integer && b.is_integer ? as_integer(result) : result;
}

Value Algebra::as_integer(const Value& x) {
  if (x.is_integer) return x;
  if (!x.is_constant()) fail("casting data to integers is not supported");
  spend(x.size());
  Shape numbers;
  for (const double value : x.reals()) {
    if (std::isnan(value)) fail("NaN is cast to an integer");
    numbers.push_back(static_cast<int64_t>(std::clamp(value, -0x1p63, 0x1p63 - 1024)));
  }
  return Value::wholes(x.shape, std::move(numbers));
}

Value Algebra::as_real(Value x) {
  if (x.is_constant() && x.is_integer) return mapped(x, [](double value) { return value; });
  x.is_integer = false;
  return x;
}

Value Algebra::mapped(const Value& x, double (*function)(double)) {
  if (!x.is_constant()) fail("it is supported only on constants, not on what the input gives");
  spend(x.size());
  std::vector<double> values = x.reals();
  std::transform(values.begin(), values.end(), values.begin(), function);
  return Value(Tensor(x.shape, std::move(values)));
}

Value Algebra::filled(const Shape& shape, const Value& number) {
  if (element_count(shape) > 0) return expand(reshape(number, {}), shape);
  return Value(Tensor(number.constant.tensor.dtype(), shape, Bytes()));
}

Value Algebra::range(const Value& start, const Value& end, const Value& step) {
  const double first = start.number(), stride = step.number();
  const double count = std::ceil((end.number() - first) / stride);
  if (!(std::abs(count) < 0x1p40)) fail("the range has no end");
  spend(std::max<int64_t>(static_cast<int64_t>(count), 0));
  std::vector<double> values;
  for (int64_t i = 0; double(i) < count; ++i) values.push_back(first + double(i) * stride);
  const Value result(Tensor({std::ssize(values)}, values));
  return start.is_integer && end.is_integer && step.is_integer ? as_integer(result) : result;
}

Value Algebra::concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Value first = parts.front();
  std::erase_if(parts, [](const Value& part) { return part.size() == 0; });
  return parts.empty() ? first : apply(Concat{axis}, parts);
}

Value Algebra::expand(const Value& x, const Shape& shape) {
  Shape repeats = broadcast(x.shape, shape);
  if (element_count(repeats) == 0) fail("cannot expand to {}, which is empty", shape_text(repeats));
  if (repeats == x.shape) return x;
  Shape aligned = x.shape;
  aligned.insert(aligned.begin(), repeats.size() - aligned.size(), 1);
  const Value source = aligned == x.shape ? x : reshape(x, aligned);
  if (repeats == aligned) return source;
  for (size_t axis = 0; axis < aligned.size(); ++axis) repeats[axis] /= aligned[axis];
  return apply(Repeat{repeats}, {source});
}

Value Algebra::gather(const Value& x, int64_t axis, const Value& indices) {
  axis = resolve_axis(axis, x.shape.size());
  spend(indices.size());
  Value picked = apply(IndexSelect{axis, indices.integers()}, {x});
  if (indices.rank() == 1) return picked;
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  return reshape(picked, shape);
}

Value Algebra::scatter(const Value& x, int64_t axis, const Shape& positions, const Value& update) {
  const int64_t size = x.size(axis);
  if (positions.empty()) return x;
  if (update.size(axis) != std::ssize(positions)) fail("the update does not fit its place");
  spend(size);
  Shape sources(size);
  std::iota(sources.begin(), sources.end(), 0);
  bool in_a_row = true;
  for (size_t i = 0; i < positions.size(); ++i) {
    sources[resolve_axis(positions[i], size)] = size + int64_t(i);
    in_a_row &= positions[0] >= 0 && positions[i] == positions[0] + int64_t(i);
  }
  if (!in_a_row) return apply(IndexSelect{axis, sources}, {concat({x, update}, axis)});
  if (std::ssize(positions) == size) return update;
  const Value before = slice(x, axis, 0, positions[0]);
  return concat({before, update, apply(Slice{axis, positions.back() + 1}, {x})}, axis);
}

Value Algebra::shuffle(Value x, const Shuffle& steps) {
  for (const Op& step : steps) x = apply(step, {x});
  return x;
}

Value Algebra::matmul(const Value& a, const Value& b) {
  if (b.is_constant() && b.rank() == 2) return apply(Linear{transpose(b, 0, 1).weight()}, {a});
  if (a.rank() != 1 && b.rank() != 1) return apply(MatMul(), {a, b});
  const Value left = a.rank() == 1 ? reshape(a, {1, -1}) : a;
  const Value product = matmul(left, b.rank() == 1 ? reshape(b, {-1, 1}) : b);
  Shape added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return reshape(product, squeezed(product.shape, added));
}

Value Algebra::gemm(const Value& a, const Value& b, const std::optional<Value>& c, double alpha,
                    double beta) {
  if (!c || beta == 0) return scaled(matmul(a, b), alpha);
  const Value bias = scaled(*c, beta);
  const bool is_row = bias.rank() >= 1 && bias.rank() <= a.rank() && bias.size() == bias.size(-1);
  if (b.is_constant() && b.rank() == 2 && bias.is_constant() && is_row &&
      bias.size() == b.size(1)) {
    return apply(Linear{scaled(transpose(b, 0, 1), alpha).weight(), bias.weight()}, {a});
  }
  return add(scaled(matmul(a, b), alpha), bias);
}

Value Algebra::local_response_norm(const Value& x, int64_t size, int64_t before, double alpha,
                                   double beta, double bias) {
  if (size < 1) fail("size is {}, but must be positive", size);
  const Value rows = reshape(mul(x, x), {x.size(0), 1, x.size(1), -1});
  const Pool window{Pool::kAverage, {size, 1}, {1, 1}, {before, 0, size - 1 - before, 0}};
  const Value mean = reshape(apply(window, {rows}), x.shape);
  return div(x, power(shifted(scaled(mean, alpha), bias), Value::real(beta)));
}

Shape Algebra::swapped_axes(const Shape& shape, int64_t a, int64_t b) {
  Shape dims(shape.size());
  std::iota(dims.begin(), dims.end(), 0);
  std::swap(dims[resolve_axis(a, dims.size())], dims[resolve_axis(b, dims.size())]);
  return dims;
}

Shape Algebra::squeezed(const Shape& shape, const std::optional<Shape>& axes) {
  std::vector<bool> chosen(shape.size(), !axes);
  for (const int64_t axis : axes.value_or(Shape())) chosen[resolve_axis(axis, shape.size())] = true;
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!chosen[axis] || shape[axis] != 1) result.push_back(shape[axis]);
  }
  return result;
}

Shape Algebra::unsqueezed(Shape shape, Shape axes) {
  for (int64_t& axis : axes) axis = resolve_axis(axis, shape.size() + axes.size());
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end()) fail("an axis is listed twice");
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return shape;
}

}  // namespace refcnn

#include "models/import/algebra.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "core/fail.hpp"
#include "graph/shapes.hpp"

namespace refcnn {

Value Algebra::filled(const Shape& shape, const Value& number) {
  if (element_count(shape) > 0) return expand(reshape(number, {}), shape);
  return Value(Tensor(number.dtype, shape, Bytes()));
}

Value Algebra::range(const Value& start, const Value& end, const Value& step) {
  const double first = start.number(), stride = step.number();
  const double count = std::ceil((end.number() - first) / stride);
  if (!(std::abs(count) < 0x1p40)) fail("the range has no end");
  spend(std::max<int64_t>(static_cast<int64_t>(count), 0));
  const Shape shape = {std::max<int64_t>(static_cast<int64_t>(count), 0)};
  std::vector<double> values;
  for (int64_t i = 0; i < shape[0]; ++i) values.push_back(first + double(i) * stride);
  const Value result(Tensor(shape, values));
  return start.is_real() || end.is_real() || step.is_real() ? result : cast(result, DType::kInt64);
}

Value Algebra::concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  const Value first = parts.front();
  std::erase_if(parts, [](const Value& part) { return part.size() == 0; });
  if (parts.empty()) return first;
  Value widest = parts.front();
  for (const Value& part : parts) widest.dtype = common_type(widest, part);
  for (Value& part : parts) part = promoted(part, widest.dtype);
  return apply(Concat{axis}, parts);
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

Value Algebra::picking(const Op& op, const Value& x) {
  // A float holds these exactly. Longer integers are left for the op to refuse.
  if (x.is_real() || x.quantization || dtype_size(x.dtype) > 2) return apply(op, {x});
  return cast(apply(op, {as_real(x)}), x.dtype);
}

Value Algebra::product(Value x, const Shape& axes, bool keepdim) {
  Op reduce = Reduce{Reduce::kSum, axes, keepdim};
  const Shape shape = resolve(reduce, {x.shape});
  for (const int64_t axis : std::get<Reduce>(reduce).dim) {
    while (x.shape[axis] > 1) {
      const int64_t size = x.shape[axis], half = size / 2;
      const Value pairs = mul(slice(x, axis, 0, half), slice(x, axis, half, 2 * half));
      x = size % 2 == 0 ? pairs : concat({pairs, slice(x, axis, size - 1, size)}, axis);
    }
  }
  return reshape(x, shape);
}

Value Algebra::norm(const Value& x, double order, const Shape& axes, bool keepdim) {
  const auto over_axes = [&](Reduce::Kind kind, const Value& terms) {
    return apply(Reduce{kind, axes, keepdim}, {terms});
  };
  if (order == 2) return over_axes(Reduce::kL2, x);
  if (order == 0) return over_axes(Reduce::kSum, cast(cast(x, DType::kBool), x.dtype));
  const Value size = unary(Unary::kAbs, x);
  if (std::isinf(order)) return over_axes(order > 0 ? Reduce::kMax : Reduce::kMin, size);
  if (order == 1) return over_axes(Reduce::kSum, size);
  return power(over_axes(Reduce::kSum, power(size, Value::real(order))), Value::real(1 / order));
}

// Each round adds what lies twice as far back. A product with a triangle of ones would take fewer
// layers, but its zeros would make NaN of an infinity further on.
Value Algebra::cumulative_sum(Value x, int64_t axis) {
  axis = resolve_axis(axis, x.shape.size());
  for (int64_t reach = 1; reach < x.shape[axis]; reach *= 2) {
    Pad delay{Shape(x.shape.size(), 0), Shape(x.shape.size(), 0)};
    delay.before[axis] = reach;
    delay.after[axis] = -reach;
    x = add(x, apply(delay, {x}));
  }
  return x;
}

Value Algebra::log_sum_exp(const Value& x, const Shape& axes, bool keepdim) {
  const Value largest = apply(Reduce{Reduce::kMax, axes, true}, {x});
  const Value offset = where(is_infinite(largest), Value::real(0), largest);
  const Value total =
      apply(Reduce{Reduce::kSum, axes, keepdim}, {unary(Unary::kExp, sub(x, offset))});
  return add(unary(Unary::kLog, total), reshape(offset, total.shape));
}

Value Algebra::spectra(const Value& signal, const std::vector<double>& window, int64_t hop,
                       bool onesided) {
  if (signal.rank() != 2)
    fail("its input is {}, but must be batch x samples", shape_text(signal.shape));
  const auto length = std::ssize(window);
  const int64_t bins = onesided ? length / 2 + 1 : length;
  spend(element_count(Shape{2, bins, length}));
  std::vector<double> waves(2 * bins * length);
  for (int64_t bin = 0; bin < bins; ++bin) {
    for (int64_t i = 0; i < length; ++i) {
      const double angle = 2 * std::numbers::pi * double(bin * i % length) / double(length);
      waves[bin * length + i] = window[i] * std::cos(angle);
      waves[(bins + bin) * length + i] = -window[i] * std::sin(angle);
    }
  }
  const Conv transform{.weight = {Tensor({2 * bins, 1, length}, std::move(waves))},
                       .stride = {hop}};
  return reshape(apply(transform, {reshape(signal, {0, 1, -1})}), {0, 2, bins, -1});
}

Value Algebra::spectrum(const Value& x, bool onesided) {
  const int64_t length = x.size(-1);
  spend(length);
  const Value parts = spectra(reshape(x, {-1, length}), std::vector(length, 1.0), length, onesided);
  Shape shape = x.shape;
  shape.back() = parts.shape[2];
  shape.push_back(2);
  return reshape(permute(parts, {0, 3, 2, 1}), shape);
}

Value Algebra::matmul(const Value& a, const Value& b) {
  if (!a.is_real() || !b.is_real()) fail("it is not supported on integers");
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
  // The source scales the product, so these must not be rounded as if it had scaled the weights.
  Value weights = b, bias = *c;
  weights.is_learned = bias.is_learned = true;
  bias = scaled(bias, beta);
  const bool is_row = bias.rank() >= 1 && bias.rank() <= a.rank() && bias.size() == bias.size(-1);
  if (b.is_constant() && b.rank() == 2 && bias.is_constant() && is_row &&
      bias.size() == b.size(1)) {
    return apply(Linear{scaled(transpose(weights, 0, 1), alpha).weight(), bias.weight()}, {a});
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

#include "verify/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "core/dtype.hpp"
#include "reference/reference.hpp"
#include "verify/precision.hpp"

namespace refcnn::verify {
namespace {

Array absolute(Array x) {
  for (double& value : x.values) value = std::abs(value);
  return x;
}

Weight absolute(const Weight& weight) {
  if (!weight) return weight;
  if (weight.tensor.dtype() != DType::kFloat32) return {to_tensor(absolute(Array(weight.tensor)))};
  std::vector<float> values = weight.tensor.to_vector<float>();
  for (float& value : values) value = std::abs(value);
  return {Tensor(weight.tensor.shape(), std::move(values))};
}

/// The largest value within `reach` along every spatial axis.
Array neighbourhood_maximum(const Array& x, int64_t reach) {
  const size_t axes = x.shape.size() - 2;
  Array largest = x;
  for (size_t axis = 0; axis < axes; ++axis) {
    Pool window{Pool::kMax, Shape(axes, 1), Shape(axes, 1), Shape(2 * axes, 0), Shape(axes, 1)};
    window.kernel_size[axis] = 2 * reach + 1;
    window.padding[axis] = window.padding[axis + axes] = reach;
    largest = evaluate(window, {&largest}, x.shape);
  }
  return largest;
}

/// One overload for each op that does arithmetic, so that one without a bound does not compile.
struct Rule {
  const std::vector<const Array*>& inputs;
  const Array& y;

  const Array& x() const { return *inputs[0]; }
  int64_t count_of(const Op& op) const { return terms_of(op, x().shape, y.shape); }

  template <class T>
  requires(T::kTraits.role == Role::kSource || T::kTraits.role == Role::kMoves) Rounding operator()(
      const T& /*op*/) const {
    return copied();
  }

  Rounding operator()(const Compare& /*op*/) const { return exact(); }
  Rounding operator()(const ArgMax& /*op*/) const { return exact(); }
  Rounding operator()(const Lookup& /*op*/) const { return exact(); }
  Rounding operator()(const Select& /*op*/) const { return copied(); }

  /// A port may keep more digits than the cast leaves.
  Rounding operator()(const Cast& op) const {
    const FloatLayout layout = float_layout(op.dtype);
    Array magnitudes = absolute(y);
    for (double& value : magnitudes.values) value += std::ldexp(1, layout.least_exponent);
    return rounding_in(std::move(magnitudes),
                       2 + std::ldexp(0.5, -layout.fraction_bits) / kRoundoff);
  }

  Rounding operator()(const PRelu& /*op*/) const { return offset(0, 4); }

  Rounding operator()(const Conv& op) const {
    const Shape& weight = op.weight.tensor.shape();
    const Array terms = sum_of_terms(op);
    Rounding rounding = dot_product(terms, count_of(op));
    if (element_count(weight, 2, std::ssize(weight)) == 1 || element_count(op.stride) > 1) {
      return rounding;
    }
    // Winograd's transforms spread the rounding of large terms over a whole tile of outputs.
    const Array tile = neighbourhood_maximum(terms, 4 * op.dilation.back());
    for (int64_t i = 0; i < y.size(); ++i) {
      rounding.bound[i] += 48 * kRoundoff * tile[i];
      rounding.deviation[i] += kRoundoff * tile[i];
    }
    return rounding;
  }

  Rounding operator()(const ConvTranspose& op) const {
    return dot_product(sum_of_terms(op), count_of(op));
  }

  Rounding operator()(const Linear& op) const {
    return dot_product(sum_of_terms(op), count_of(op));
  }

  Rounding operator()(const MatMul& op) const {
    return dot_product(on_magnitudes(op), count_of(op));
  }

  /// Folded into a scale and a shift, its terms are as large as the mean, whatever cancels.
  Rounding operator()(BatchNorm op) const {
    Array mean = absolute(Array(op.running_mean.tensor));
    for (double& value : mean.values) value = -value;
    op.running_mean = {to_tensor(std::move(mean))};
    return rounding_in(sum_of_terms(op), 16);
  }

  Rounding operator()(const GroupNorm& op) const {
    return standardized(op, count_of(op), AxisView(y.shape, 1).inner);
  }

  Rounding operator()(const LayerNorm& op) const { return standardized(op, count_of(op), 1); }

  Rounding operator()(const Unary& op) const {
    switch (op.kind) {
      case Unary::kIdentity:
      case Unary::kRelu:
      case Unary::kRelu6:
      case Unary::kClamp:
      case Unary::kNeg:
      case Unary::kAbs: return copied();
      case Unary::kLeakyRelu: return offset(0, 4);
      case Unary::kSqrt:
      case Unary::kRsqrt:
      case Unary::kReciprocal: return offset(0, 16);
      case Unary::kExp: return offset(0, 16 + 2 * largest_magnitude(x().values));
      // x times a gate, which libraries get right to a few roundoffs of 1.
      case Unary::kHardSwish:
      case Unary::kSilu:
      case Unary::kGelu:
      case Unary::kGeluTanh:
      case Unary::kMish: return rounding_in(absolute(x()), 24);
      case Unary::kFloor:
      case Unary::kCeil:
      case Unary::kRound:
      case Unary::kTrunc: return copied();
      // Libraries get these right to a few roundoffs of 1, also where the result is small.
      case Unary::kElu:
      case Unary::kSelu:
      case Unary::kSigmoid:
      case Unary::kHardSigmoid:
      case Unary::kTanh:
      case Unary::kSoftplus:
      case Unary::kErf:
      case Unary::kLog:
      case Unary::kLog1p:
      case Unary::kLog2:
      case Unary::kLog10:
      case Unary::kExpm1:
      case Unary::kSin:
      case Unary::kCos: break;
    }
    return offset(1, 16);
  }

  Rounding operator()(const Binary& op) const {
    if (op.kind == Binary::kAdd || op.kind == Binary::kSub || op.kind == Binary::kRemainder) {
      return rounding_in(on_magnitudes(Binary{Binary::kAdd}), 4);
    }
    return offset(0, op.kind == Binary::kPow ? 64 : 8);
  }

  Rounding operator()(const Pool& op) const {
    return op.kind == Pool::kMax ? copied() : summed(op);
  }

  Rounding operator()(const AdaptivePool& op) const {
    return op.kind == AdaptivePool::kMax ? copied() : summed(op);
  }

  Rounding operator()(const Reduce& op) const {
    if (op.kind == Reduce::kMax || op.kind == Reduce::kMin) return copied();
    return summed(op);
  }

  /// A position in float32 is off by roundoffs of the axis's length, and the weights with it.
  Rounding operator()(const Resize& op) const {
    if (op.mode == Resize::Mode::kNearest) return copied();
    if (y.shape.size() < 3 || y.shape.size() > 5) {
      const int64_t length = *std::max_element(x().shape.begin(), x().shape.end());
      return offset(largest_magnitude(x().values), 16 + 8 * double(length));
    }
    Resize nearest = op;
    nearest.mode = Resize::Mode::kNearest;
    const int64_t shrinkage = ceil_div(x().shape.back(), y.shape.back());
    const Array nearby = neighbourhood_maximum(absolute(x()), 2 + 2 * shrinkage);
    const int64_t length = *std::max_element(x().shape.begin() + 2, x().shape.end());
    return rounding_in(evaluate(nearest, {&nearby}, y.shape), 16 + 8 * double(length));
  }

  Rounding operator()(const Softmax& op) const {
    const double roundoffs = sum_roundoffs(count_of(op)) + 4 * largest_magnitude(x().values);
    return offset(op.kind == Softmax::kLog ? 1 : 0, 16 + roundoffs);
  }

  Rounding exact() const { return {Array(y.shape), {}}; }

  /// Only a trace in floats of a port in doubles shows any error here.
  Rounding copied() const { return {offset(0, 2).bound, {}}; }

  Rounding offset(double least, double roundoffs) const {
    Array magnitudes = absolute(y);
    for (double& value : magnitudes.values) value += least;
    return rounding_in(std::move(magnitudes), roundoffs);
  }

  Array on_magnitudes(const Op& op) const {
    std::vector<Array> magnitudes;
    magnitudes.reserve(inputs.size());
    std::vector<const Array*> operands;
    for (const Array* input : inputs)
      operands.push_back(&magnitudes.emplace_back(absolute(*input)));
    return evaluate(op, operands, y.shape);
  }

  template <class WeightedOp>
  Array sum_of_terms(WeightedOp op) const {
    op.weight = absolute(op.weight);
    op.bias = absolute(op.bias);
    return on_magnitudes(op);
  }

  /// Each addition rounds a partial sum. Where the terms cancel, those stay near the square root
  /// of their count, and the errors add up to a roundoff of all the terms; otherwise they near y.
  Rounding dot_product(const Array& terms, int64_t count) const {
    const double root = std::sqrt(double(count));
    // An edge filter on a smooth picture adds long runs of one sign before they cancel.
    const double runs = 1 + std::min(root, 12.0) / 12;
    Rounding rounding{Array(y.shape), Array(y.shape)};
    for (int64_t i = 0; i < y.size(); ++i) {
      rounding.bound[i] = kRoundoff * (6 + root) * (terms[i] + 2 * std::abs(y[i]));
      rounding.deviation[i] = kRoundoff * (runs * terms[i] + 0.3 * root * std::abs(y[i]));
    }
    return rounding;
  }

  /// Equal terms, as in a flat picture, round the same way each time: hence the linear part.
  static double sum_roundoffs(int64_t count) {
    return 8 + 3 * std::sqrt(double(count)) + double(count) / 4;
  }

  Rounding summed(const Op& op) const {
    return rounding_in(on_magnitudes(op), sum_roundoffs(count_of(op)));
  }

  /// Allows for a variance taken as E[x²] - E[x]², which cancels where the mean is large.
  template <class NormOp>
  Rounding standardized(const NormOp& op, int64_t length, int64_t inner) const {
    const Array scale = op.weight ? absolute(Array(op.weight.tensor)) : Array({1}, 1);
    const Array shift = op.bias ? absolute(Array(op.bias.tensor)) : Array({1}, 0);
    Array magnitudes(y.shape);
    for (int64_t first = 0; first < y.size(); first += length) {
      const std::span run(&x().values[first], length);
      double mean = 0;
      double variance = op.eps;
      for (const double value : run) mean += value / double(length);
      for (const double value : run) variance += (value - mean) * (value - mean) / double(length);
      const double ratio = mean * mean / variance;
      for (int64_t i = first; i < first + length; ++i) {
        const double standard = std::abs(x()[i] - mean) / std::sqrt(variance);
        magnitudes[i] =
            (standard * (1 + ratio) + 1 + std::sqrt(ratio)) * scale[i / inner % scale.size()] +
            shift[i / inner % shift.size()];
      }
    }
    return rounding_in(std::move(magnitudes),
                       8 + 2 * std::sqrt(double(length)) + double(length) / 32);
  }
};

}  // namespace

Rounding rounding_of(const Op& op, const std::vector<const Array*>& inputs, const Array& output) {
  const Rule rule{inputs, output};
  return output.element.is_real() ? std::visit(rule, op) : rule.exact();
}

void add_folding(Rounding& rounding, const BatchNorm& op, int64_t count) {
  const AxisView view(rounding.bound.shape, 1);
  const Array zeros({1, view.size});
  const Array shifts = evaluate(op, {&zeros}, zeros.shape);
  for (int64_t i = 0; i < rounding.bound.size(); ++i) {
    const double shift = std::abs(shifts[i / view.inner % view.size]);
    const double deviation = 0.6 * std::sqrt(double(count)) * kRoundoff * shift;
    rounding.deviation[i] += deviation;
    rounding.bound[i] += kDeviations * deviation;
  }
}

Rounding rounding_in(Array magnitudes, double roundoffs) {
  for (double& value : magnitudes.values) value *= roundoffs * kRoundoff;
  Array deviation = magnitudes;
  for (double& value : deviation.values) value /= kDeviations;
  return {std::move(magnitudes), std::move(deviation)};
}

double largest_magnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

}  // namespace refcnn::verify

// Another operation than the model's, or one more; and what goes wrong only in fixed point.
#include <algorithm>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "graph/shapes.hpp"
#include "reference/reference.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

constexpr Cause kOperation = Cause::kOperationWrong;

/// The same op with each other kind that it has, and a softmax over each other axis.
std::vector<Op> relatives_of(const Op& own, int64_t rank) {
  std::vector<Op> ops;
  const auto add_kinds = [&]<class T>(T op) {
    if constexpr (requires { op.kind; }) {
      for (size_t kind = 0; kind < T::kNames.size(); ++kind) {
        op.kind = static_cast<typename T::Kind>(kind);
        if constexpr (std::is_same_v<T, Unary>) op = make_unary(op.kind);
        if (op_name(op) != op_name(own)) ops.emplace_back(op);
      }
    }
  };
  std::visit(add_kinds, own);
  for (int64_t axis = 0; std::holds_alternative<Softmax>(own) && axis < rank; ++axis)
    ops.emplace_back(Softmax{std::get<Softmax>(own).kind, axis});
  return ops;
}

void propose_relatives(const Site& site, Proposals& proposals) {
  const Op& own = site.node().op;
  if (traits_of(own).role == Role::kMoves) return;
  for (const Op& op : relatives_of(own, std::ssize(site.expected.shape))) {
    const auto* binary = std::get_if<Binary>(&op);
    if (binary != nullptr && binary->is_bitwise()) continue;
    const std::string message =
        op_name(op) == op_name(own)
            ? fmt::format("it works along axis {}, where the model has axis {}.",
                          std::get<Softmax>(op).dim, std::get<Softmax>(own).dim)
            : fmt::format("it computes {}, where the model has {}.", op_name(op), op_name(own));
    proposals.offer(kOperation, message, evaluate(op, site.inputs, site.expected.shape));
  }
}

void propose_further_steps(const Site& site, Proposals& proposals) {
  const Op& own = site.node().op;
  const Array& right = site.expected;
  if (is_kind<Pool>(own, Pool::kMax) || is_kind<AdaptivePool>(own, AdaptivePool::kMax) ||
      is_kind<Reduce>(own, Reduce::kMax)) {
    proposals.offer(Cause::kAccumulator,
                    "its maximum starts from 0 or FLT_MIN, which is positive; start from -FLT_MAX.",
                    [&right](int64_t i) { return std::max(right[i], 0.0); });
  }
  std::vector<Op> steps;
  for (const Unary::Kind kind : {Unary::kRelu, Unary::kRelu6, Unary::kSigmoid, Unary::kTanh,
                                 Unary::kAbs, Unary::kTrunc, Unary::kRound, Unary::kNeg})
    steps.emplace_back(make_unary(kind));
  if (right.shape.size() > 1)
    steps.insert(steps.end(), {Softmax{Softmax::kPlain}, Softmax{Softmax::kLog}});
  for (const Op& step : steps) {
    proposals.offer(
        kOperation,
        fmt::format("it applies {} to its result, which the model does not.", op_name(step)),
        evaluate(step, {&right}, right.shape));
  }
  if (site.inputs.size() == 1 && site.inputs[0]->shape == right.shape &&
      traits_of(own).role != Role::kMoves) {
    proposals.offer(kOperation, "it is applied twice.", evaluate(own, {&right}, right.shape));
    proposals.offer(kOperation, "it is skipped: its output is its input.", *site.inputs[0]);
  }
}

/// Which values are dropped is chance, but their share must suit the factor on the others.
void propose_dropout(const Site& site, Proposals& proposals) {
  constexpr double kDeviations = 4, kLeastRate = 0.02;
  const Array& right = site.expected;
  std::vector<double> kept = site.observed.values;
  double count = 0, dropped = 0;
  for (int64_t i = 0; i < right.size(); ++i) {
    count += right[i] != 0 ? 1 : 0;
    if (kept[i] == 0 && right[i] != 0) ++dropped, kept[i] = NAN;
  }
  const std::vector<double> fit = fitted_weights({right.values}, kept);
  if (fit.empty()) return;
  const double rate = 1 - 1 / fit[0];
  // Whole channels may be dropped together, and then there are only so many draws.
  const double draws = std::min(count, double(site.channels().size));
  if (dropped == 0 ||
      !(rate > kLeastRate &&
        std::abs(dropped / count - rate) < kDeviations * std::sqrt(rate * (1 - rate) / draws)))
    return;
  proposals.offer(
      kOperation,
      fmt::format("dropout is on, at a rate of {:.2g}; switch it off, as eval() does in PyTorch.",
                  rate),
      [&site, factor = fit[0]](int64_t i) {
        return site.observed[i] == 0 ? 0 : site.expected[i] * factor;
      });
}

void propose_overflowing_softmax(const Site& site, const Softmax& op, Proposals& proposals) {
  Array powers = *site.inputs[0];
  for (double& value : powers.values) value = rounded_to(DType::kFloat32, std::exp(value));
  Shape kept = powers.shape;
  kept[op.dim] = 1;
  const Array sums = evaluate(Reduce{Reduce::kSum, {op.dim}, true}, {&powers}, kept);
  Array shares = evaluate(Binary{Binary::kDiv}, {&powers, &sums}, powers.shape);
  if (op.kind == Softmax::kLog) shares = evaluate(make_unary(Unary::kLog), {&shares}, shares.shape);
  proposals.offer(kOperation, "its exponentials overflow; subtract the largest score before exp.",
                  std::move(shares));
}

void propose_norm_formulas(const Site& site, const BatchNorm& right, Proposals& proposals) {
  const auto offer = [&](const char* message, const BatchNorm& op) {
    proposals.offer(kOperation, message, evaluate(op, site.inputs, site.expected.shape));
  };
  BatchNorm op = right;
  op.running_mean = derived(right.running_mean, [](Array& means) { means = Array(means.shape); });
  offer("it does not subtract the mean.", op);
  op.running_mean = derived(right.running_mean, [](Array& means) {
    for (double& mean : means.values) mean = -mean;
  });
  offer("it adds the mean; subtract it.", op);
  offer("it does not multiply by its weight, gamma.",
        {{}, right.bias, right.running_mean, right.running_var, right.eps});
}

void propose_factor(const Site& site, Proposals& proposals) {
  const Array& right = site.expected;
  const bool is_fixed = site.format.is_fixed();
  if (const auto fit = fitted_weights({right.values}, site.observed.values);
      !fit.empty() && fit[0] > 0) {
    const double bits = std::round(std::log2(fit[0]));
    if (is_fixed && bits != 0 && site.freedoms.empty()) {
      proposals.offer(
          Cause::kFixedScale,
          fmt::format("its result is shifted {} by {} too many; check the output's shift.",
                      bits < 0 ? "right" : "left",
                      std::abs(bits) == 1 ? "one bit" : fmt::format("{} bits", std::abs(bits))),
          [&right, bits](int64_t i) { return right[i] * std::exp2(bits); });
    }
    proposals.offer(is_fixed ? Cause::kFixedScale : kOperation,
                    fmt::format("its result is {:.5g} times the model's{}.", fit[0],
                                is_fixed ? "; check its multiplier"
                                         : ", as a wrong divisor or factor would make it"),
                    [&right, factor = fit[0]](int64_t i) { return right[i] * factor; });
  }
  std::vector<double> errors = site.observed.values;
  for (int64_t i = 0; i < right.size(); ++i) errors[i] -= right[i];
  if (const auto fit = fitted_weights({std::vector<double>(right.size(), 1)}, errors);
      is_fixed && !fit.empty()) {
    proposals.offer(
        Cause::kZeroPoint,
        fmt::format("every value is off by {:.4g}; check the output's zero point.", fit[0]),
        [&right, offset = fit[0]](int64_t i) { return right[i] + offset; });
  }
}

/// The bias is what the layer gives for zeros, with that of a convolution that may be folded in.
void propose_bias_factor(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  const Node& before = site.graph.nodes[site.node().inputs[0]];
  Array zeros(site.inputs[0]->shape);
  if (std::holds_alternative<BatchNorm>(op) && std::holds_alternative<Conv>(before.op)) {
    const Array earlier(site.graph.nodes[before.inputs[0]].shape);
    zeros = evaluate(before.op, {&earlier}, zeros.shape);
  }
  const Array bias = evaluate(op, {&zeros}, site.expected.shape);
  const std::vector<double> fit = site.fitted_to_errors({bias.values});
  if (fit.empty()) return;
  const auto offer = [&](Cause cause, const std::string& message, double factor) {
    proposals.offer(cause, message, [&site, bias, factor](int64_t i) {
      return site.expected[i] + (factor - 1) * bias[i];
    });
  };
  const double factor = 1 + fit[0];
  if (!site.format.is_fixed()) {
    if (std::abs(factor) < 1e-3)
      return offer(Cause::kBiasMissing,
                   "it adds no bias at all, as if a folded layer's were left out.", 0);
  } else if (std::abs(factor) < 0.2) {
    offer(
        Cause::kBiasWrong,
        "its bias has almost no effect; shift it to the format of the products before it is added.",
        factor);
  } else if (const double bits = std::round(std::log2(factor)); std::abs(bits) >= 1) {
    offer(Cause::kBiasWrong,
          fmt::format("its bias is {:g} times the model's; check its shift.", std::exp2(bits)),
          std::exp2(bits));
  }
  offer(Cause::kBiasWrong, fmt::format("its bias is {:.4g} times the model's.", factor), factor);
}

/// For an addition or a concatenation of two.
void propose_scaled_operands(const Site& site, Proposals& proposals) {
  const Array none_first(site.inputs[0]->shape), none_second(site.inputs[1]->shape);
  const Array a = evaluate(site.node().op, {site.inputs[0], &none_second}, site.expected.shape),
              b = evaluate(site.node().op, {&none_first, site.inputs[1]}, site.expected.shape);
  const std::vector<double> fit = fitted_weights({a.values, b.values}, site.observed.values);
  // An operand that does not count at all has been lost, and not scaled.
  if (fit.empty() || std::min(std::abs(fit[0]), std::abs(fit[1])) < 1e-3) return;
  const auto name = [&](size_t i) { return site.graph.nodes[site.node().inputs[i]].name; };
  const bool is_fixed = site.format.is_fixed();
  proposals.offer(is_fixed ? Cause::kFixedScale : kOperation,
                  fmt::format("it takes {:.3g} times {} and {:.3g} times {}{}.", fit[0], name(0),
                              fit[1], name(1), is_fixed ? "; bring both to one scale first" : ""),
                  [a, b, fit](int64_t i) { return fit[0] * a[i] + fit[1] * b[i]; });
}

/// NaN so near the edge that rounding decides which way it wraps.
double wrapped(double value, double centre, double period, double doubt) {
  const double rest = std::remainder(value - centre, period);
  return period / 2 - std::abs(rest) < doubt ? NAN : centre + rest;
}

void propose_short_sums(const Site& site, const LoopNest& nest, Proposals& proposals) {
  NodeId source = site.node().inputs[0];
  while (site.format.layers[source].step == 0 && !site.graph.nodes[source].inputs.empty())
    source = site.graph.nodes[source].inputs[0];
  const AxisView view = site.channels();
  const std::span weights = std::span(*nest.parameters).first(nest.weight_count());
  const double most = std::ldexp(1, site.format.bits - 1) - 1,
               whole = largest_magnitude(weights) / most;
  std::vector<double> own;
  for (int64_t c = 0; c < view.size; ++c)
    own.push_back(largest_magnitude(weights.subspan(c * nest.filter_step, nest.filter_step)) /
                  most);
  // The weights' step is that of each channel, of all, or the next power of two.
  for (const std::vector<double>& steps :
       {own, std::vector(view.size, whole),
        std::vector(view.size, std::exp2(std::ceil(std::log2(whole))))}) {
    const int bits = 2 * site.format.bits;
    const double unit = std::ldexp(site.format.layers[source].step, bits);
    proposals.offer(
        Cause::kAccumulator,
        fmt::format("its sum wraps around at {} bits; keep it in an int{}_t.", bits, 2 * bits),
        [&site, view, steps, unit](int64_t i) {
          const double period = unit * steps[i / view.inner % view.size];
          return wrapped(site.expected[i], 0, period, 0.02 * period);
        });
  }
}

void propose_shifted_products(double step, LoopNest nest, Proposals& proposals) {
  nest.product_step = step;
  for (const bool truncates : {false, true}) {
    std::vector<double> values = *nest.parameters;
    for (double& value : values)
      value = step * (truncates ? std::trunc(value / step) : std::round(value / step));
    proposals.offer(Cause::kAccumulator,
                    fmt::format("each product is shifted before it is added, which loses up to {} "
                                "steps in a sum; add the whole products, and shift once.",
                                nest.filter_step),
                    nest.with_parameters(std::move(values)));
  }
}

}  // namespace

void propose_operations(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  if (site.inputs.empty() ||
      !std::ranges::all_of(site.inputs, [](const Array* x) { return x->element.is_real(); }))
    return;
  if (const auto* softmax = std::get_if<Softmax>(&op))
    propose_overflowing_softmax(site, *softmax, proposals);
  propose_further_steps(site, proposals);
  propose_relatives(site, proposals);
  if (const auto* norm = std::get_if<BatchNorm>(&op)) propose_norm_formulas(site, *norm, proposals);
  propose_factor(site, proposals);
  propose_dropout(site, proposals);
  if (std::holds_alternative<BatchNorm>(op) ||
      (traits_of(op).multiplies && site.inputs.size() == 1))
    propose_bias_factor(site, proposals);
  if (site.inputs.size() == 2 &&
      (is_kind<Binary>(op, Binary::kAdd) || std::holds_alternative<Concat>(op)))
    propose_scaled_operands(site, proposals);
}

void propose_overflows(const Site& site, Proposals& proposals) {
  if (!site.format.is_fixed()) return;
  const Array& right = site.expected;
  const double largest = largest_magnitude(right.values);
  // Every replay saturates as the trace does, so here that is the whole mistake.
  proposals.offer(
      Cause::kFixedOverflow,
      fmt::format("its result saturates; its format must hold values up to {:.3g}.", largest),
      right);
  const double step = site.step, period = std::ldexp(step, site.format.bits);
  double least = HUGE_VAL, greatest = -HUGE_VAL;
  for (const double value : site.observed.values)
    least = std::fmin(least, value), greatest = std::fmax(greatest, value);
  for (const double centre :
       step > 0 ? std::vector{0.0, (least + greatest) / 2} : std::vector<double>()) {
    proposals.offer(Cause::kFixedOverflow,
                    fmt::format("its result wraps around at {:.3g}; its format must hold values up "
                                "to {:.3g}, and it should saturate.",
                                centre + period / 2, largest),
                    [&site, centre, period, step](int64_t i) {
                      return wrapped(site.expected[i], centre, period,
                                     site.tolerance[i] + 2 * step);
                    });
  }
  for (int bits = 1; is_kind<Binary>(site.node().op, Binary::kMul) && bits < site.format.bits;
       ++bits) {
    proposals.offer(Cause::kFixedOverflow,
                    "its products wrap around before they are shifted; widen the operands first.",
                    [&site, step, shorter = std::ldexp(period, -bits)](int64_t i) {
                      return wrapped(site.expected[i], 0, shorter, 2 * step);
                    });
  }
  const std::optional<LoopNest> nest = loops_of(site);
  if (!nest || nest->kind != LoopNest::kProduct) return;
  propose_short_sums(site, *nest, proposals);
  if (site.format.common_step > 0)
    propose_shifted_products(site.format.common_step, *nest, proposals);
}

}  // namespace refcnn::verify

#include "verify/port_weights.hpp"

#include <algorithm>
#include <cmath>

#include "verify/compare.hpp"
#include "verify/parallel.hpp"
#include "verify/trial.hpp"

namespace refcnn::verify {
namespace {

/// One way to turn weights into integers.
struct WeightRule {
  enum Step { kPowerOfTwo, kLargestWeight, kLargestOfEachFilter };
  enum Direction { kNearest, kTowardsZero, kDown };

  Step step;
  Direction direction;
  /// Whether a batch norm was folded in first.
  bool folds;
  /// Of the largest integer, with its sign.
  int bits;

  /// A port keeps these from layer to layer, although it may choose each one's bits by hand.
  auto habit() const { return std::pair(step, direction); }
};

std::vector<WeightRule> weight_rules(bool may_fold) {
  constexpr int kFewestBits = 5, kMostBits = 14;
  std::vector<WeightRule> rules;
  for (const auto direction : {WeightRule::kNearest, WeightRule::kTowardsZero, WeightRule::kDown}) {
    for (int folds = may_fold ? 1 : 0; folds >= 0; --folds) {
      for (int bits = kFewestBits; bits <= kMostBits; ++bits)
        rules.push_back({WeightRule::kPowerOfTwo, direction, folds == 1, bits});
      for (const int bits : {8, 12})
        rules.push_back({WeightRule::kLargestWeight, direction, folds == 1, bits});
    }
    rules.push_back({WeightRule::kLargestOfEachFilter, direction, false, 8});
  }
  return rules;
}

/// False where float32's own rounding may have tipped a weight the other way.
bool round_weights(Array& weights, const WeightRule& rule, const LayerFormat& format) {
  const auto filters = std::ssize(format.weight_steps), length = weights.size() / filters;
  const bool folds = rule.folds && !format.gains.empty();
  const auto gain = [&](int64_t filter) { return folds ? format.gains[filter] : 1; };
  std::vector<double> largest;
  for (int64_t filter = 0; filter < filters; ++filter) {
    largest.push_back(
        std::abs(gain(filter)) *
        largest_magnitude(std::span(weights.values).subspan(filter * length, length)));
  }
  const double whole = largest_magnitude(largest), most = std::ldexp(1, rule.bits - 1) - 1;
  bool is_sure = true;
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t filter = i / length;
    if (largest[filter] == 0) continue;
    const double step =
        (rule.step == WeightRule::kPowerOfTwo
             ? std::exp2(std::ceil(std::log2(whole / most)))
             : (rule.step == WeightRule::kLargestWeight ? whole : largest[filter]) / most) /
        gain(filter);
    const double steps = weights[i] / step;
    const double edge = rule.direction == WeightRule::kNearest ? steps + 0.5 : steps;
    is_sure &= std::abs(edge - std::round(edge)) >= 8 * kRoundoff * std::abs(steps);
    weights[i] =
        step * (rule.direction == WeightRule::kTowardsZero ? std::trunc(edge) : std::floor(edge));
  }
  return is_sure;
}

/// Sets `is_sure` as round_weights() gives it.
Op with_rule(Op op, const WeightRule& rule, const LayerFormat& format, bool* is_sure = nullptr) {
  const auto change = [&](auto& known) {
    if constexpr (requires { known.quantized; }) {
      Array values(known.weight.tensor);
      if (!round_weights(values, rule, format) && is_sure != nullptr) *is_sure = false;
      known.weight = {to_tensor(std::move(values))};
    }
  };
  std::visit(change, op);
  return op;
}

/// The best rule for the layers of one segment.
struct RuleFit {
  WeightRule rule;
  Segment layers;
  /// Whether nothing but the outputs' rounding is left. Otherwise the rule's own pattern is in the
  /// errors, beside something else.
  bool is_complete;
};

class RuleSearch {
 public:
  RuleSearch(const Graph& graph, const GivenInputs& inputs, const NumberFormat& format)
      : format_(format), replay_(graph, inputs, with_exact_weights(graph, format)) {}

  std::vector<RuleFit> run(const Trace& trace) {
    for (const auto& [id, traced] : trace) {
      std::optional<Array> actual = traced.as(traced.node->shape);
      if (!actual) continue;
      if (const Segment segment = replay_.segment_to(id); replay_.can_run(segment)) {
        Outcome plain = replay_.run(segment, {}, true);
        search({replay_, segment, traced, plain}, *actual);
        replay_.settle(segment, std::move(plain), false);
      }
      replay_.set(id, traced.with_noise(std::move(*actual), id), false);
    }
    return std::move(fits_);
  }

 private:
  /// A port whose rule is not among these would otherwise be searched at every layer.
  static constexpr int kMostVainSearches = 3;

  static bool has_filters(const Op& op) {
    return std::holds_alternative<Conv>(op) || std::holds_alternative<ConvTranspose>(op) ||
           std::holds_alternative<Linear>(op);
  }

  static NumberFormat with_exact_weights(const Graph& graph, NumberFormat format) {
    for (size_t id = 0; id < graph.nodes.size(); ++id) {
      if (has_filters(graph.nodes[id].op)) std::ranges::fill(format.layers[id].weight_steps, 0);
    }
    return format;
  }

  bool leaves_only_rounding(const Failure& failure, const Array& values,
                            const Array& actual) const {
    Array tolerance = tolerance_of(failure.plain.bound, actual, Storage(failure.traced.tensor));
    if (format_.layers[failure.segment.back()].may_clip) allow_clipping(tolerance, values, actual);
    return worst_element(values, actual, tolerance).ratio <= 1;
  }

  Array replayed(const Failure& failure, const Segment& layers, const WeightRule& rule) const {
    const Mistake rounding{.make = [&](PortLayer& layer, const Constants&) {
      layer.op = with_rule(layer.op, rule, *layer.fixed);
      return std::string();
    }};
    Hypothesis hypothesis;
    for (const NodeId id : layers) hypothesis.push_back({id, &rounding});
    double work = 0;
    return replay_.rerun(failure.segment, hypothesis, failure.plain, work);
  }

  /// Without each channel's mean, in which a wrong bias or a truncation would drown the weights'
  /// own.
  static Array errors_of(const Array& values, const Array& actual, const Node& node) {
    constexpr int64_t kFewestInChannel = 16;
    Array errors = actual;
    for (int64_t i = 0; i < errors.size(); ++i) errors[i] -= values[i];
    if (!node.channel_axis || errors.size() < kFewestInChannel * node.shape[*node.channel_axis])
      return errors;
    const AxisView view(node.shape, *node.channel_axis);
    const auto counts = [&](int64_t i) { return actual[i] != 0 && values[i] != 0; };
    std::vector<double> sums(view.size), sizes(view.size);
    for (int64_t i = 0; i < errors.size(); ++i) {
      if (counts(i))
        sums[i / view.inner % view.size] += errors[i], ++sizes[i / view.inner % view.size];
    }
    for (int64_t i = 0; i < errors.size(); ++i) {
      errors[i] = counts(i) ? errors[i] - sums[i / view.inner % view.size] /
                                              sizes[i / view.inner % view.size]
                            : 0;
    }
    return errors;
  }

  /// Whether the errors hold the whole of what the rule changes, beyond any chance.
  static bool shows_in_errors(const Array& before, const Array& after) {
    constexpr double kDeviations = 6, kLargestMiss = 0.2;
    double along = 0, length = 0, left = 0, count = 0;
    for (int64_t i = 0; i < before.size(); ++i) {
      if (before[i] == 0 || after[i] == 0) continue;  // A ReLU has cut it off.
      along += (before[i] - after[i]) * before[i];
      length += std::pow(before[i] - after[i], 2);
      left += after[i] * after[i];
      ++count;
    }
    return std::abs(along / length - 1) < kLargestMiss &&
           length > kDeviations * kDeviations * left / count;
  }

  void search(const Failure& failure, const Array& actual) {
    Segment layers;
    std::ranges::copy_if(failure.segment, std::back_inserter(layers), [&](NodeId id) {
      return has_filters(replay_.graph().nodes[id].op) && !format_.layers[id].weight_steps.empty();
    });
    const Array& plain = failure.plain.result();
    if (layers.empty() || vain_ >= kMostVainSearches) return;
    // A rule that shows in a right 8-bit layer is worth knowing for a wrong one.
    if ((last_rule_ || format_.bits > 8) && leaves_only_rounding(failure, plain, actual)) return;
    if (last_rule_ &&
        leaves_only_rounding(failure, replayed(failure, layers, *last_rule_), actual)) {
      return fits_.push_back({*last_rule_, layers, true});
    }
    const std::vector<WeightRule> rules = weight_rules(
        std::ranges::any_of(layers, [&](NodeId id) { return !format_.layers[id].gains.empty(); }));
    std::vector<double> errors(rules.size());
    parallel_for(rules.size(), [&](size_t i) {
      errors[i] =
          rms_of(errors_of(replayed(failure, layers, rules[i]), actual, *failure.traced.node));
    });
    const WeightRule& best = rules[std::ranges::min_element(errors) - errors.begin()];
    const Array rounded = replayed(failure, layers, best);
    // One rule in so many takes away a part of a few errors by chance.
    constexpr int64_t kMany = 100;
    const double most_left = actual.size() < kMany ? 0.4 : 0.9;
    const bool shows = shows_in_errors(errors_of(plain, actual, *failure.traced.node),
                                       errors_of(rounded, actual, *failure.traced.node));
    const bool is_complete =
        leaves_only_rounding(failure, rounded, actual) &&
        (shows || difference(rounded, actual).rms < most_left * difference(plain, actual).rms);
    const bool keeps_habit = last_rule_ && last_rule_->habit() == best.habit() &&
                             last_rule_->bits == best.bits &&
                             difference(rounded, actual).rms < difference(plain, actual).rms;
    if (is_complete || keeps_habit || shows) fits_.push_back({best, layers, is_complete});
    if (is_complete) last_rule_ = best;
    vain_ = is_complete ? 0 : vain_ + 1;
  }

  const NumberFormat& format_;
  Replay replay_;
  std::vector<RuleFit> fits_;
  std::optional<WeightRule> last_rule_;
  int vain_ = 0;
};

}  // namespace

Graph with_port_weights(const Graph& graph, const GivenInputs& inputs, const Trace& trace,
                        NumberFormat& format) {
  const std::vector<RuleFit> fits = RuleSearch(graph, inputs, format).run(trace);
  int fewest_bits = format.bits;
  for (const RuleFit& fit : fits)
    fewest_bits = std::min(fewest_bits, fit.is_complete ? std::max(fit.rule.bits, 8) : fewest_bits);
  // The other layers' weights are taken to be as narrow, unless one format accounts for them all.
  for (LayerFormat& layer : format.layers) {
    for (double& step : layer.weight_steps)
      step = std::ldexp(step, format.common_step > 0 ? 0 : format.bits - fewest_bits);
  }
  Graph port = graph;
  for (const RuleFit& fit : fits) {
    const auto confirms = [&](const RuleFit& other) {
      return other.is_complete && other.rule.habit() == fit.rule.habit();
    };
    if (std::ranges::none_of(fits, confirms)) continue;
    for (const NodeId id : fit.layers) {
      bool is_sure = true;
      Op op = with_rule(graph.nodes[id].op, fit.rule, format.layers[id], &is_sure);
      if (!is_sure && !fit.is_complete) continue;
      port.nodes[id].op = std::move(op);
      std::ranges::fill(format.layers[id].weight_steps, 0);
    }
  }
  return port;
}

}  // namespace refcnn::verify

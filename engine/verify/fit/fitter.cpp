#include "verify/fit/fitter.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "core/fail.hpp"
#include "reference/reference.hpp"
#include "verify/fit/site.hpp"

namespace refcnn::verify {
namespace {

constexpr size_t kProbes = 48;
/// Ports keep two or three buffers, so older values have been overwritten.
constexpr size_t kMostDumps = 8;
/// An output that is uniform, one-hot or saturated fits too many causes.
constexpr size_t kFewestDistinct = 3;
/// A proposal may leave this share of the values to memory that is not known.
constexpr double kMostUnknown = 0.35;

/// The input at which an activation that rises from 0 on reaches each of `targets`; NaN where it
/// does not, or does so at 0 already.
Array rising_inverse(const Op& op, const Array& targets) {
  constexpr int kHalvings = 40;
  Array low(targets.shape), high = targets;
  for (double& value : high.values) value = 2 * std::abs(value) + 20;
  const Array least = evaluate(op, {&low}, low.shape), most = evaluate(op, {&high}, low.shape);
  const auto* unary = std::get_if<Unary>(&op);
  const bool is_plain = unary == nullptr || unary->is_clamp() || unary->kind == Unary::kLeakyRelu;
  Array middle = targets;
  for (int step = 0; !is_plain && step < kHalvings; ++step) {
    for (int64_t i = 0; i < low.size(); ++i) middle[i] = (low[i] + high[i]) / 2;
    const Array values = evaluate(op, {&middle}, low.shape);
    for (int64_t i = 0; i < low.size(); ++i) (values[i] < targets[i] ? low : high)[i] = middle[i];
  }
  for (int64_t i = 0; i < low.size(); ++i) {
    if (!(targets[i] > least[i] && targets[i] < most[i])) middle[i] = NAN;
  }
  return middle;
}

class Fitter {
 public:
  Fitter(const Failure& failure, const Trace& trace, Array actual)
      : failure_(failure),
        graph_(failure.replay.graph()),
        trace_(trace),
        actual_(std::move(actual)) {
    const Array& expected = failure.plain.result();
    tolerance_ = tolerance_of(failure.plain.bound, actual_, Storage(failure.traced.tensor));
    // Other weights or inputs make other terms, whose rounding grows with the result.
    const double size = rms_of(actual_), growth = std::max(size / rms_of(expected), 1.0);
    const bool is_fixed = failure.replay.format().is_fixed();
    // Where a ReLU cuts off the right value, its bound does not show the sum's rounding.
    const double least = is_fixed ? rms_of(tolerance_) : 0;
    for (double& value : tolerance_.values) {
      value = is_fixed ? 1.5 * std::max(value, least)
                       : 2 * value * (std::isfinite(growth) ? growth : 1) + 1e-5 * size;
    }
    const LayerFormat* format = failure.replay.format().of(failure.segment.back());
    may_clip_ = format != nullptr && format->may_clip;
    if (format != nullptr) fitting_ = format->fitting, step_ = format->step;
  }

  std::optional<FittedMistake> run(bool general) {
    std::set<double> distinct;
    for (int64_t i = 0; i < actual_.size() && distinct.size() < kFewestDistinct; ++i) {
      if (!std::isnan(actual_[i])) distinct.insert(actual_[i]);
    }
    // The places of a softmax's NaNs are evidence of their own.
    const bool has_overflowed =
        std::holds_alternative<Softmax>(failure_.traced.node->op) &&
        std::ranges::any_of(actual_.values, [](double x) { return std::isnan(x); });
    if (distinct.size() < kFewestDistinct && (general || !has_overflowed)) return std::nullopt;
    std::vector<Site> sites = this->sites();
    using Proposer = void (*)(const Site&, Proposals&);
    std::vector<Proposer> proposers = {propose_inputs,       propose_overflows, propose_loops,
                                       propose_operations,   propose_weights,   propose_buffers,
                                       propose_other_places, propose_variants};
    if (distinct.size() < kFewestDistinct) proposers = {propose_operations};
    if (general)
      proposers = {propose_measured_windows, propose_found_values, propose_general_fits,
                   propose_curves};
    for (const Proposer propose : proposers) {
      // Where a curve saturates is a part of it.
      if (propose == propose_curves && std::exchange(may_clip_, false)) sites = this->sites();
      // What a fused layer's first step explains, its later ones often can too.
      for (auto site = sites.rbegin(); site != sites.rend(); ++site) {
        Proposals proposals(*site);
        propose(*site, proposals);
        if (auto found = judged(*site, proposals.kept)) return found;
      }
    }
    return std::nullopt;
  }

  ErrorMaps filters() const {
    for (const Site& site : sites_backwards(actual_)) {
      if (ErrorMaps maps = first_filters(site); !maps.expected.empty()) return maps;
    }
    return {};
  }

 private:
  const Array& value_of(NodeId id) const { return failure_.replay.value_of(id, failure_.plain); }

  /// Where the numbers cannot tell two causes apart, the message gives both.
  std::optional<FittedMistake> judged(const Site& site,
                                      const std::vector<Proposal>& proposals) const {
    std::optional<FittedMistake> found;
    for (const Proposal& proposal : proposals) {
      if ((found && found->cause == proposal.cause) ||
          !leaves_only_rounding(site.id, proposal.replay()))
        continue;
      if (!found) {
        found = {site.id, proposal.cause, proposal.message};
      } else {
        found->message += " The numbers also fit another cause: " + proposal.message;
        break;
      }
    }
    return found;
  }

  bool leaves_only_rounding(NodeId site, Array values) const {
    std::map<NodeId, Array> changed = {{site, std::move(values)}};
    for (const NodeId id : failure_.segment) {
      const Node& node = graph_.nodes[id];
      if (std::ranges::none_of(node.inputs, [&](NodeId input) { return changed.contains(input); }))
        continue;
      std::vector<const Array*> operands;
      for (const NodeId input : node.inputs)
        operands.push_back(changed.contains(input) ? &changed.at(input) : &value_of(input));
      changed[id] = evaluate(node.op, operands, node.shape);
    }
    const Array &replayed = changed.at(failure_.segment.back()),
                &expected = failure_.plain.result();
    const Array actual = refitted(failure_, actual_, replayed);
    const auto [least, greatest] = std::ranges::minmax(actual.values);
    double unknown = 0, left = 0, before = 0;
    for (int64_t i = 0; i < actual.size(); ++i) {
      if (std::isnan(replayed[i]) || std::isnan(actual[i])) {
        if (!std::isnan(replayed[i])) return false;
        unknown += std::isnan(actual[i]) ? 0 : 1;
        before += std::isnan(actual[i]) ? expected[i] * expected[i] : 0;
        continue;
      }
      const double error = error_between(
          may_clip_ ? std::clamp(replayed[i], least, greatest) : replayed[i], actual[i]);
      if (error > tolerance_[i] + kRoundingOfWrongSums * std::abs(replayed[i])) return false;
      left += error * error;
      before += std::pow(error_between(expected[i], actual_[i]), 2);
    }
    // It must explain the error, and not merely stay inside a wide bound.
    const double most_left = std::max(
        0.15, failure_.replay.format().is_fixed() ? most_left_in_fixed_point(actual.size()) : 0);
    return unknown <= kMostUnknown * double(actual.size()) && before > 0 &&
           left < most_left * most_left * before;
  }

  /// With how the values at each site move where the traced layer has another step or zero point.
  std::vector<Site> sites() const {
    std::vector<Site> found = sites_backwards(actual_);
    const auto add_freedom = [&](double factor, double offset) {
      Array moved = actual_;
      for (double& value : moved.values) value = value * factor + offset;
      const std::vector<Site> others = sites_backwards(moved);
      for (size_t i = 0; i < found.size(); ++i) {
        std::vector<double>& freedom = found[i].freedoms.emplace_back(others[i].observed.values);
        for (size_t k = 0; k < freedom.size(); ++k) freedom[k] -= found[i].observed.values[k];
      }
    };
    if (fitting_ != Fitting::kNone) add_freedom(1.25, 0);
    if (fitting_ == Fitting::kAny && std::ranges::min(actual_.values) < 0)
      add_freedom(1, 0.25 * rms_of(actual_));
    return found;
  }

  /// From the traced layer back through every step that can be undone.
  std::vector<Site> sites_backwards(Array observed) const {
    Array tolerance = tolerance_;
    if (may_clip_) {
      const auto [least, greatest] = std::ranges::minmax(observed.values);
      for (double& value : observed.values)
        value = value == least || value == greatest ? NAN : value;
    }
    std::vector<Site> sites;
    for (std::optional<NodeId> id = failure_.segment.back(); id;
         id = undo(*id, observed, tolerance)) {
      const Node& node = graph_.nodes[*id];
      const auto has_its_shape = [&](NodeId other) {
        return value_of(other).shape == graph_.nodes[other].shape;
      };
      if (!node.element.is_real() || !has_its_shape(*id) ||
          !std::ranges::all_of(node.inputs, has_its_shape))
        break;
      sites.push_back(site_at(*id, observed, tolerance));
    }
    return sites;
  }

  /// Turns a layer's observed values into its input's, and returns that input.
  std::optional<NodeId> undo(NodeId id, Array& observed, Array& tolerance) const {
    const Node& node = graph_.nodes[id];
    const auto is_untraced = [&](NodeId input) {
      return failure_.plain.values.contains(input) &&
             !std::holds_alternative<Constant>(graph_.nodes[input].op);
    };
    if (std::ranges::count_if(node.inputs, is_untraced) != 1) return std::nullopt;
    const NodeId input = *std::ranges::find_if(node.inputs, is_untraced);
    const Array& x = value_of(input);
    const auto* unary = std::get_if<Unary>(&node.op);
    if (x.size() != observed.size()) return std::nullopt;
    if (std::holds_alternative<BatchNorm>(node.op) || is_kind<Binary>(node.op, Binary::kAdd)) {
      Array raised = x;
      for (double& value : raised.values) ++value;
      std::vector<const Array*> operands;
      for (const NodeId operand : node.inputs)
        operands.push_back(operand == input ? &raised : &value_of(operand));
      const Array higher = evaluate(node.op, operands, node.shape);
      const Array& y = value_of(id);
      for (int64_t i = 0; i < x.size(); ++i) {
        const double slope = higher[i] - y[i];
        observed[i] = slope == 0 ? NAN : x[i] + (observed[i] - y[i]) / slope;
        tolerance[i] /= std::abs(slope);
      }
    } else if (std::holds_alternative<PRelu>(node.op) ||
               (unary != nullptr && unary->kind > Unary::kIdentity &&
                unary->kind <= Unary::kSoftplus)) {
      Array below = observed, above = observed;
      for (int64_t i = 0; i < x.size(); ++i) below[i] -= tolerance[i], above[i] += tolerance[i];
      below = rising_inverse(node.op, below);
      above = rising_inverse(node.op, above);
      for (int64_t i = 0; i < x.size(); ++i)
        observed[i] = (above[i] + below[i]) / 2, tolerance[i] = (above[i] - below[i]) / 2;
    } else if (!std::holds_alternative<Reshape>(node.op) &&
               !is_kind<Unary>(node.op, Unary::kIdentity)) {
      return std::nullopt;
    }
    observed.shape = tolerance.shape = x.shape;
    return input;
  }

  Site site_at(NodeId id, const Array& observed, const Array& tolerance) const {
    Site site{graph_,    failure_.replay.format(),      id,   {}, value_of(id), observed,
              tolerance, failure_.traced.channels_last, step_};
    for (const NodeId input : graph_.nodes[id].inputs) {
      site.inputs.push_back(&value_of(input));
      const bool is_flat_copy = std::holds_alternative<Reshape>(graph_.nodes[input].op);
      site.has_known_inputs &= graph_.nodes[input].inputs.empty() || is_flat_copy ||
                               !failure_.plain.values.contains(input);
    }
    for (auto dump = std::reverse_iterator(trace_.lower_bound(id));
         dump != trace_.rend() && site.earlier.size() < kMostDumps; ++dump) {
      site.earlier.push_back({graph_.nodes[dump->first].name, &dump->second.tensor});
    }
    Shape wrong, right;
    for (int64_t i = 0; i < observed.size(); ++i) {
      if (site.is_seen(i)) (site.is_wrong(i) ? wrong : right).push_back(i);
    }
    for (const Shape* indices : {&wrong, &right}) {
      const size_t count = std::min(kProbes, indices->size());
      // From the end, where index errors have grown.
      for (size_t i = 0; i < count; ++i)
        site.probes.push_back(
            (*indices)[indices->size() - 1 -
                       (count < kProbes ? i : i * kScatteringStep % indices->size())]);
    }
    return site;
  }

  const Failure& failure_;
  const Graph& graph_;
  const Trace& trace_;
  Array actual_, tolerance_;
  bool may_clip_;
  Fitting fitting_ = Fitting::kNone;
  double step_ = 0;
};

}  // namespace

std::optional<FittedMistake> fit_mistake(const Failure& failure, const Trace& trace, bool general) {
  std::optional<Array> actual = failure.traced.as(failure.plain.result().shape);
  return actual ? Fitter(failure, trace, std::move(*actual)).run(general) : std::nullopt;
}

ErrorMaps fitted_filters(const Failure& failure, const Trace& trace) {
  std::optional<Array> actual = failure.traced.as(failure.plain.result().shape);
  return actual ? Fitter(failure, trace, std::move(*actual)).filters() : ErrorMaps();
}

}  // namespace refcnn::verify

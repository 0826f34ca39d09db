// Weights that are not the layer's own: looked up in the model and around it.
#include <algorithm>
#include <bit>
#include <numeric>

#include "core/dtype.hpp"
#include "core/fail.hpp"
#include "core/strided.hpp"
#include "reference/reference.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

using Numbers = std::vector<double>;

constexpr Cause kWrong = Cause::kWeightsWrong;
/// Headers, counters and short tensors that a reader skips or does not.
constexpr int64_t kFarthestShift = 64;

void propose_shifts(const LoopNest& right, Proposals& proposals) {
  // As Darknet stores them, behind a header that is mostly zeros.
  Numbers file = *right.parameters;
  std::rotate(file.begin(), file.begin() + right.weight_count(), file.end());
  file.insert(file.begin(), kFarthestShift, 0);
  const LoopNest bias_first = right.with_parameters(std::move(file));
  for (int64_t distance = 1; distance <= std::min(kFarthestShift, right.weight_count() / 4);
       ++distance) {
    for (const int64_t shift : {-distance, distance}) {
      const std::string how = fmt::format(
          "{} {} {} ({} bytes as floats); check what comes before them in the file.", distance,
          distance == 1 ? "value" : "values", shift < 0 ? "early" : "late", 4 * distance);
      LoopNest nest = right;
      nest.weight_offset += shift;
      proposals.offer(kWrong, "it reads its weights " + how, nest);
      nest.bias_offset += shift;
      proposals.offer(kWrong, "it reads its weights and its bias " + how, nest);
      nest = bias_first;
      nest.weight_offset = kFarthestShift + right.filters + shift;
      nest.bias_offset = kFarthestShift + shift;
      proposals.offer(kWrong, "it reads its bias and its weights " + how, nest);
      nest = right;
      nest.bias_offset += shift;
      if (distance < right.filters)
        proposals.offer(Cause::kBiasWrong, "it reads its bias " + how, nest);
    }
  }
}

void propose_other_types(const Site& site, const LoopNest& right, Proposals& proposals) {
  const Numbers& own = *right.parameters;
  Numbers halves, pairs, swapped;
  const auto bits_of = [&](size_t i) {
    return std::bit_cast<std::uint32_t>(float(rounded_to(DType::kFloat32, own[i])));
  };
  for (size_t i = 0; i < own.size(); ++i) {
    halves.push_back(std::bit_cast<float>(
        std::uint32_t(std::bit_cast<std::uint64_t>(own[i / 2]) >> (i % 2 * 32))));
    const std::uint32_t bits = bits_of(i);
    swapped.push_back(std::bit_cast<float>(bits << 24 | (bits & 0xFF00) << 8 |
                                           (bits >> 8 & 0xFF00) | bits >> 24));
    if (i % 2 == 1)
      pairs.push_back(std::bit_cast<double>(std::uint64_t{bits} << 32 | bits_of(i - 1)));
  }
  proposals.offer(kWrong, "its weights were written as doubles, but are read as floats.",
                  right.with_parameters(halves));
  proposals.offer(kWrong, "its weights were written as floats, but are read as doubles.",
                  right.with_parameters(pairs));
  proposals.offer(kWrong, "the bytes of each weight are in the other order.",
                  right.with_parameters(swapped));

  for (const int64_t length :
       site.format.bits == 8 ? Shape{right.filter_step, right.weight_count()} : Shape()) {
    Numbers values = own;
    for (int64_t first = 0; first < right.weight_count(); first += length) {
      const double step = largest_magnitude(std::span(own).subspan(first, length)) / 127;
      for (double& value : std::span(values).subspan(first, length))
        value += value < -step / 2 ? 256 * step : 0;
    }
    proposals.offer(kWrong,
                    "its weights are read as unsigned bytes; declare them int8_t, because a plain "
                    "char is unsigned on Arm.",
                    right.with_parameters(values));
  }
  for (int decimals = 1; decimals <= 5 && !site.format.is_fixed(); ++decimals) {
    Numbers values = own;
    for (double& value : values)
      value = std::round(value * std::pow(10, decimals)) / std::pow(10, decimals);
    proposals.offer(
        Cause::kReducedPrecision,
        fmt::format("its weights have only {} decimals; print them with %.9g.", decimals),
        right.with_parameters(values));
  }
}

/// A file that was read only in part leaves zeros from some weight on.
void propose_short_read(const Site& site, const LoopNest& right, Proposals& proposals) {
  const AxisView view = site.channels();
  const auto filter_of = [&](int64_t i) { return i / view.inner % view.size; };
  // The last filter whose outputs are not all 0 is the one that the zeros start in, if any does.
  int64_t last = -1;
  for (int64_t i = 0; i < site.observed.size(); ++i) {
    if (site.is_seen(i) && !site.agrees(i, 0) && (last < 0 || filter_of(i) >= filter_of(last)))
      last = i;
  }
  if (last < 0 || filter_of(last) + 1 == right.filters) return;
  const Numbers patch = right.patch(last);
  const int64_t start = filter_of(last) * right.filter_step;
  double sum = 0;
  for (int64_t term = 0, offered = 0; term < right.filter_step && offered < 3; ++term) {
    if (!site.agrees(last, sum += patch[term] * (*right.parameters)[start + term])) continue;
    ++offered;
    Numbers values(right.parameters->begin(), right.parameters->begin() + start + term + 1);
    values.resize(right.parameters->size());
    proposals.offer(kWrong,
                    fmt::format("only about the first {} of its {} weights arrive, and the rest "
                                "and the bias are 0; check the count that the file is read with.",
                                start + term + 1, right.weight_count()),
                    right.with_parameters(values));
  }
}

/// The op with each of its weights taken from `other`, where that has one of the same size.
std::optional<Op> with_weights_of(Op op, const Op& other, std::string_view only) {
  bool changed = false;
  const auto take = [&]<class Field>(std::string_view name, Field& field) {
    if constexpr (std::is_same_v<Field, Weight>) {
      for (const auto& [other_name, weight] : weights_of(other)) {
        if (other_name != name || (!only.empty() && name != only) ||
            weight->tensor.size() != field.tensor.size())
          continue;
        field = {weight->tensor.reshaped(field.tensor.shape())};
        changed = true;
      }
    }
  };
  std::visit([&]<class T>(T& known) { T::fields(known, take); }, op);
  return changed ? std::optional(std::move(op)) : std::nullopt;
}

void propose_other_layers(const Site& site, const std::optional<LoopNest>& right,
                          Proposals& proposals) {
  // A pasted call comes from nearby.
  constexpr NodeId kFarthest = 40;
  const auto count = NodeId(site.graph.nodes.size());
  for (NodeId id = std::max(site.id - kFarthest, 0); id < std::min(site.id + kFarthest, count);
       ++id) {
    const Node& other = site.graph.nodes[id];
    if (id == site.id || other.op.index() != site.node().op.index()) continue;
    for (const std::string_view only : {"", "weight", "bias"}) {
      const std::optional<Op> op = with_weights_of(site.node().op, other.op, only);
      if (!op) continue;
      const std::string message = fmt::format("it uses the {} of {}; pass its own.",
                                              only == "bias" ? "bias" : "weights", other.name);
      if (!right || right->is_transposed) {
        proposals.offer(only == "bias" ? Cause::kBiasWrong : kWrong, message,
                        evaluate(*op, site.inputs, site.expected.shape));
        continue;
      }
      Numbers values;
      for (const auto& weight : weights_of(*op))
        std::ranges::copy(weight.second->tensor.to_vector<double>(), std::back_inserter(values));
      values.resize(right->parameters->size());
      proposals.offer(only == "bias" ? Cause::kBiasWrong : kWrong, message,
                      right->with_parameters(std::move(values)));
    }
  }
}

/// The weights' axes in every other order, whichever of the file and the port has it.
void propose_axis_orders(const Site& site, const LoopNest& right, Proposals& proposals) {
  constexpr int64_t kMostWeights = 1 << 20;
  const Tensor& weight = weights_of(site.node().op)[0].second->tensor;
  const std::string letters =
      std::string(right.is_transposed ? "IO" : "OI") + (weight.rank() == 4 ? "HW" : "K");
  Shape axes(weight.rank()), filters_first(weight.rank());
  std::iota(axes.begin(), axes.end(), 0);
  filters_first = axes;
  if (right.is_transposed) std::swap(filters_first[0], filters_first[1]);
  while (weight.size() <= kMostWeights && std::ranges::next_permutation(axes).found) {
    std::string order;
    Shape sizes, back(axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      order += letters[axes[i]], sizes.push_back(weight.shape()[axes[i]]),
          back[axes[i]] = int64_t(i);
    const std::string own = letters.substr(0, axes.size());
    for (const bool is_stored_so : {false, true}) {
      const Tensor used = is_stored_so ? permuted(weight, axes).reshaped(weight.shape())
                                       : permuted(weight.reshaped(sizes), back);
      Numbers values = *right.parameters;
      std::ranges::copy(permuted(used, filters_first).to_vector<double>(), values.begin());
      proposals.offer(Cause::kWeightLayout,
                      fmt::format("its weights lie as {}, but are indexed as {}.",
                                  is_stored_so ? order : own, is_stored_so ? own : order),
                      right.with_parameters(std::move(values)));
    }
  }
}

/// Weights that do not fit the format which they were converted to.
void propose_overflowing_weights(const LoopNest& right, Proposals& proposals) {
  const double largest =
      largest_magnitude(std::span(*right.parameters).first(right.weight_count()));
  for (int halvings = 0; largest > 0 && halvings < 4; ++halvings) {
    const double limit = std::ldexp(1, std::ilogb(largest) - halvings);
    for (const bool wraps : {true, false}) {
      Numbers values = *right.parameters;
      for (double& value : std::span(values).first(right.weight_count()))
        value = wraps ? std::remainder(value, 2 * limit) : std::clamp(value, -limit, limit);
      proposals.offer(
          Cause::kFixedOverflow,
          fmt::format("its weights {} at {:g}; their format must hold values up to {:.3g}.",
                      wraps ? "wrap around" : "saturate", limit, largest),
          right.with_parameters(std::move(values)));
    }
  }
}

void propose_norm_orders(const Site& site, const BatchNorm& right, Proposals& proposals) {
  constexpr std::array kNames = {"weight", "bias", "mean", "variance"};
  const std::array own = {right.weight, right.bias, right.running_mean, right.running_var};
  if (!right.weight || !right.bias) return;
  for (std::array order = {0, 1, 2, 3}; std::ranges::next_permutation(order).found;) {
    const BatchNorm op{own[order[0]], own[order[1]], own[order[2]], own[order[3]], right.eps};
    proposals.offer(
        kWrong,
        fmt::format("it takes the {}, {}, {} and {} as its weight, bias, mean and variance; read "
                    "them in the order in which they were written.",
                    kNames[order[0]], kNames[order[1]], kNames[order[2]], kNames[order[3]]),
        evaluate(op, site.inputs, site.expected.shape));
  }
}

}  // namespace

void propose_weights(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  if (weights_of(op).empty() || std::holds_alternative<Constant>(op)) return;
  const std::optional<LoopNest> right = loops_of(site);
  propose_other_layers(site, right, proposals);
  if (const auto* norm = std::get_if<BatchNorm>(&op)) propose_norm_orders(site, *norm, proposals);
  if (!right) return;
  propose_axis_orders(site, *right, proposals);
  if (site.format.is_fixed()) propose_overflowing_weights(*right, proposals);
  propose_shifts(*right, proposals);
  propose_other_types(site, *right, proposals);
  propose_short_read(site, *right, proposals);
}

}  // namespace refcnn::verify

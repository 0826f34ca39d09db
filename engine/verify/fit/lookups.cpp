// The right numbers from the wrong places: whole channels, single values, and broadcast operands.
#include <algorithm>
#include <numeric>
#include <set>

#include "core/fail.hpp"
#include "reference/reference.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

/// An output element, if its channel took what belongs to the given one.
using FromChannel = std::function<double(int64_t element, int64_t source)>;

/// Some elements of a channel that the trace shows, from all over it.
Shape seen_in_channel(const Site& site, int64_t channel) {
  constexpr int64_t kMost = 24;
  const AxisView view = site.channels();
  const int64_t places = view.outer * view.inner;
  Shape seen;
  for (int64_t k = 0; k < places && std::ssize(seen) < kMost; ++k) {
    const int64_t place = k * kScatteringStep % places;
    const int64_t i = view.at(place / view.inner, channel, place % view.inner);
    if (site.is_seen(i) && site.observed[i] != 0) seen.push_back(i);
  }
  return seen;
}

/// One number is found among many by chance, but several are not found at regular steps.
bool follows_formula(const Shape& sources, const std::function<int64_t(int64_t)>& own) {
  std::set<int64_t> steps;
  int64_t wrong = 0;
  for (int64_t c = 0; c < std::ssize(sources); ++c) {
    wrong += sources[c] != own(c) ? 1 : 0;
    if (c > 0) steps.insert(sources[c] - sources[c - 1]);
  }
  return wrong >= 3 && steps.size() <= 3;
}

/// Finds each channel's source among `count`, of which `own` gives the right one.
void offer_sources(const Site& site, Cause cause, std::string_view words, int64_t count,
                   const std::function<int64_t(int64_t)>& own, const FromChannel& predict,
                   Proposals& proposals) {
  const AxisView view = site.channels();
  Shape sources(view.size);
  std::optional<int64_t> first_wrong;
  constexpr int64_t kFewestPlaces = 8;
  if (count < 2 || (site.format.is_fixed() && view.outer * view.inner < kFewestPlaces)) return;
  for (int64_t c = 0; c < view.size; ++c) {
    const Shape seen = seen_in_channel(site, c);
    int64_t tried = 0;
    for (; tried < count; ++tried) {
      sources[c] = (own(c) + tried) % count;
      if (site.passes([&](int64_t i) { return predict(i, sources[c]); }, seen)) break;
    }
    if (tried == count) return;
    if (tried > 0 && !first_wrong) first_wrong = c;
  }
  const bool is_one_number_each =
      cause == Cause::kBiasWrong || view.outer * view.inner < kFewestPlaces;
  if (!first_wrong || (is_one_number_each && !follows_formula(sources, own))) return;
  const int64_t end = std::min(*first_wrong + 4, view.size);
  std::string used, right;
  for (int64_t c = *first_wrong; c < end; ++c) {
    used += fmt::format("{}{}", used.empty() ? "" : ", ", sources[c]);
    right += fmt::format("{}{}", right.empty() ? "" : ", ", own(c));
  }
  proposals.offer(cause,
                  fmt::format("from output channel {} on, it takes {} {}, where the model has {}.",
                              *first_wrong, words, used, right),
                  [=](int64_t i) { return predict(i, sources[i / view.inner % view.size]); });
}

void propose_filter_sources(const Site& site, const LoopNest& right, Proposals& proposals) {
  const auto same = [](int64_t c) { return c; };
  const auto moved = [right, view = site.channels()](int64_t LoopNest::*offset, int64_t step,
                                                     int64_t divisor = 1) -> FromChannel {
    return [=](int64_t i, int64_t source) {
      LoopNest nest = right;
      nest.*offset += (source - i / view.inner % view.size / divisor) * step;
      return nest(i);
    };
  };
  offer_sources(
      site, Cause::kIndexArithmetic,
      right.group_step == 1 ? "the input channels" : "the groups of inputs",
      right.filters / right.filters_in_group, [&](int64_t c) { return c / right.filters_in_group; },
      moved(&LoopNest::input_offset, right.group_step * right.channel_step, right.filters_in_group),
      proposals);
  if (right.kind != LoopNest::kProduct) return;
  offer_sources(site, Cause::kIndexArithmetic, "the filters", right.filters, same,
                moved(&LoopNest::weight_offset, right.filter_step), proposals);
  if (!site.format.is_fixed()) {
    offer_sources(site, Cause::kBiasWrong, "the biases", right.filters, same,
                  moved(&LoopNest::bias_offset, 1), proposals);
  }
}

/// The first wrong element and where its value lies in `source`, if all of theirs lie there, and
/// beyond any chance. A 0 may be a place that was never written.
std::optional<std::pair<int64_t, int64_t>> found_in(const Site& site, const Array& source) {
  constexpr double kLogChance = -25;
  if (std::ranges::any_of(source.values, [](double x) { return !std::isfinite(x); }))
    return std::nullopt;
  std::vector<double> sorted = source.values;
  std::ranges::sort(sorted);
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  std::vector<bool> is_counted(sorted.size());
  std::optional<std::pair<int64_t, int64_t>> first;
  double log_chance = 0;
  for (int64_t i = 0; i < site.observed.size(); ++i) {
    if (!site.is_seen(i)) return std::nullopt;
    if (!site.is_wrong(i) || site.observed[i] == 0) continue;
    size_t at = std::ranges::lower_bound(sorted, site.observed[i]) - sorted.begin();
    if (at == sorted.size() ||
        (at > 0 && site.observed[i] - sorted[at - 1] < sorted[at] - site.observed[i]))
      --at;
    if (!site.agrees(i, sorted[at])) return std::nullopt;
    if (!first) first = {i, std::ranges::find(source.values, sorted[at]) - source.values.begin()};
    const double gap =
        (sorted[std::min(at + 1, sorted.size() - 1)] - sorted[at > 0 ? at - 1 : 0]) / 2;
    const double room = site.tolerance[i] + kRoundingOfWrongSums * std::abs(sorted[at]);
    if (!is_counted[at]) log_chance += std::log(std::min(2 * room / gap, 1.0));
    is_counted[at] = true;
  }
  return log_chance < kLogChance ? first : std::nullopt;
}

std::string index_text(int64_t index, const Shape& shape) {
  std::string text;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    text = fmt::format("{}{}{}", axis == 0 ? "[" : ", ", index % shape[axis], text);
  }
  return text + "]";
}

/// The numbers by which a port may divide a flat index to find a channel.
Shape divisors_for(const Shape& shape) {
  Shape divisors = {1, element_count(shape)};
  for (size_t axis = 1; axis < shape.size(); ++axis) {
    divisors.insert(divisors.end(), {shape[axis], element_count(shape, axis, std::ssize(shape))});
  }
  return divisors;
}

/// `predict` gives an element with the given one of `count` numbers, such as slopes or gates.
void offer_other_indices(const Site& site, const std::string& what, int64_t count,
                         const FromChannel& predict, Proposals& proposals) {
  const Shape order = memory_order(site.expected.shape, site.channels_last);
  const auto places = std::make_shared<Shape>(order.size());
  for (size_t at = 0; at < order.size(); ++at) (*places)[order[at]] = int64_t(at);
  for (const int64_t divisor : count > 1 ? divisors_for(site.expected.shape) : Shape()) {
    const std::string index = divisor == site.expected.size() ? "0"
                              : divisor == 1                  ? fmt::format("i % {}", count)
                                             : fmt::format("i / {} % {}", divisor, count);
    proposals.offer(
        Cause::kIndexArithmetic,
        fmt::format("for element i it takes {} number {}; work out the element's own channel.",
                    what, index),
        [=](int64_t i) { return predict(i, (*places)[i] / divisor % count); });
  }
}

/// For a batch norm or a PReLU, each side of 0 is a straight line.
void propose_parameter_indices(const Site& site, Proposals& proposals) {
  const int64_t channels = site.expected.shape[1];
  const auto at = [&](double x) {
    const Array input({1, channels}, x);
    return evaluate(site.node().op, {&input}, input.shape);
  };
  const FromChannel predict = [&x = *site.inputs[0], below = at(-1), zero = at(0), above = at(1)](
                                  int64_t i, int64_t c) {
    return zero[c] + std::abs(x[i]) * ((x[i] > 0 ? above : below)[c] - zero[c]);
  };
  const bool is_norm = std::holds_alternative<BatchNorm>(site.node().op);
  offer_other_indices(site, is_norm ? "the statistics" : "slope", channels, predict, proposals);
  offer_sources(site, Cause::kIndexArithmetic, is_norm ? "the statistics" : "the slopes", channels,
                std::identity(), predict, proposals);
}

void propose_operand_indices(const Site& site, Binary::Kind kind, Proposals& proposals) {
  for (size_t narrow = 0; narrow < 2; ++narrow) {
    const Array &few = *site.inputs[narrow], &all = *site.inputs[1 - narrow];
    if (all.size() != site.expected.size() || (kind != Binary::kMul && kind != Binary::kAdd))
      continue;
    const std::string& name = site.graph.nodes[site.node().inputs[narrow]].name;
    const auto combined = [&all, &few, kind](int64_t i, int64_t other) {
      return kind == Binary::kMul ? all[i] * few[other] : all[i] + few[other];
    };
    const AxisView view = site.channels();
    if (few.size() < all.size())
      offer_other_indices(site, name + "'s value", few.size(), combined, proposals);
    if (few.size() == view.size) {
      offer_sources(site, Cause::kIndexArithmetic, name + "'s values", view.size, std::identity(),
                    combined, proposals);
    } else if (few.shape == all.shape && few.shape.size() > 2) {
      const auto order = std::make_shared<const Shape>(memory_order(few.shape, true));
      proposals.offer(
          Cause::kIndexArithmetic,
          fmt::format("it reads {} with its channels last, and the other operand with them first.",
                      name),
          [=](int64_t i) { return combined(i, (*order)[i]); });
      offer_sources(
          site, Cause::kIndexArithmetic, name + "'s channels", view.size, std::identity(),
          [=](int64_t i, int64_t c) {
            return combined(i, i + (c - i / view.inner % view.size) * view.inner);
          },
          proposals);
    }
  }
}

void propose_concat_orders(const Site& site, Proposals& proposals) {
  constexpr size_t kMostInputs = 4;
  std::vector<size_t> order(site.inputs.size());
  std::iota(order.begin(), order.end(), 0);
  while (order.size() <= kMostInputs && std::ranges::next_permutation(order).found) {
    std::vector<const Array*> inputs;
    std::string names;
    for (const size_t i : order) {
      inputs.push_back(site.inputs[i]);
      names += (names.empty() ? "" : ", ") + site.graph.nodes[site.node().inputs[i]].name;
    }
    proposals.offer(
        Cause::kIndexArithmetic,
        fmt::format("it joins its inputs in the order {}, which is not the model's.", names),
        evaluate(site.node().op, inputs, site.expected.shape));
  }
}

}  // namespace

void propose_other_places(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  if (site.inputs.empty() || site.expected.shape.size() < 2 || !site.inputs[0]->element.is_real())
    return;
  if (std::holds_alternative<Concat>(op)) propose_concat_orders(site, proposals);
  if (const auto* binary = std::get_if<Binary>(&op))
    propose_operand_indices(site, binary->kind, proposals);
  if (std::holds_alternative<BatchNorm>(op) || std::holds_alternative<PRelu>(op))
    propose_parameter_indices(site, proposals);
  if (const std::optional<LoopNest> right = loops_of(site))
    propose_filter_sources(site, *right, proposals);
  offer_sources(
      site, Cause::kIndexArithmetic, "the results of channels", site.channels().size,
      std::identity(),
      [&site, view = site.channels()](int64_t i, int64_t c) {
        return site.expected[i + (c - i / view.inner % view.size) * view.inner];
      },
      proposals);
}

void propose_found_values(const Site& site, Proposals& proposals) {
  if (!site.freedoms.empty()) return;
  const Shape& shape = site.expected.shape;
  const Op& op = site.node().op;
  const bool takes_largest = is_kind<Pool>(op, Pool::kMax) ||
                             is_kind<AdaptivePool>(op, AdaptivePool::kMax) ||
                             is_kind<Reduce>(op, Reduce::kMax);
  const bool picks =
      takes_largest || traits_of(op).role == Role::kMoves || std::holds_alternative<Resize>(op);
  for (size_t input = 0; picks && input < site.inputs.size(); ++input) {
    const auto found = found_in(site, *site.inputs[input]);
    if (!found) continue;
    bool is_never_larger = takes_largest;
    for (int64_t i = 0; i < site.observed.size(); ++i)
      is_never_larger &= !site.is_wrong(i) || site.observed[i] < site.expected[i];
    const Cause cause = is_never_larger                      ? Cause::kTermsMissing
                        : std::holds_alternative<Resize>(op) ? Cause::kResizeConvention
                                                             : Cause::kIndexArithmetic;
    return proposals.offer(
        cause,
        fmt::format("it takes other places of its input{}: {} has the value from {}.",
                    is_never_larger ? ", and misses the largest of some windows" : "",
                    index_text(found->first, shape),
                    index_text(found->second, site.inputs[input]->shape)),
        site.observed);
  }
  if (const auto found = found_in(site, site.expected)) {
    proposals.offer(
        site.inputs.empty() ? Cause::kInputLayout : Cause::kIndexArithmetic,
        fmt::format(
            "its values are right, but lie in other places: {} has the one that belongs at {}.",
            index_text(found->first, shape), index_text(found->second, shape)),
        site.observed);
  }
}

}  // namespace refcnn::verify

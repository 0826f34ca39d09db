// Mistakes with memory: sums that are not reset, places that are not written, and stale buffers.
#include <algorithm>

#include "core/fail.hpp"
#include "verify/fit/loop_nest.hpp"

namespace refcnn::verify {
namespace {

/// An earlier tensor, or zeros, as the site's output would find it in its own buffer.
struct StaleBuffer {
  std::string text;
  Array values;
};

std::vector<StaleBuffer> stale_buffers(const Site& site) {
  const Shape order = memory_order(site.expected.shape, site.channels_last);
  std::vector<StaleBuffer> buffers = {{"zeros", Array(site.expected.shape)}};
  for (const Dump& dump : site.earlier) {
    const std::vector<double> values = dump.tensor->to_vector<double>();
    Array found(site.expected.shape, NAN);
    for (size_t i = 0; i < std::min(values.size(), order.size()); ++i) found[order[i]] = values[i];
    buffers.push_back({"the values of " + dump.name, std::move(found)});
  }
  return buffers;
}

void propose_running_sums(const Site& site, Proposals& proposals) {
  const AxisView view = site.channels();
  const auto weights = weights_of(site.node().op);
  const auto bias = std::ranges::find(weights, "bias", &decltype(weights)::value_type::first);
  const Array biases = bias != weights.end() ? Array(bias->second->tensor) : Array({view.size});
  const std::pair<int64_t, const char*> periods[] = {
      {site.expected.size(), "only once"},
      {view.inner, "only for each channel"},
      {site.expected.shape.back(), "only for each row"},
      {view.size, "only for each pixel"}};
  for (const bool channels_inside : {false, true}) {
    const Shape order = memory_order(site.expected.shape, channels_inside);
    for (const auto& [period, when] : periods) {
      for (const bool carries_bias : {false, true}) {
        Array values = site.expected;
        double carried = 0;
        for (int64_t at = 0; at < values.size(); ++at) {
          const int64_t i = order[at];
          values[i] += at % period == 0 ? 0 : carried;
          carried = values[i] - (carries_bias ? 0 : biases[i / view.inner % view.size]);
        }
        proposals.offer(Cause::kAccumulator,
                        fmt::format("its sum is set to 0 {}, so each output has the earlier ones "
                                    "in it; reset it for every output.",
                                    when),
                        std::move(values));
      }
    }
  }
}

/// The elements that are right, and could not be so by chance, lie in a box or at the start.
void propose_unwritten(const Site& site, const StaleBuffer& stale, Proposals& proposals) {
  const Shape &shape = site.expected.shape, order = memory_order(shape, site.channels_last);
  const auto is_written = [&](int64_t i) {
    return site.is_seen(i) && !site.is_wrong(i) && !site.agrees(i, stale.values[i]);
  };
  Shape first = shape, last(shape.size(), -1), index(shape.size(), 0);
  int64_t count = 0;
  for (int64_t i = 0; i < site.expected.size(); ++i, next_index(index, shape)) {
    if (is_written(order[i])) count = i + 1;
    for (size_t axis = 0; axis < shape.size() && is_written(i); ++axis)
      first[axis] = std::min(first[axis], index[axis]),
      last[axis] = std::max(last[axis], index[axis]);
  }
  if (count == 0) return;
  Array in_box = site.expected, at_start = site.expected;
  for (int64_t i = 0; i < site.expected.size(); ++i, next_index(index, shape)) {
    if (i >= count) at_start[order[i]] = stale.values[order[i]];
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (index[axis] < first[axis] || index[axis] > last[axis]) in_box[i] = stale.values[i];
    }
  }
  std::string where;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (last[axis] - first[axis] + 1 == shape[axis]) continue;
    where += fmt::format("{}{} to {} of the {} on axis {}", where.empty() ? "" : " and ",
                         first[axis], last[axis], shape[axis], axis);
  }
  proposals.offer(
      Cause::kTermsMissing,
      fmt::format(
          "it writes only positions {}, and the rest keeps {}; check the bounds of its loops.",
          where, stale.text),
      std::move(in_box));
  proposals.offer(
      Cause::kTermsMissing,
      fmt::format("it writes only the first {} of its {} values, and the rest keeps {}.", count,
                  site.expected.size(), stale.text),
      std::move(at_start));
}

void propose_in_place(const Site& site, Proposals& proposals) {
  std::optional<LoopNest> nest = loops_of(site);
  if (!nest) return;
  const auto buffer = std::make_shared<std::vector<double>>(*nest->input);
  buffer->resize(std::max<size_t>(buffer->size(), site.expected.size()));
  nest->input = buffer;
  const Shape order = memory_order(site.expected.shape, nest->channels_last);
  Array values(site.expected.shape);
  for (int64_t at = 0; at < values.size(); ++at) {
    const int64_t i = order[at];
    (*buffer)[at] = values[i] = (*nest)(i);
    if (site.is_seen(i) && !site.agrees(i, values[i])) return;
  }
  proposals.offer(
      Cause::kBufferReuse,
      "it writes over its own input, which later outputs still read; give it another buffer.",
      std::move(values));
}

void propose_addends(const Site& site, const std::vector<StaleBuffer>& buffers,
                     Proposals& proposals) {
  const Shape order = memory_order(site.expected.shape, site.channels_last);
  const auto whole =
      std::ranges::find_if(order, [&](int64_t i) { return site.is_wrong(i); }) - order.begin();
  for (size_t kept = 0; kept < 2; ++kept) {
    const Array& operand = *site.inputs[kept];
    const std::string& lost = site.graph.nodes[site.node().inputs[1 - kept]].name;
    if (operand.size() != site.expected.size()) continue;
    proposals.offer(Cause::kBufferReuse,
                    fmt::format("it adds one operand to itself, because the buffer of {} has been "
                                "overwritten; copy that first.",
                                lost),
                    [&operand](int64_t i) { return 2 * operand[i]; });
    for (const StaleBuffer& stale : buffers) {
      for (const int64_t count : {int64_t{0}, int64_t{whole}}) {
        Array values = site.expected;
        for (const int64_t i : std::span(order).subspan(count))
          values[i] = operand[i] + stale.values[i];
        proposals.offer(
            Cause::kBufferReuse,
            count == 0 ? fmt::format("it adds {} in place of {}, whose buffer has been reused.",
                                     stale.text, lost)
                       : fmt::format("only about the first {} of the {} values of {} arrive, and "
                                     "{} follow; check that the size of the copy is in bytes.",
                                     count, order.size(), lost, stale.text),
            std::move(values));
      }
    }
  }
}

/// The right values in the wrong places.
void propose_placements(const Site& site, Proposals& proposals) {
  const Shape& shape = site.expected.shape;
  const Array& right = site.expected;
  if (shape.size() == 4) {
    const int64_t height = shape[2], width = shape[3];
    proposals.offer(Cause::kIndexArithmetic,
                    "it writes its rows and columns swapped; index the output as y * width + x.",
                    [&right, height, width](int64_t i) {
                      const int64_t place = i % (height * width);
                      return right[i - place + place % height * width + place / height];
                    });
  }
  for (const int64_t shift : {-1, 1}) {
    proposals.offer(
        Cause::kIndexArithmetic,
        fmt::format("it writes each value one place too {}.", shift < 0 ? "late" : "early"),
        [&right, shift](int64_t i) {
          return i + shift >= 0 && i + shift < right.size() ? right[i + shift] : NAN;
        });
  }
}

}  // namespace

void propose_buffers(const Site& site, Proposals& proposals) {
  const Op& op = site.node().op;
  if (site.inputs.empty() || site.expected.shape.empty()) return;
  const std::vector<StaleBuffer> buffers = stale_buffers(site);
  if (is_kind<Binary>(op, Binary::kAdd)) propose_addends(site, buffers, proposals);
  if (traits_of(op).role == Role::kCombines &&
      terms_of(op, site.inputs[0]->shape, site.expected.shape) > 1) {
    propose_running_sums(site, proposals);
    propose_in_place(site, proposals);
    for (const StaleBuffer& stale : std::span(buffers).subspan(1)) {
      Array values = site.expected;
      for (int64_t i = 0; i < values.size(); ++i) values[i] += stale.values[i];
      proposals.offer(
          Cause::kAccumulator,
          fmt::format("it adds into a buffer that still holds {}; clear that first.", stale.text),
          std::move(values));
    }
  }
  for (const StaleBuffer& stale : buffers) propose_unwritten(site, stale, proposals);
  propose_placements(site, proposals);
}

}  // namespace refcnn::verify

#include "verify/trace.hpp"

#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "core/strided.hpp"
#include "core/text.hpp"
#include "verify/compare.hpp"

namespace refcnn::verify {
namespace {

enum class Order { kNone, kFirst, kLast, kEither };

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

/// Whether `stored` is `shape` with some neighbouring axes joined, as flat data and tables are.
bool joins(const Shape& stored, const Shape& shape) {
  size_t axis = 0;
  for (const int64_t size : squeezed(stored)) {
    int64_t joined = 1;
    while (joined < size && axis < shape.size()) joined *= shape[axis++];
    if (joined != size) return false;
  }
  return true;
}

/// Whether moving the channels to the end changes the order of the elements.
bool has_two_orders(const Shape& shape) {
  return shape.size() > 2 && shape[1] > 1 && element_count(shape, 2, std::ssize(shape)) > 1;
}

Order order_of(const Tensor& tensor, const Shape& shape) {
  if (tensor.size() != element_count(shape)) return Order::kNone;
  // Text is broken into lines wherever its author liked.
  const bool loose = tensor.printed_digits() && tensor.rank() <= 2;
  const bool first = joins(tensor.shape(), shape);
  if (!has_two_orders(shape)) return first || loose ? Order::kFirst : Order::kNone;
  Shape moved = shape;
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  const bool last = joins(tensor.shape(), moved);
  if (loose || (first && last)) return Order::kEither;
  return first ? Order::kFirst : last ? Order::kLast : Order::kNone;
}

/// The share of the variance that lies between the channels. Reading in the wrong order mixes them.
double channel_contrast(const Array& x) {
  const AxisView view(x.shape, 1);
  double mean = 0, squares = 0, channel_squares = 0;
  for (int64_t first = 0; first < x.size(); first += view.inner) {
    double sum = 0;
    for (const double value : std::span(&x.values[first], view.inner)) {
      sum += value;
      squares += value * value / double(x.size());
    }
    mean += sum / double(x.size());
    channel_squares += sum * sum / double(view.inner * x.size());
  }
  const double share = (channel_squares - mean * mean) / (squares - mean * mean);
  return std::isfinite(share) ? std::clamp(share, 0.0, 1.0) : 0;
}

struct Misfit {
  /// Digits by which the layers miss what their own inputs give.
  double digits = 0;
  double contrast = 0;
};

/// An input's own error is left out: feeding it in the wrong order is a mistake to be found.
Misfit misfit_of(const Graph& graph, const GivenInputs& inputs, const Trace& trace) {
  constexpr double kClose = 1e-3;
  Misfit misfit;
  Replay replay(graph, inputs);
  for (const auto& [id, traced] : trace) {
    const Stretch stretch = replay.stretch_to(id);
    const Node& node = graph.nodes[id];
    std::optional<Array> actual = traced.as(node.shape);
    if (!actual) continue;
    const bool is_input = std::holds_alternative<Input>(node.op);
    if (!is_input && has_two_orders(node.shape)) misfit.contrast += channel_contrast(*actual);
    if (replay.can_run(stretch)) {
      Outcome outcome = replay.run(stretch, {}, false);
      const double error = difference(outcome.result(), *actual).rms / rms_of(*actual);
      // With nothing else to go by, an input that matches in one order is taken to be in it.
      const double weight = is_input ? 0.01 : 1;
      misfit.digits += weight * std::log10((error < 1 ? std::max(error, kClose) : 1) / kClose);
      replay.settle(stretch, std::move(outcome), false);
    }
    replay.set(id, {std::move(*actual)}, false);
  }
  return misfit;
}

void set_order(const Graph& graph, Trace& trace, bool inputs_last, bool layers_last) {
  for (auto& [id, traced] : trace) {
    const bool is_input = std::holds_alternative<Input>(graph.nodes[id].op);
    traced.channels_last = is_input ? inputs_last : layers_last;
  }
}

void choose_order(const Graph& graph, const GivenInputs& inputs, Trace& trace,
                  std::vector<std::string>& notes) {
  int votes = 0;
  bool open_input = false, open_layer = false;
  for (const auto& [id, traced] : trace) {
    const Node& node = graph.nodes[id];
    if (!has_two_orders(node.shape)) continue;
    const Order order = order_of(traced.tensor, node.shape);
    const bool is_input = std::holds_alternative<Input>(node.op);
    if (order == Order::kEither) (is_input ? open_input : open_layer) = true;
    if (!is_input) votes += int(order == Order::kLast) - int(order == Order::kFirst);
  }
  if (votes != 0 || !(open_input || open_layer))
    return set_order(graph, trace, votes > 0, votes > 0);

  std::vector<std::pair<bool, bool>> choices = {{false, false}, {true, true}};
  if (open_input && open_layer) choices.insert(choices.end(), {{false, true}, {true, false}});
  std::pair<bool, bool> best;
  double least = HUGE_VAL;
  for (const auto& [inputs_last, layers_last] : choices) {
    set_order(graph, trace, inputs_last, layers_last);
    const Misfit misfit = misfit_of(graph, inputs, trace);
    const double score = misfit.digits - misfit.contrast + (inputs_last != layers_last ? 1.5 : 0);
    if (score < least) least = score, best = {inputs_last, layers_last};
    if (misfit.digits == 0 && !inputs.empty()) break;
  }
  set_order(graph, trace, best.first, best.second);
  if (best.second) notes.emplace_back("the trace is read with its channels last");
}

}  // namespace

std::optional<Array> Traced::as(const Shape& shape) const {
  const Order order = order_of(tensor, shape);
  if (order == Order::kNone) return std::nullopt;
  const bool last = order == Order::kLast || (order == Order::kEither && channels_last);
  Array value(
      last ? permuted(tensor.reshaped({shape[0], AxisView(shape, 1).inner, shape[1]}), {0, 2, 1})
           : tensor);
  value.shape = shape;
  return value;
}

Signal Traced::signal(Array value, NodeId id) const {
  Signal result{std::move(value)};
  const Storage storage(tensor);
  if (storage.is_exact()) return result;
  Array deviation = result.value;
  for (double& element : deviation.values) element = 0.6 * storage.uncertainty(element);
  add_noise(result, deviation, ~static_cast<std::uint64_t>(id));
  return result;
}

std::optional<NodeId> traced_layer(const Graph& graph, std::string_view name) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (graph.nodes[id].name == name) return id;
  }
  for (const GraphOutput& output : graph.outputs) {
    if (output.name == name) return output.node;
  }
  if (name == "input" && graph.inputs.size() == 1) return graph.inputs[0];
  if (name == "output" && graph.outputs.size() == 1) return graph.outputs[0].node;
  return std::nullopt;
}

Trace align_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& tensors,
                  std::vector<std::string>& notes) {
  Trace trace;
  std::vector<std::string> strangers;
  for (const auto& [name, tensor] : tensors) {
    const std::optional<NodeId> id = traced_layer(graph, name);
    if (!id) {
      strangers.push_back(name);
    } else if (const auto [entry, added] = trace.try_emplace(*id, Traced{tensor}); !added) {
      const std::vector<double> a = entry->second.tensor.to_vector<double>();
      const std::vector<double> b = tensor.to_vector<double>();
      const auto same = [](double x, double y) { return x == y || (x != x && y != y); };
      if (!std::equal(a.begin(), a.end(), b.begin(), b.end(), same)) {
        fail("the trace holds layer '{}' under two names, with different values; drop '{}'",
             graph.nodes[*id].name, name);
      }
    }
  }
  if (!strangers.empty()) {
    std::vector<std::string> names;
    for (const Node& node : graph.nodes) names.push_back(node.name);
    const std::string text = fmt::format("the model has no layer named {}{}", listed(strangers),
                                         suggestion(strangers[0], names));
    if (trace.empty()) fail("the trace has nothing to compare: {}", text);
    notes.push_back(text);
  }
  choose_order(graph, inputs, trace, notes);
  return trace;
}

}  // namespace refcnn::verify

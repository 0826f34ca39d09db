#include "verify/trace.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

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

/// A model whose source has an order of its own keeps its channels last there, so that is the order
/// in which such a port holds every layer.
Shape channels_last_axes(const Node& node, bool in_source_orders) {
  if (!node.source_order.empty()) return node.source_order;
  Shape axes(node.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (const std::optional<int64_t> axis = node.channel_axis; axis && !in_source_orders) {
    std::rotate(axes.begin() + *axis, axes.begin() + *axis + 1, axes.end());
  }
  return axes;
}

Shape reordered(const Shape& shape, const Shape& axes) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(shape[axis]);
  return sizes;
}

/// The values of a layer of this shape, from a tensor that has its axes in that order.
Tensor in_model_order(const Tensor& tensor, const Shape& axes, const Shape& shape) {
  Shape back(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) back[axes[i]] = static_cast<int64_t>(i);
  return permuted(tensor.reshaped(reordered(shape, axes)), back);
}

/// Whether moving the channels to the end changes the order of the elements.
bool has_two_orders(Shape axes, const Shape& shape) {
  if (shape.size() != axes.size()) return false;
  std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
  return !std::ranges::is_sorted(axes);
}

Order order_of(const Tensor& tensor, const Shape& last_axes, const Shape& shape) {
  if (tensor.size() != element_count(shape)) return Order::kNone;
  // Text is broken into lines wherever its author liked.
  const bool loose = tensor.printed_digits() && tensor.rank() <= 2;
  const bool first = joins(tensor.shape(), shape);
  if (!has_two_orders(last_axes, shape)) return first || loose ? Order::kFirst : Order::kNone;
  const bool last = joins(tensor.shape(), reordered(shape, last_axes));
  if (loose || (first && last)) return Order::kEither;
  return first ? Order::kFirst : last ? Order::kLast : Order::kNone;
}

/// The share of the variance that lies between the channels. Reading in the wrong order mixes them.
double channel_contrast(const Array& x, int64_t channel_axis) {
  const AxisView view(x.shape, channel_axis);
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

/// A relative error below this is no evidence against an order.
constexpr double kClose = 1e-3;

struct Misfit {
  /// Digits by which the layers miss what their own inputs give.
  double digits = 0;
  double contrast = 0;
};

/// An input's own error is left out: feeding it in the wrong order is a mistake to be found.
Misfit misfit_of(const Graph& graph, const GivenInputs& inputs, const Trace& trace) {
  Misfit misfit;
  Replay replay(graph, inputs);
  for (const auto& [id, traced] : trace) {
    const Segment segment = replay.segment_to(id);
    const Node& node = graph.nodes[id];
    std::optional<Array> actual = traced.as(node.shape);
    if (!actual) continue;
    const bool is_input = std::holds_alternative<Input>(node.op);
    if (!is_input && has_two_orders(traced.last_axes, node.shape)) {
      misfit.contrast += channel_contrast(*actual, node.channel_axis.value_or(1));
    }
    if (replay.can_run(segment)) {
      Outcome outcome = replay.run(segment, {}, false);
      const double error = difference(outcome.result(), *actual).rms / rms_of(*actual);
      // With nothing else to go by, an input that matches in one order is taken to be in it.
      const double weight = is_input ? 0.01 : 1;
      misfit.digits += weight * std::log10((error < 1 ? std::max(error, kClose) : 1) / kClose);
      replay.settle(segment, std::move(outcome), false);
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
    if (!has_two_orders(traced.last_axes, node.shape)) continue;
    const Order order = order_of(traced.tensor, traced.last_axes, node.shape);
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

/// The map that each layer holds in flattened form, perhaps behind activations; null for any other.
std::vector<const Node*> flattened_maps(const Graph& graph, bool in_source_orders) {
  std::vector<const Node*> maps(graph.nodes.size());
  for (size_t id = 0; id < maps.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (std::holds_alternative<Unary>(node.op)) maps[id] = maps[node.inputs[0]];
    if (!std::holds_alternative<Reshape>(node.op) || node.shape.size() > 2) continue;
    const Node& map = graph.nodes[node.inputs[0]];
    if (has_two_orders(channels_last_axes(map, in_source_orders), map.shape)) maps[id] = &map;
  }
  return maps;
}

/// A port may flatten with the channels last, and reorder the next layer's weights to suit. That
/// is right, and only the layers that follow tell it from a port that forgot the weights.
void choose_flattened_order(const Graph& graph, const GivenInputs& inputs, Trace& trace,
                            std::vector<std::string>& notes) {
  const bool in_source_orders = has_source_orders(graph);
  const std::vector<const Node*> maps = flattened_maps(graph, in_source_orders);
  Trace other = trace;
  std::vector<std::string> names;
  for (auto& [id, traced] : other) {
    const Node* map = maps[id];
    const auto is_output = [id = id](const GraphOutput& output) { return output.node == id; };
    if (map == nullptr || traced.tensor.size() != element_count(map->shape) ||
        std::ranges::any_of(graph.outputs, is_output)) {
      continue;
    }
    const std::optional<PrintedDigits> digits = traced.tensor.printed_digits();
    traced.tensor =
        in_model_order(traced.tensor, channels_last_axes(*map, in_source_orders), map->shape)
            .reshaped(traced.node->shape);
    if (digits) traced.tensor = traced.tensor.with_printed_digits(*digits);
    names.push_back(traced.node->name);
  }
  if (names.empty()) return;
  // The flatten itself fits better in both ports, but by no more than this.
  const double own_gain = 1.1 * std::log10(1 / kClose);
  const double misfit = misfit_of(graph, inputs, trace).digits;
  if (misfit <= own_gain || misfit - misfit_of(graph, inputs, other).digits <= own_gain) return;
  trace = std::move(other);
  notes.push_back("read as flattened with the channels last: " + listed(names));
}

void mark_swapped_sizes(Trace& trace) {
  for (auto& [id, traced] : trace) {
    const Node& node = *traced.node;
    if (!node.inputs.empty() || node.shape.size() != 4 || traced.as(node.shape)) continue;
    Shape swapped = node.shape;
    const size_t rows = node.channel_axis == 3 ? 1 : 2;
    std::swap(swapped[rows], swapped[rows + 1]);
    const Order order = order_of(traced.tensor, traced.last_axes, swapped);
    if (order == Order::kNone) continue;
    traced.tensor = traced.tensor.reshaped(
        order == Order::kLast ? reordered(node.shape, traced.last_axes) : node.shape);
    traced.has_swapped_sizes = true;
  }
}

/// Where every layer that is longer than some length was printed to just that length.
void mark_first_values(Trace& trace, std::vector<std::string>& notes) {
  const auto is_short = [](const auto& entry) {
    return entry.second.tensor.size() < element_count(entry.second.node->shape);
  };
  const auto first = std::ranges::find_if(trace, is_short);
  if (first == trace.end()) return;
  const int64_t length = first->second.tensor.size();
  const auto is_cut_alike = [&](const auto& entry) {
    const Tensor& tensor = entry.second.tensor;
    return tensor.printed_digits() &&
           tensor.size() == std::min(length, element_count(entry.second.node->shape));
  };
  // One short layer alone is more likely of the wrong size.
  if (length == 0 || std::ranges::count_if(trace, is_short) < 2 ||
      !std::ranges::all_of(trace, is_cut_alike))
    return;
  for (auto& entry : trace) entry.second.is_cut = is_short(entry);
  notes.push_back(fmt::format("the trace holds only the first {} values of each layer", length));
}

}  // namespace

bool has_source_orders(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [](const Node& node) { return !node.source_order.empty(); });
}

Traced::Traced(Tensor values, const Node& layer, bool in_source_orders)
    : tensor(std::move(values)),
      node(&layer),
      last_axes(channels_last_axes(layer, in_source_orders)) {}

std::optional<Array> Traced::as(const Shape& shape) const {
  const Order order = order_of(tensor, last_axes, shape);
  if (order == Order::kNone) return std::nullopt;
  const bool last = order == Order::kLast || (order == Order::kEither && channels_last);
  Array value = unaltered(last ? in_model_order(tensor, last_axes, shape) : tensor, node->element);
  value.shape = shape;
  return value;
}

NoisyValue Traced::with_noise(Array value, NodeId id) const {
  NoisyValue result{std::move(value)};
  const Storage storage(tensor);
  if (storage.is_exact() || !node->element.is_real()) return result;
  Array deviation = result.value;
  for (double& element : deviation.values) element = 0.6 * storage.uncertainty(element);
  add_noise(result, deviation, ~static_cast<std::uint64_t>(id));
  return result;
}

Traced Traced::completed(const Array& expected) const {
  const Tensor whole(expected.shape, expected.values);
  std::vector<double> values =
      (channels_last ? permuted(whole, last_axes) : whole).to_vector<double>();
  std::ranges::copy(tensor.to_vector<double>(), values.begin());
  Traced result = *this;
  result.tensor = Tensor({expected.size()}, std::move(values));
  if (const auto digits = tensor.printed_digits())
    result.tensor = result.tensor.with_printed_digits(*digits);
  return result;
}

LayerNames::LayerNames(const Graph& graph) {
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) ids_.emplace(graph.nodes[id].name, id);
  for (const GraphOutput& output : graph.outputs) ids_.emplace(output.name, output.node);
  for (const auto& [alias, layer] : graph.aliases) {
    if (const std::optional<NodeId> id = find(layer)) ids_.emplace(alias, *id);
  }
  if (graph.inputs.size() == 1) ids_.emplace("input", graph.inputs[0]);
  if (graph.outputs.size() == 1) ids_.emplace("output", graph.outputs[0].node);
}

std::optional<NodeId> LayerNames::find(const std::string& name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

std::string LayerNames::suggestion_for(const std::string& name) const {
  std::vector<std::string> names;
  for (const auto& entry : ids_) names.push_back(entry.first);
  return suggestion(name, names);
}

Trace align_trace(const Graph& graph, const GivenInputs& inputs, const Checkpoint& tensors,
                  std::vector<std::string>& notes) {
  Trace trace;
  const LayerNames names(graph);
  const bool in_source_orders = has_source_orders(graph);
  std::vector<std::string> strangers;
  for (const auto& [name, tensor] : tensors) {
    const std::optional<NodeId> id = names.find(name);
    if (!id) {
      strangers.push_back(name);
    } else if (const auto [entry, added] =
                   trace.try_emplace(*id, tensor, graph.nodes[*id], in_source_orders);
               !added) {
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
    const std::string text = fmt::format("the model has no layer named {}{}", listed(strangers),
                                         names.suggestion_for(strangers[0]));
    if (trace.empty()) fail("the trace has nothing to compare: {}", text);
    notes.push_back(text);
  }
  mark_swapped_sizes(trace);
  mark_first_values(trace, notes);
  choose_order(graph, inputs, trace, notes);
  choose_flattened_order(graph, inputs, trace, notes);
  return trace;
}

}  // namespace refcnn::verify

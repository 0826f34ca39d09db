#include "models/description/write_layers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "loaders/json_value.hpp"
#include "models/compositions.hpp"

namespace refcnn {
namespace {

/// Attributes and their JSON.
using Fields = std::vector<std::pair<std::string, std::string>>;

/// One layer at one input size.
struct Sample {
  const Node& node;
  Shape input;
};
using Samples = std::vector<Sample>;

template <class Test>
bool always(const Samples& samples, Test test) {
  return std::all_of(samples.begin(), samples.end(), test);
}

Fields fields_of(const Op& op) {
  Fields fields;
  const auto write = [&]<class T>(const char* name, const T& field) {
    if constexpr (std::is_enum_v<T>) {
      fields.emplace_back(name, json_quoted(names_of(field)[static_cast<size_t>(field)]));
    } else if constexpr (!std::is_same_v<T, Weight>) {
      fields.emplace_back(name, json_text(field));
    }
  };
  std::visit([&](const auto& typed) { typed.fields(typed, write); }, op);
  return fields;
}

/// A reshape's size on one axis as a fixed share of one of its input's sizes.
std::optional<std::string> relative_size(const Samples& samples, size_t axis) {
  const Sample& first = samples.front();
  for (size_t source = 0; source < first.input.size(); ++source) {
    const int64_t common = std::gcd(first.node.shape[axis], first.input[source]);
    const int64_t times = first.node.shape[axis] / common, over = first.input[source] / common;
    const auto follows = [&](const Sample& sample) {
      return sample.node.shape[axis] * over == sample.input[source] * times;
    };
    if (!always(samples, follows)) continue;
    if (source == axis && times == over) return "0";
    return fmt::format("{{\"axis\": {}{}{}}}", source,
                       times == 1 ? "" : fmt::format(", \"times\": {}", times),
                       over == 1 ? "" : fmt::format(", \"over\": {}", over));
  }
  return std::nullopt;
}

std::optional<std::string> general_shape(const Samples& samples) {
  const Shape& shape = samples.front().node.shape;
  std::vector<std::string> sizes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool fixed =
        always(samples, [&](const Sample& s) { return s.node.shape[axis] == shape[axis]; });
    sizes.push_back(fixed ? json_text(shape[axis]) : relative_size(samples, axis).value_or("-1"));
  }
  if (std::count(sizes.begin(), sizes.end(), "-1") > 1) return std::nullopt;
  return "[" + comma_joined(sizes) + "]";
}

/// A resize to sizes that are whole multiples of its input's.
std::optional<std::string> general_scales(const Samples& samples) {
  const Sample& first = samples.front();
  const size_t count = std::get<Resize>(first.node.op).size.size();
  Shape scales;
  for (size_t axis = first.input.size() - count; axis < first.input.size(); ++axis) {
    const int64_t scale = scales.emplace_back(first.node.shape[axis] / first.input[axis]);
    if (!always(samples,
                [&](const Sample& s) { return s.node.shape[axis] == s.input[axis] * scale; })) {
      return std::nullopt;
    }
  }
  return count == 0 ? std::nullopt : std::optional(json_text(scales));
}

bool pads_to_same_size(const Sample& sample) {
  if (const auto* op = std::get_if<Conv>(&sample.node.op)) {
    return op->padding ==
           padding_for_same_size(sample.input, kernel_of(op->weight), op->stride, op->dilation);
  }
  const auto* op = std::get_if<Pool>(&sample.node.op);
  return op != nullptr && op->padding == padding_for_same_size(sample.input, op->kernel_size,
                                                               op->stride, op->dilation);
}

/// Rewrites an attribute that differs between the samples so that it follows the input.
bool generalise(const Samples& samples, std::string& name, std::string& text) {
  const Op& op = samples.front().node.op;
  std::optional<std::string> general;
  if (name == "shape") general = general_shape(samples);
  if (name == "padding" && always(samples, pads_to_same_size)) general = "\"same\"";
  if (name == "size" && std::holds_alternative<Resize>(op)) {
    general = general_scales(samples);
    name = "scale_factor";
  }
  text = general.value_or("");
  return general.has_value();
}

bool same_weights(const Op& a, const Op& b) {
  const auto ours = weights_of(a), theirs = weights_of(b);
  const auto same = [](const auto& x, const auto& y) {
    const Tensor &first = x.second->tensor, &second = y.second->tensor;
    if (x.first != y.first || x.second->key != y.second->key) return false;
    return !x.second->key.empty() ||
           (first.shape() == second.shape() && as_text(first.bytes()) == as_text(second.bytes()));
  };
  return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), same);
}

std::optional<Fields> general_fields(const Samples& samples) {
  const Sample& first = samples.front();
  const auto alike = [&](const Sample& other) {
    const Node& node = other.node;
    return op_name(node.op) == op_name(first.node.op) && node.inputs == first.node.inputs &&
           node.shape.size() == first.node.shape.size() &&
           other.input.size() == first.input.size() &&
           (&other == &first || same_weights(node.op, first.node.op));
  };
  if (!always(samples, alike)) return std::nullopt;
  Fields fields = fields_of(first.node.op);
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto same = [&](const Sample& other) { return fields_of(other.node.op)[i] == fields[i]; };
    if (!always(samples, same) && !generalise(samples, fields[i].first, fields[i].second)) {
      return std::nullopt;
    }
  }
  std::erase_if(fields,
                [](const auto& field) { return field.second == "[]" && field.first != "shape"; });
  return fields;
}

std::string object_text(const Fields& fields) {
  std::vector<std::string> members;
  for (const auto& [name, text] : fields) members.push_back(json_quoted(name) + ": " + text);
  return "{" + comma_joined(members) + "}";
}

bool can_have_weights(const Op& op) {
  bool found = false;
  const auto look = [&]<class T>(const char*, const T&) { found |= std::is_same_v<T, Weight>; };
  std::visit([&](const auto& typed) { typed.fields(typed, look); }, op);
  return found;
}

std::string layer_text(const Graph& graph, NodeId id, const Fields& attributes,
                       const KeyOf& key_of) {
  const Node& node = graph.nodes[id];
  Fields fields = {{"name", json_quoted(node.name)}, {"op", json_quoted(op_name(node.op))}};
  if (!node.inputs.empty() && node.inputs != std::vector{id - 1}) {
    std::vector<std::string> names;
    for (const NodeId input : node.inputs) names.push_back(graph.nodes[input].name);
    fields.emplace_back("inputs", json_text(names));
  }
  fields.insert(fields.end(), attributes.begin(), attributes.end());
  if (can_have_weights(node.op)) {
    Fields keys;
    for (const auto& [field, weight] : weights_of(node.op)) {
      keys.emplace_back(field, json_quoted(key_of(node, field, *weight)));
    }
    fields.emplace_back("weights", object_text(keys));
  }
  return object_text(fields);
}

}  // namespace

std::optional<std::vector<std::string>> write_layers(const std::vector<Graph>& graphs,
                                                     const KeyOf& key_of) {
  const Graph& graph = graphs.front();
  for (const Graph& other : graphs) {
    if (other.nodes.size() != graph.nodes.size()) return std::nullopt;
  }
  std::vector<std::string> layers;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (std::holds_alternative<Input>(graph.nodes[id].op)) continue;
    Samples samples;
    for (const Graph& each : graphs) {
      const Node& node = each.nodes[id];
      samples.push_back({node, node.inputs.empty() ? Shape() : each.nodes[node.inputs[0]].shape});
    }
    const std::optional<Fields> fields = general_fields(samples);
    if (!fields) return std::nullopt;
    layers.push_back(layer_text(graph, id, *fields, key_of));
  }
  return layers;
}

std::string json_text(int64_t value) { return std::to_string(value); }
std::string json_text(bool value) { return value ? "true" : "false"; }
std::string json_text(const std::string& value) { return json_quoted(value); }

std::string json_text(double value) {
  if (std::isnan(value)) return "\"nan\"";
  return std::isinf(value) ? fmt::format("\"{}\"", value) : fmt::format("{}", value);
}

std::string comma_joined(const std::vector<std::string>& items, std::string_view gap) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text.append(",").append(gap);
    text += item;
  }
  return text;
}

}  // namespace refcnn

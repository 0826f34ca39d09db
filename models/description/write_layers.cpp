#include "models/description/write_layers.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/bytes.hpp"
#include "core/fail.hpp"
#include "models/compositions.hpp"

namespace refcnn {
namespace {

using Json = nlohmann::ordered_json;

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

template <class T>
Json json_of(const T& field) {
  if constexpr (std::is_same_v<T, DType>) {
    return dtype_name(field);
  } else if constexpr (std::is_enum_v<T>) {
    return names_of(field)[static_cast<size_t>(field)];
  } else if constexpr (std::is_same_v<T, double>) {
    // JSON has no numbers for these.
    if (std::isnan(field)) return "nan";
    return std::isinf(field) ? Json(field > 0 ? "inf" : "-inf") : Json(field);
  } else {
    return field;
  }
}

Json json_of(const std::optional<Quantization>& field) {
  return field ? quantization_json(*field) : Json();
}

Json json_of(const std::optional<Requantization>& field) {
  if (!field) return {};
  const Requantization plain{field->dtype};
  Json json = {{"dtype", json_of(field->dtype)}};
  json.update(quantization_json(field->quantization));
  if (field->rounding != plain.rounding) json["rounding"] = json_of(field->rounding);
  if (field->low() != plain.low()) json["min"] = field->low();
  if (field->high() != plain.high()) json["max"] = field->high();
  if (field->float32_scales) json["float32_scales"] = true;
  return json;
}

Json fields_of(const Op& op) {
  Json fields = Json::object();
  const auto write = [&]<class T>(const char* name, const T& field) {
    if constexpr (!std::is_same_v<T, Weight>) fields[name] = json_of(field);
  };
  std::visit([&](const auto& typed) { typed.fields(typed, write); }, op);
  return fields;
}

/// A reshape's size on one axis as a fixed share of one of its input's sizes, or else -1.
Json relative_size(const Samples& samples, size_t axis) {
  const Sample& first = samples.front();
  for (size_t source = 0; source < first.input.size(); ++source) {
    const int64_t common = std::gcd(first.node.shape[axis], first.input[source]);
    const int64_t times = first.node.shape[axis] / common, over = first.input[source] / common;
    const auto follows = [&](const Sample& sample) {
      return sample.node.shape[axis] * over == sample.input[source] * times;
    };
    if (!always(samples, follows)) continue;
    if (source == axis && times == over) return 0;
    return {{"axis", source}, {"times", times}, {"over", over}};
  }
  return -1;
}

/// This and the next give null where there is no such form.
Json general_shape(const Samples& samples) {
  const Shape& shape = samples.front().node.shape;
  Json sizes = Json::array();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool fixed =
        always(samples, [&](const Sample& s) { return s.node.shape[axis] == shape[axis]; });
    sizes.push_back(fixed ? Json(shape[axis]) : relative_size(samples, axis));
  }
  return std::count(sizes.begin(), sizes.end(), Json(-1)) > 1 ? Json() : sizes;
}

/// A resize to sizes that are whole multiples of its input's.
Json general_scales(const Samples& samples) {
  const Sample& first = samples.front();
  Json scales;
  const size_t count = std::get<Resize>(first.node.op).size.size();
  for (size_t axis = first.input.size() - count; axis < first.input.size(); ++axis) {
    const int64_t scale = first.node.shape[axis] / first.input[axis];
    if (!always(samples,
                [&](const Sample& s) { return s.node.shape[axis] == s.input[axis] * scale; }))
      return {};
    scales.push_back(scale);
  }
  return scales;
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

/// For an attribute that differs between the samples: one that follows the input, or null.
std::pair<std::string, Json> generalised(const Samples& samples, const std::string& name) {
  if (name == "shape") return {name, general_shape(samples)};
  if (name == "padding" && always(samples, pads_to_same_size)) return {name, "same"};
  if (name == "size") return {"scale_factor", general_scales(samples)};
  return {};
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

/// The attributes that are not at their defaults; null where no one set suits all the samples.
Json general_fields(const Samples& samples) {
  const Sample& first = samples.front();
  const auto alike = [&](const Sample& other) {
    const Node& node = other.node;
    return op_name(node.op) == op_name(first.node.op) && node.inputs == first.node.inputs &&
           node.shape.size() == first.node.shape.size() &&
           other.input.size() == first.input.size() &&
           (&other == &first || same_weights(node.op, first.node.op));
  };
  if (!always(samples, alike)) return {};
  const Json own = fields_of(first.node.op), defaults = fields_of(*make_op(op_name(first.node.op)));
  Json fields = Json::object();
  for (const auto& field : own.items()) {
    const std::string& name = field.key();
    const auto same = [&](const Sample& other) {
      return fields_of(other.node.op)[name] == field.value();
    };
    if (!always(samples, same)) {
      const auto [general_name, general] = generalised(samples, name);
      if (general.is_null()) return {};
      fields[general_name] = general;
    } else if (name == "shape" || field.value().dump() != defaults[name].dump()) {
      fields[name] = field.value();
    }
  }
  return fields;
}

bool can_have_weights(const Op& op) {
  bool found = false;
  const auto look = [&]<class T>(const char*, const T&) { found |= std::is_same_v<T, Weight>; };
  std::visit([&](const auto& typed) { typed.fields(typed, look); }, op);
  return found;
}

Json layer_json(const Graph& graph, NodeId id, const Json& attributes, const KeyOf& key_of) {
  const Node& node = graph.nodes[id];
  Json layer = {{"name", node.name}, {"op", op_name(node.op)}};
  if (node.inputs != std::vector{id - 1}) {
    for (const NodeId input : node.inputs) layer["inputs"].push_back(graph.nodes[input].name);
  }
  layer.update(attributes);
  if (!node.source_order.empty()) layer["source_order"] = node.source_order;
  if (can_have_weights(node.op)) layer["weights"] = Json::object();
  for (const auto& [field, weight] : weights_of(node.op)) {
    layer["weights"][std::string(field)] = key_of(node, field, *weight);
  }
  return layer;
}

}  // namespace

Json quantization_json(const Quantization& quantization) {
  return {{"scale", quantization.scale}, {"zero_point", quantization.zero_point}};
}

Json write_layers(const std::vector<Graph>& graphs, const KeyOf& key_of) {
  const Graph& graph = graphs.front();
  for (const Graph& other : graphs) {
    if (other.nodes.size() != graph.nodes.size()) return {};
  }
  Json layers = Json::array();
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    if (std::holds_alternative<Input>(graph.nodes[id].op)) continue;
    Samples samples;
    for (const Graph& each : graphs) {
      const Node& node = each.nodes[id];
      samples.push_back({node, node.inputs.empty() ? Shape() : each.nodes[node.inputs[0]].shape});
    }
    const Json fields = general_fields(samples);
    if (fields.is_null()) return {};
    layers.push_back(layer_json(graph, id, fields, key_of));
  }
  return layers;
}

}  // namespace refcnn

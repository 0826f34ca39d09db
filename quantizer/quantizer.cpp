#include "quantizer/quantizer.hpp"

#include <algorithm>

#include "api/picture_input.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/text.hpp"
#include "graph/quantized.hpp"
#include "quantizer/bias.hpp"
#include "quantizer/fold.hpp"
#include "quantizer/layers.hpp"
#include "quantizer/noise.hpp"
#include "quantizer/rewrite.hpp"

namespace refcnn::quantizer {
namespace {

std::vector<std::string> names_in(const Graph& graph) {
  std::vector<std::string> names(graph.nodes.size());
  std::ranges::transform(graph.nodes, names.begin(), &Node::name);
  return names;
}

/// The folded graph at any size at which it has the layers of `usual`.
GraphAt folded_at_any_size(const GraphAt& source_at, Folding folding, const Graph& usual,
                           const Limits& limits) {
  return
      [=, folding = std::move(folding), names = names_in(usual)](const std::vector<Shape>& shapes) {
        Graph graph = folded_graph(source_at(shapes), folding, limits);
        if (names_in(graph) != names) {
          fail(
              "the model has other layers for an input of {}: calibrate at one size, and give it "
              "with {}",
              shape_text(shapes[0]), option::kInputShapes);
        }
        return graph;
      };
}

/// A glob may name any of the source's layers that a quantized layer would be made of.
std::set<std::string> layers_to_keep(const Graph& source, const Graph& folded,
                                     const std::vector<std::string>& globs) {
  const std::vector<std::string> names = names_in(source), left = names_in(folded);
  const std::set<std::string> survivors(left.begin(), left.end());
  std::vector<bool> named(names.size());
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& name) { return matches_glob(glob, name); };
    if (std::ranges::none_of(names, matches)) {
      fail("{}: no layer matches '{}'{}", option::kKeepFloat, glob, suggestion(glob, names));
    }
    for (size_t id = 0; id < names.size(); ++id) named[id] = named[id] || matches(names[id]);
  }
  std::set<std::string> kept;
  for (size_t id = 0; id < names.size(); ++id) {
    for (const NodeId input : source.nodes[id].inputs) {
      if (named[input] && !survivors.contains(names[input])) named[id] = true;
    }
    if (named[id]) kept.insert(names[id]);
  }
  const std::vector<int> readers = folded.reader_counts();
  for (const Node& node : folded.nodes) {
    if (is_clamp(node.op) && kept.contains(node.name) && readers[node.inputs[0]] == 1) {
      kept.insert(folded.nodes[node.inputs[0]].name);
    }
  }
  return kept;
}

/// An int8 output that joins boxes and scores loses the scores, while its ratio stays high.
void warn_of_joined_outputs(const Graph& graph, const Recipe& recipe, QuantizeReport& report) {
  // A part this much narrower than the whole keeps three bits.
  constexpr double kMostDisparity = 32;
  for (const GraphOutput& output : graph.outputs) {
    if (!recipe.integer_io || !recipe.ranges.contains(graph.nodes[output.node].name)) continue;
    const double whole = recipe.ranges.at(graph.nodes[output.node].name).width();
    std::set<NodeId, std::greater<>> parts = {output.node};
    for (const NodeId id : parts) {
      const Node& node = graph.nodes[id];
      if (traits_of(node.op).role == Role::kMoves)
        parts.insert(node.inputs.begin(), node.inputs.end());
      const auto range = recipe.ranges.find(node.name);
      if (range == recipe.ranges.end() || range->second.width() == 0 ||
          range->second.width() * kMostDisparity > whole) {
        continue;
      }
      report.poor = true;
      report.notes.push_back(
          fmt::format("output '{}' joins '{}' with values {:.0f} times as large, and one int8 "
                      "scale cannot hold "
                      "both: leave out {}, or export them as separate outputs",
                      output.name, node.name, whole / range->second.width(), option::kIntegerIo));
      break;
    }
  }
}

Network integer_network(const Network& source, const GraphAt& folded_at, const Graph& usual,
                        Recipe recipe) {
  Network network = source;
  network.checkpoint = {};
  const Graph graph = integer_graph(usual, recipe).graph;
  for (size_t i = 0; i < network.inputs.size(); ++i) {
    NetworkInput& input = network.inputs[i];
    const ElementType& element = graph.nodes[graph.inputs[i]].element;
    // With no settings, an integer input would take a picture's bytes and not what they meant.
    if (element.quantization && input.shape.size() == 4 && lacks_picture_settings(input)) {
      input.image.scale = 1.0 / 255;
    }
    input.element = element;
  }
  network.build = [folded_at, recipe = std::move(recipe)](const std::vector<Shape>& shapes) {
    return integer_graph(folded_at(shapes), recipe).graph;
  };
  return network;
}

}  // namespace

Network quantize_network(const Network& source, const Calibration& calibration,
                         const QuantizeOptions& options, QuantizeReport& report) {
  const GraphAt source_at = [source](const std::vector<Shape>& shapes) {
    return build_graph(source, shapes);
  };
  const Graph original = source_at(shapes_of(calibration.read(0)));
  if (has_quantized_values(original)) throw Error("the model is quantized already", source.file);
  const Folding folding = fold_weights(original);
  const Graph folded = folded_graph(original, folding, source.limits);
  Recipe recipe{.kept_float = layers_to_keep(original, folded, options.keep_float),
                .integer_io = options.integer_io,
                .limits = source.limits};

  const GraphAt folded_at = folded_at_any_size(source_at, folding, folded, source.limits);
  recipe.ranges = choose_ranges(folded, folded_at, calibration);
  for (const NodeId input : folded.inputs) {
    const auto range = recipe.ranges.find(folded.nodes[input].name);
    if (range != recipe.ranges.end() && range->second.width() == 0) {
      report.notes.push_back(fmt::format(
          "input '{}' is 0 in every sample, so the ranges behind it may not suit other values",
          range->first));
    }
  }
  recipe.weights = quantize_weights(folded, recipe.ranges);
  if (!has_quantized_values(integer_graph(folded, recipe).graph)) {
    fail(
        "nothing is left to quantize: the model has no convolution or dense layer with finite "
        "values{}",
        options.keep_float.empty() ? "" : fmt::format(" outside {}", option::kKeepFloat));
  }
  Recipe corrected = with_corrected_biases(recipe, folded_at, calibration);

  measure_noise(source_at, folded_at, corrected, calibration, report);
  if (report.poor) {
    for (const std::string& name : costliest_layers(folded_at, recipe, calibration)) {
      report.keep_float.push_back(folding.at(name).head);
    }
    report.notes.push_back(fmt::format(
        "the quantized model is poor: an output stands less than {} dB above its noise. {}",
        kPoorDecibels,
        report.keep_float.empty()
            ? fmt::format("Leave out {}", option::kIntegerIo)
            : fmt::format("Pass the layers that cost most to {}, starting with {}",
                          option::kKeepFloat, report.keep_float.front())));
    if (recipe.integer_io && !report.keep_float.empty()) {
      report.notes.back() += fmt::format(", or leave out {}", option::kIntegerIo);
    }
  }
  warn_of_joined_outputs(folded, recipe, report);
  return integer_network(source, folded_at, folded, std::move(corrected));
}

}  // namespace refcnn::quantizer

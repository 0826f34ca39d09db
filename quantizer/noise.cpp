#include "quantizer/noise.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "quantizer/layers.hpp"
#include "quantizer/rewrite.hpp"

namespace refcnn::quantizer {
namespace {

/// A ratio settles well within this many samples.
constexpr size_t kMeasuredSamples = 256;
/// Each is run once for every layer.
constexpr size_t kBlamingSamples = 4;
constexpr size_t kMostBlamed = 12;
/// Stands for no noise at all, and negated for no signal, because JSON has no infinity.
constexpr double kMostDecibels = 200;

class NoiseMeter {
 public:
  void add(const Tensor& exact, const Tensor& found, const ElementType& type) {
    if (type.quantization) {
      add(exact.values<float>(), found.values<std::int8_t>(), *type.quantization);
    } else {
      add(exact.values<float>(), found.values<float>(), {});
    }
  }

  double decibels() const { return decibels_of(squares_); }

  /// The noise against how much the value varies, so that a large offset hides nothing.
  double decibels_about_mean() const {
    const double variation = squares_ - sum_ * sum_ / count_;
    return variation > 1e-9 * squares_ ? decibels_of(variation) : decibels();
  }

 private:
  template <class T>
  void add(std::span<const float> exact, std::span<const T> found, const Quantization& stored) {
    double sum = 0, squares = 0, noise = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      if (!std::isfinite(exact[i])) continue;
      const double wanted = exact[i];
      const double error = (double(found[i]) - stored.zero_point) * stored.scale - wanted;
      sum += wanted, squares += wanted * wanted, noise += error * error;
    }
    sum_ += sum, squares_ += squares, noise_ += noise, count_ += double(exact.size());
  }

  double decibels_of(double signal) const {
    if (noise_ == 0) return kMostDecibels;
    if (!std::isfinite(noise_)) return -kMostDecibels;
    return std::clamp(10 * std::log10(signal / noise_), -kMostDecibels, kMostDecibels);
  }

  double count_ = 0, sum_ = 0, squares_ = 0, noise_ = 0;
};

/// An output of indices or of booleans has no noise to speak of, so the real values that it is
/// decided from are judged in its place.
Graph with_real_outputs(Graph graph) {
  std::vector<GraphOutput> waiting = std::exchange(graph.outputs, {});
  std::set<NodeId> seen;
  for (size_t i = 0; i < waiting.size(); ++i) {
    const GraphOutput output = waiting[i];
    const Node& node = graph.nodes[output.node];
    if (node.element.is_real() || node.element.quantization) {
      graph.outputs.push_back(output);
      continue;
    }
    for (const NodeId input : node.inputs) {
      const bool is_constant = std::holds_alternative<Constant>(graph.nodes[input].op);
      if (!is_constant && seen.insert(input).second) waiting.push_back({output.name, input});
    }
  }
  return graph;
}

GraphAt judged(GraphAt graph_at) {
  return [graph_at = std::move(graph_at)](const std::vector<Shape>& shapes) {
    return with_real_outputs(graph_at(shapes));
  };
}

GraphAt integers_at(const GraphAt& folded_at, const Recipe& recipe) {
  return [&](const std::vector<Shape>& shapes) {
    return integer_graph(folded_at(shapes), recipe).graph;
  };
}

/// Each weighted layer with the layers behind it, up to the next one.
std::vector<std::vector<std::string>> blamable_units(const Graph& graph, const Recipe& recipe) {
  std::vector<std::vector<std::string>> units;
  std::map<NodeId, size_t> unit_of;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    if (recipe.kept_float.contains(node.name)) continue;
    if (recipe.weights.contains(node.name)) {
      unit_of[id] = units.size();
      units.push_back({node.name});
      continue;
    }
    // Layers with no weights are integer ones only behind another, so they go with the latest.
    for (const NodeId input : node.inputs) {
      if (unit_of.contains(input)) unit_of[id] = std::max(unit_of[id], unit_of[input]);
    }
    if (unit_of.contains(id)) units[unit_of[id]].push_back(node.name);
  }
  return units;
}

}  // namespace

void measure_noise(const GraphAt& source_at, const GraphAt& folded_at, const Recipe& recipe,
                   const Calibration& calibration, QuantizeReport& report) {
  const Graph folded = folded_at(shapes_of(calibration.read(0)));
  const IntegerGraph integer = integer_graph(folded, recipe);
  const std::vector<Node>& nodes = integer.graph.nodes;
  const std::vector<GraphOutput> outputs = with_real_outputs(integer.graph).outputs;
  std::vector<NoiseMeter> of_outputs(outputs.size()), of_layers(nodes.size());
  Probe source(judged(source_at), Probe::kOutputs, calibration);
  Probe exact(folded_at, Probe::kEveryLayer, calibration);
  Probe quantized(integers_at(folded_at, recipe), Probe::kEveryLayer, calibration);
  calibration.thinned(kMeasuredSamples).for_each("measuring noise", [&](const Sample& sample) {
    const std::vector<Tensor> wanted = source.run(sample), layers = exact.run(sample);
    const std::vector<Tensor> found = quantized.run(sample);
    for (size_t i = 0; i < outputs.size(); ++i) {
      of_outputs[i].add(wanted.at(i), found[outputs[i].node], nodes[outputs[i].node].element);
    }
    for (size_t id = 0; id < nodes.size(); ++id) {
      if (!nodes[id].element.quantization) continue;
      of_layers[id].add(layers[integer.origins[id]], found[id], nodes[id].element);
    }
  });
  for (size_t i = 0; i < outputs.size(); ++i) {
    report.outputs.push_back({outputs[i].name, of_outputs[i].decibels()});
    report.poor |= of_outputs[i].decibels_about_mean() < kPoorDecibels;
  }
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (node.element.quantization && requantization_of(node.op) != nullptr) {
      report.layers.push_back({node.name, of_layers[id].decibels()});
    }
    if (node.element.is_real() && !node.inputs.empty() && !std::holds_alternative<Cast>(node.op)) {
      report.float_layers.push_back(node.name);
    }
  }
  std::ranges::stable_sort(report.layers, {}, &SignalToNoise::decibels);
}

std::vector<std::string> costliest_layers(const GraphAt& folded_at, const Recipe& recipe,
                                          const Calibration& calibration) {
  const Calibration few = calibration.thinned(kBlamingSamples);
  const Graph folded = folded_at(shapes_of(few.read(0)));
  std::vector<Sample> samples;
  std::vector<std::vector<Tensor>> wanted;
  Probe exact(judged(folded_at), Probe::kOutputs, calibration);
  for (size_t i = 0; i < few.count; ++i)
    wanted.push_back(exact.run(samples.emplace_back(few.read(i))));

  const std::vector<std::vector<std::string>> units = blamable_units(folded, recipe);
  // Shares of noise add up, roughly.
  std::vector<std::pair<double, std::string>> costs;
  Recipe alone = recipe;
  alone.integer_io = false;
  for (const std::vector<std::string>& unit : units) {
    for (const Node& node : folded.nodes) alone.kept_float.insert(node.name);
    for (const std::string& name : unit) alone.kept_float.erase(name);
    Probe probe(judged(integers_at(folded_at, alone)), Probe::kOutputs, calibration);
    std::vector<NoiseMeter> meters(wanted[0].size());
    for (size_t i = 0; i < samples.size(); ++i) {
      const std::vector<Tensor> found = probe.run(samples[i]);
      for (size_t k = 0; k < meters.size(); ++k) meters[k].add(wanted[i][k], found.at(k), {});
    }
    double worst = kMostDecibels;
    for (const NoiseMeter& meter : meters) worst = std::min(worst, meter.decibels_about_mean());
    costs.emplace_back(std::pow(10, -worst / 10), unit.front());
    calibration.progress("finding the costliest layers", costs.size(), units.size());
  }

  std::ranges::sort(costs, std::greater());
  double left = 0;
  for (const auto& [cost, name] : costs) left += cost;
  std::vector<std::string> blamed;
  for (const auto& [cost, name] : costs) {
    blamed.push_back(name);
    left -= cost;
    if (blamed.size() == kMostBlamed || left < std::pow(10, -kPoorDecibels / 10)) break;
  }
  return blamed;
}

}  // namespace refcnn::quantizer

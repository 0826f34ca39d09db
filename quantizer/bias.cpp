#include "quantizer/bias.hpp"

#include <algorithm>
#include <numeric>

#include "api/values.hpp"
#include "quantizer/layers.hpp"
#include "quantizer/rewrite.hpp"

namespace refcnn::quantizer {
namespace {

/// The samples go through the network side by side, so their number is bounded, and so is the size
/// of their largest layer.
constexpr size_t kMostSamples = 128;
constexpr int64_t kMostElements = int64_t{1} << 26;

class ChannelMeans {
 public:
  /// `output` is the mean of so many samples' outputs.
  void add(const Op& op, const Tensor& output, size_t samples = 1) {
    for_each_channel(op, output, [&](int64_t channel, std::span<const float> run) {
      if (channel == std::ssize(sums_)) sums_.push_back(0);
      sums_[channel] += double(samples) * std::accumulate(run.begin(), run.end(), 0.0);
    });
    elements_ += double(samples) * double(output.size());
  }

  double operator[](size_t channel) const {
    return sums_[channel] * double(sums_.size()) / elements_;
  }

 private:
  std::vector<double> sums_;
  double elements_ = 0;
};

/// The samples of one size, on their way through the integer graph.
struct Batch {
  Graph graph;
  size_t samples = 0;
  /// By node and then by sample. A value is dropped after its last reader.
  std::vector<std::vector<Tensor>> values;
};

SizedModel one_layer(const Op& op, const std::vector<ValueType>& inputs, const Recipe& recipe,
                     const Calibration& calibration) {
  GraphBuilder builder(recipe.limits);
  std::vector<NodeId> ids;
  ids.reserve(inputs.size());
  for (const auto& [shape, element] : inputs) {
    ids.push_back(builder.add(std::to_string(ids.size()), Input{shape, element}));
  }
  builder.add_output("layer", builder.add("layer", op, ids));
  return {builder.finish(), calibration.running};
}

Tensor real_mean(const std::vector<Tensor>& stored, const Quantization& quantization) {
  std::vector<float> mean(stored.front().size());
  for (const Tensor& tensor : stored) {
    const std::span<const std::int8_t> values = tensor.values<std::int8_t>();
    for (size_t i = 0; i < mean.size(); ++i) mean[i] += float(values[i] - quantization.zero_point);
  }
  for (float& value : mean) value *= quantization.scale / float(stored.size());
  return {stored.front().shape(), std::move(mean)};
}

class BiasCorrector {
 public:
  BiasCorrector(Recipe& recipe, const GraphAt& folded_at, const Calibration& calibration)
      : recipe_(recipe),
        calibration_(calibration),
        folded_(folded_at(shapes_of(calibration.read(0)))),
        targets_(folded_.nodes.size()) {
    Probe probe(folded_at, Probe::kEveryLayer, calibration);
    int64_t held = 0;
    const auto affordable = size_t(std::max<int64_t>(kMostElements / largest_layer(folded_), 1));
    calibration.thinned(std::min(kMostSamples, affordable))
        .for_each("measuring means", [&](const Sample& sample) {
          if (held >= kMostElements) return;  // Later samples are larger than the first.
          held += largest_layer(hold(sample, folded_at));
          const std::vector<Tensor> values = probe.run(sample);
          for (size_t id = 0; id < values.size(); ++id) {
            if (is_weighted(folded_.nodes[id].op))
              targets_[id].add(folded_.nodes[id].op, values[id]);
          }
        });
  }

  void correct() {
    const Graph& graph = batches_.begin()->second.graph;
    std::vector<int> unread = graph.reader_counts();
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      if (is_weighted(node.op) && node.element.quantization) correct_layer(id);
      for (auto& [shapes, batch] : batches_) advance(batch, id);
      for (const NodeId input : node.inputs) {
        if (--unread[input] > 0) continue;
        for (auto& [shapes, batch] : batches_) batch.values[input].clear();
      }
      calibration_.progress("correcting biases", id + 1, graph.nodes.size());
    }
  }

 private:
  static int64_t largest_layer(const Graph& graph) {
    int64_t largest = 1;
    for (const Node& node : graph.nodes) largest = std::max(largest, element_count(node.shape));
    return largest;
  }

  const Graph& hold(const Sample& sample, const GraphAt& folded_at) {
    Batch& batch = batches_[shapes_of(sample)];
    if (batch.values.empty()) {
      IntegerGraph integer = integer_graph(folded_at(shapes_of(sample)), recipe_);
      origins_ = std::move(integer.origins);
      batch.graph = std::move(integer.graph);
      batch.values.resize(batch.graph.nodes.size());
    }
    for (size_t i = 0; i < sample.size(); ++i) {
      batch.values[batch.graph.inputs[i]].push_back(sample[i]);
    }
    ++batch.samples;
    return batch.graph;
  }

  /// The layer is linear, so its mean output is what it makes of the mean input.
  void correct_layer(NodeId id) {
    NodeId head = origins_[id];
    if (!is_weighted(folded_.nodes[head].op)) head = folded_.nodes[head].inputs[0];
    IntegerWeights& weights = recipe_.weights.at(folded_.nodes[head].name);
    const Tensor steps = weights.weight.cast(DType::kFloat32);
    ChannelMeans products;
    for (const auto& [shapes, batch] : batches_) {
      Op op = batch.graph.nodes[id].op;
      const WeightFields fields = weight_fields(op);
      *fields.weight = {steps};
      *fields.bias = {};
      *fields.quantized = {};
      requantize_field(op)->reset();
      const NodeId input = batch.graph.nodes[id].inputs[0];
      const Tensor mean = real_mean(batch.values[input], input_quantization(batch.graph, id));
      SizedModel layer = one_layer(op, {{mean.shape()}}, recipe_, calibration_);
      products.add(op, layer.run({mean}, Backend::kFast)[0], batch.values[input].size());
    }
    const std::span<const float> scales = weights.scale.values<float>();
    for (size_t c = 0; c < scales.size(); ++c) {
      weights.bias[c] = targets_[head][c] - products[c] * scales[c];
    }
    for (auto& [shapes, batch] : batches_) {
      weight_fields(batch.graph.nodes[id].op).bias->tensor =
          weights.stored_bias(input_quantization(batch.graph, id));
    }
  }

  static Quantization input_quantization(const Graph& graph, NodeId id) {
    return graph.nodes[graph.nodes[id].inputs[0]].element.quantization.value();
  }

  void advance(Batch& batch, NodeId id) const {
    const Node& node = batch.graph.nodes[id];
    if (std::holds_alternative<Input>(node.op)) {
      for (Tensor& given : batch.values[id]) given = stored_as(given, node.element);
      return;
    }
    std::vector<ValueType> types;
    types.reserve(node.inputs.size());
    for (const NodeId input : node.inputs) types.push_back(batch.graph.nodes[input].type());
    SizedModel layer = one_layer(node.op, types, recipe_, calibration_);
    for (size_t sample = 0; sample < batch.samples; ++sample) {
      std::vector<Tensor> inputs;
      inputs.reserve(node.inputs.size());
      for (const NodeId input : node.inputs) inputs.push_back(batch.values[input][sample]);
      batch.values[id].push_back(layer.run(inputs, Backend::kFast)[0]);
    }
  }

  Recipe& recipe_;
  const Calibration& calibration_;
  const Graph folded_;
  /// For each weighted layer of the folded graph.
  std::vector<ChannelMeans> targets_;
  std::map<std::vector<Shape>, Batch> batches_;
  std::vector<NodeId> origins_;
};

}  // namespace

Recipe with_corrected_biases(Recipe recipe, const GraphAt& folded_at,
                             const Calibration& calibration) {
  BiasCorrector(recipe, folded_at, calibration).correct();
  return recipe;
}

}  // namespace refcnn::quantizer

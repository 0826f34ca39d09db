#include "tasks/evaluation/classifier.hpp"

#include <cmath>

#include "api/loaded_model.hpp"
#include "api/values.hpp"
#include "core/fail.hpp"
#include "core/options.hpp"
#include "tasks/classes.hpp"

namespace refcnn::evaluation {
namespace {

/// Of equal scores, the first class wins, as in argmax.
Answer answer_from(std::span<const double> scores, ScoreKind kind, int64_t truth) {
  Answer answer{std::ranges::max_element(scores) - scores.begin()};
  for (int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > scores[truth] || (scores[i] == scores[truth] && i < truth)) ++answer.rank;
  }
  const std::vector<double> probabilities = probabilities_of(scores, kind);
  // Infinite scores have no softmax.
  const auto share = [&](int64_t i) {
    return std::isnan(probabilities[i]) ? double(i == answer.guess) : probabilities[i];
  };
  answer.truth_probability = share(truth);
  answer.guess_probability = share(answer.guess);
  return answer;
}

std::vector<double> with_class_0(const std::vector<double>& scores, ScoreKind kind) {
  std::vector<double> pairs;
  for (double score : scores) {
    if (kind == ScoreKind::kLogProbabilities) score = std::exp(score);
    if (kind != ScoreKind::kLogProbabilities && kind != ScoreKind::kProbabilities)
      score = 1 / (1 + std::exp(-score));
    pairs.insert(pairs.end(), {1 - score, score});
  }
  return pairs;
}

}  // namespace

Classifier::Classifier(const Model& model, const std::vector<CalibrationData>& tensors)
    : model_(model.on_one_thread()) {
  const Network& network = state_of(model_).network;
  const std::shared_ptr<SizedModel> sized = state_of(model_).any_size();
  const Graph& graph = sized->graph();
  for (size_t i = 0; classes_.count == 0 && i < graph.outputs.size(); ++i) {
    classes_.count = class_count(network, graph, i, graph.nodes[graph.outputs[i].node].shape);
    if (classes_.count > 0) output_ = i;
  }
  const NodeId id = graph.outputs[output_].node;
  const Node& node = graph.nodes[id];
  if (classes_.count == 0) {
    is_binary_ = !graph.nodes[graph.inputs[0]].shape.empty() &&
                 (node.element.is_real() || node.element.quantization) &&
                 (node.shape.empty() || element_count(node.shape) == node.shape[0]) &&
                 element_count(node.shape) == graph.nodes[graph.inputs[0]].shape[0];
    classes_.count = 2;
    if (!is_binary_) {
      throw Error(
          fmt::format("its output is {} {}, and not a score for each class; name the layer of "
                      "scores with {}",
                      shape_text(node.shape), dtype_name(node.element.dtype), option::kLayers),
          network.file);
    }
  }
  classes_.labels = model.labels();
  if (!classes_.labels.empty() && std::ssize(classes_.labels) != classes_.count) {
    fail("there are {} labels, but the model has {} classes", classes_.labels.size(),
         classes_.count);
  }
  output_info_ = tensor_info(node.name, node.shape, node.element);
  kind_ = score_kinds(graph)[id];
  if (!tensors.empty()) tensors_.emplace(model_, tensors);
}

std::vector<InputData> Classifier::read(const Example& example, std::vector<std::string>* notes) {
  if (!tensors_) return load_inputs(model_, {example.file}, notes);
  const std::lock_guard lock(tensors_mutex_);
  const std::vector<Tensor> inputs = tensors_->read(example.index);
  return {inputs.begin(), inputs.end()};
}

std::vector<Answer> Classifier::answers(const std::vector<InputData>& inputs,
                                        const Example& example) const {
  const Tensor output = model_.run(fit_inputs(model_, inputs))[output_];
  std::vector<double> scores = dequantized(output, output_info_).to_vector<double>();
  if (std::ranges::any_of(scores, [](double score) { return std::isnan(score); }))
    fail("the model's scores hold NaN");
  if (is_binary_) scores = with_class_0(scores, kind_);
  if (std::ssize(scores) != std::ssize(example.truths) * classes_.count) {
    fail("the output is {}, and not {}x{}", shape_text(output.shape()), example.truths.size(),
         classes_.count);
  }
  std::vector<Answer> found;
  for (const int64_t truth : example.truths) {
    found.push_back(answer_from(
        std::span(scores).subspan(found.size() * classes_.count, classes_.count), kind_, truth));
  }
  return found;
}

}  // namespace refcnn::evaluation
